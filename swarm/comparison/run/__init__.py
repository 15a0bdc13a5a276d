"""Playing cases, and judging what happens."""
