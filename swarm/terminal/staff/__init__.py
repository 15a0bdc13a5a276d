"""What staff do from a terminal."""
