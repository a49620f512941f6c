"""Older names for parts of `feedline.io.cache`."""

from collections.abc import Callable
from pathlib import Path

from feedline.io.cache import Entry, cached_files
from feedline.io.cache.paged import has

__all__ = ["copy", "has"]


def copy(key: str, size: int, fill: Callable[[Path], None]) -> Path:
    return cached_files(Entry("inflated", [], key), fill, keep=False)
