"""Users' facts, and the store that tools keep items in."""
