"""Well-known data sets by name: their addresses, checksums, class names and statistics."""

from feedline.catalog.loading import load
from feedline.catalog.names import entries, entry
from feedline.catalog.obtain import download, files
from feedline.catalog.schema import Download, Entry, Form

__all__ = ["Download", "Entry", "Form", "download", "entries", "entry", "files", "load"]
