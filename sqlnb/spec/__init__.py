"""What a model is, and the options of each call. Touches no database."""
