"""The cache on disk: whatever is costly to make and can be made again, in one private folder under one cap.

An entry is written under a draft's name and then renamed, so it is whole or absent. It is believed only while its
sources are unchanged and its content agrees with its checksums. Deleting one never loses anything but time.
"""

from feedline.io.cache.entries import CannotWriteError, Draft, Entry, Stored, cached_files, writing
from feedline.io.cache.space import LIMIT_VARIABLE, limit

__all__ = [
    "LIMIT_VARIABLE",
    "CannotWriteError",
    "Draft",
    "Entry",
    "Stored",
    "cached_files",
    "limit",
    "writing",
]
