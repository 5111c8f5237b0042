"""Builds SQL text, and transpiles it to each dialect."""
