"""The calls that an agent makes: which are allowed, the handoffs among them, and what a tool returns."""
