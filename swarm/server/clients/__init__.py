"""What the chat protocols share: histories, files, streams and catching up."""
