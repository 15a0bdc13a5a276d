"""Reading a team file, and importing the code that it names."""
