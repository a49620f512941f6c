"""Values that no array can hold, kept as JSON in the cache and given as Python objects."""

import base64
import datetime
import itertools
import json
import re
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import StringColumn
from feedline.read.arrow import is_list, plain

_BYTES = "\0bytes"
_ZERO_FRACTION = re.compile(r"\.0+(?!\d)")


class ObjectColumn(StringColumn):
    """Python objects, each stored as JSON text in which bytes may occur too."""

    def take(self, rows: Array) -> Array:
        values = (json.loads(text, object_hook=_with_bytes) for text in super().take(rows))
        return np.fromiter(values, object, len(rows))


def json_texts(values: Any) -> list[str]:
    """Each value of an Arrow array. Dates and times become text."""
    return [json.dumps(value, default=_as_json) for value in _python_values(values)]


def _python_values(values: Any) -> list[Any]:
    """`to_pylist`, which needs pandas for nanoseconds, and fails on dates past the year 9999."""
    import pyarrow as pa
    import pyarrow.compute as pc

    values = plain(values)
    kind = values.type
    if pa.types.is_map(kind):
        values = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        return [pairs and [list(pair.values()) for pair in pairs] for pairs in _python_values(values)]
    if is_list(values):
        items, lengths = iter(_python_values(values.flatten())), pc.list_value_length(values).to_pylist()
        return [None if length is None else list(itertools.islice(items, length)) for length in lengths]
    if pa.types.is_struct(kind):
        names, fields = [field.name for field in kind], map(_python_values, values.flatten())
        rows = zip(values.is_valid().to_pylist(), *fields, strict=True)
        return [dict(zip(names, row, strict=True)) if is_valid else None for is_valid, *row in rows]
    if pa.types.is_duration(kind):
        each = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        counts = values.cast(pa.int64()).to_pylist()
        return [None if count is None else datetime.timedelta(seconds=count / each) for count in counts]
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind) or pa.types.is_date(kind):
        has_zone = pa.types.is_timestamp(kind) and kind.tz
        texts = (values.cast(pa.timestamp(kind.unit)) if has_zone else values).cast(pa.string()).to_pylist()
        return [text and _ZERO_FRACTION.sub("", text) + ("+00:00" if has_zone else "") for text in texts]
    return values.to_pylist()


def _as_json(value: object) -> object:
    return {_BYTES: base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)


def _with_bytes(value: dict[str, Any]) -> object:
    return base64.b64decode(value[_BYTES]) if _BYTES in value else value
