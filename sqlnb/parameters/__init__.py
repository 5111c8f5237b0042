"""One state of a model: its statistics, and the tables derived from them."""
