"""Bytes: local and remote files, listings, and the cache on disk."""
