"""Loader: epochs, shards and checkpoints, on the engine."""
