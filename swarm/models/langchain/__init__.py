"""What the LangChain client of each provider needs to be told, and how to read what it gives back."""
