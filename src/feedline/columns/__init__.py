"""The kinds of column, behind one interface."""
