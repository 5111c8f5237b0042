"""The sequences of steps behind the public calls."""
