"""The engine: one thread pool, prefetch, the buffer pool, and Loader."""
