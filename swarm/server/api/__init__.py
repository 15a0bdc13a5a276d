"""ringswarm's own routes."""
