"""Rounds: another order on the Loader's engine."""
