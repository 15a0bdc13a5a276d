"""Downloading, converting and running the weights."""
