"""Ways to choose the next agent other than by a handoff tool."""
