"""Named tuples for rows and batches. Their fields are known only at run time, yet they pickle."""

import collections
import functools
from typing import Any

from feedline.errors import suggestion


@functools.cache
def record_type(title: str, fields: tuple[str, ...]) -> type[Any]:
    """A named tuple that also takes `record["name"]`, even for a name that cannot be an attribute."""
    places = {name: place for place, name in enumerate(fields)}

    def value_at(record: tuple[Any, ...], key: Any) -> Any:
        if isinstance(key, str) and key not in places:
            raise KeyError(f"no field {key!r}: there are {list(fields)}.{suggestion(key, fields)}")
        return tuple.__getitem__(record, places[key] if isinstance(key, str) else key)

    declare: Any = collections.namedtuple
    record = declare(title, fields, rename=True)
    record.__getitem__ = value_at
    record.__contains__ = lambda self, name: isinstance(name, str) and name in places
    record.__reduce__ = lambda self: (_rebuild, (title, fields, tuple(self)))
    return record


def _rebuild(title: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return record_type(title, fields)(*values)
