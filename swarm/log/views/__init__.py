"""What is computed from a transcript for its readers, and who may see which part."""
