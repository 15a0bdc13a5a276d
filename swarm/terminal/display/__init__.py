"""Showing turns, threads and teams."""
