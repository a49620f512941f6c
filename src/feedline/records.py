"""Named tuples for rows and batches. Their fields are known only at run time, yet they pickle."""

import collections
import functools
from typing import Any


@functools.cache
def record_type(title: str, fields: tuple[str, ...]) -> type[Any]:
    """Fields whose names are not identifiers are reached by position."""
    declare: Any = collections.namedtuple
    record = declare(title, fields, rename=True)
    record.__reduce__ = lambda self: (_rebuild, (title, fields, tuple(self)))
    return record


def _rebuild(title: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return record_type(title, fields)(*values)
