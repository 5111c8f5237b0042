"""Publishes, loads and drops models, and writes the user's output tables."""
