"""A loaded team, its threads, and serving one request on a thread."""
