"""The team over HTTP. Each folder is a protocol, except `clients`, which the chat protocols share."""
