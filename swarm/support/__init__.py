"""What everything else builds on: errors, text, files, the network, secrets, and sync and async."""
