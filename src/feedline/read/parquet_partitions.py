"""The columns that Hive, Spark and PyArrow keep in the names of folders, as in `label=3/part-0.parquet`."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")

Partitions = dict[str, list[str | int | None]]
"""By column, the one value that each file has."""


def partitions_of(paths: Sequence[str]) -> Partitions:
    """Values are numbers where all of a column's are written plainly, so `007` stays text."""
    by_file = [
        dict(folder.split("=", 1) for folder in re.split(r"[/\\]", path)[:-1] if "=" in folder[1:])
        for path in paths
    ]
    columns: Partitions = {}
    for name in dict.fromkeys(name for values in by_file for name in values):
        texts = [values.get(name, _NULL) for values in by_file]
        are_numbers = all(text == _NULL or _WHOLE.fullmatch(text) for text in texts)
        convert = int if are_numbers else unquote
        columns[unquote(name)] = [None if text == _NULL else convert(text) for text in texts]
    return columns
