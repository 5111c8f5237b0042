"""Metrics, inspection and data diagnostics."""
