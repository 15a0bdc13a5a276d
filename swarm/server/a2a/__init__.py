"""The team as an A2A agent."""
