"""Compiling a team for each routing, and the ways to choose the next agent without a handoff tool."""
