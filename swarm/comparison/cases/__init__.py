"""Cases, from files and from saved threads."""
