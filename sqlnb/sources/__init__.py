"""Turns the user's input into a typed relation whose columns are bound to a model's."""
