"""What a tool is, and each source of one."""
