"""Telling the answer from the reasoning and the tool calls in a reply's text."""
