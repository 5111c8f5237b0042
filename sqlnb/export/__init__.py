"""SQL for an engine that sqlnb is not connected to."""
