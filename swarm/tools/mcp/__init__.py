"""MCP servers' tools."""
