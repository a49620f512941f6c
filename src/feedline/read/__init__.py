"""One reader a format, each returning a Dataset. Heavy libraries are imported when a reader is called."""
