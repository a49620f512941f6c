"""Which rows when. Pure functions on integers."""
