"""What differs between providers: keys, headers, addresses, prices and structured output."""
