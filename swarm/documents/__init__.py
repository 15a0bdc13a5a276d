"""From a file that a user attaches to the text and pictures that a model reads."""
