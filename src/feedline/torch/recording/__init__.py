"""Pixel work that a data set asks for, noted down while its own Python runs and rendered a batch at a time."""
