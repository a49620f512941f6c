"""Dataset and the kinds of column."""
