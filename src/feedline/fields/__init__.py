"""The producers of a batch's values, one file a kind."""
