"""One file a suite, each with a list `ROWS`."""
