"""The Numba renderer."""
