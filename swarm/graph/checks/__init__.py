"""Guardrails, and the checks on decisions and answers."""
