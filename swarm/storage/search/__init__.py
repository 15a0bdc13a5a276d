"""Finding threads by their columns and their words."""
