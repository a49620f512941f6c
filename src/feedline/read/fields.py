"""Columns on their way through the parsed cache: written a client at a time, and opened again."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.parsed import Parsed, Writer
from feedline.columns.ragged import RaggedColumn
from feedline.errors import DataError
from feedline.read.common import as_labels
from feedline.read.embedded import EmbeddedFiles, starts_image
from feedline.read.part_names import names_masks

MOST_FIELDS = 200
_USUAL_NAMES = {"pixels": "image", "images": "image", "labels": "label"}
_CLIENT_NAMES = "client\0names"
_CODES_AT_ONCE = 1 << 22


def column_names(source: Path, fields: Iterable[str]) -> dict[str, str]:
    """Each field of a file under the name of its column: `pixels` becomes `image`."""
    names = {field: field for field in fields}
    for field, usual in _USUAL_NAMES.items():
        if field in names and usual not in names:
            names = {usual if name == field else name: old for name, old in names.items()}
    if not names:
        raise DataError(f"{source} holds no examples")
    if len(names) > MOST_FIELDS:
        raise DataError(
            f"{source} has {len(names):,} fields, and at most {MOST_FIELDS} are read. "
            "A field holds one column of all rows, not one row."
        )
    return names


def channels_last(images: Array) -> Array:
    """A view of (N, C, H, W) images as (N, H, W, C). Other shapes are left alone."""
    is_planar = images.ndim == 4 and images.shape[1] <= 4 < images.shape[3]
    return images.transpose(0, 2, 3, 1) if is_planar else images


class Fields:
    """Writes columns, and refuses parts of one that do not fit together. `owner` names a part in errors."""

    def __init__(self, source: Path, writer: Writer) -> None:
        self.source, self.writer = source, writer
        self._firsts: dict[str, tuple[Any, tuple[int, ...], str]] = {}
        self._kinds: dict[str, str] = writer.facts.setdefault("kinds", {})
        self._lengths: dict[str, list[int]] = writer.facts.setdefault("lengths", {})

    def require_alike(self, name: str, dtype: Any, shape: tuple[int, ...], owner: str) -> None:
        """Raise unless this part of `name` has the dtype and row shape of its first part."""
        first_dtype, first_shape, first_owner = self._firsts.setdefault(name, (dtype, shape, owner))
        if dtype is not first_dtype and str(dtype) != str(first_dtype):
            raise DataError(
                f"{self.source}: {name!r} has dtype {first_dtype} in {first_owner}, but {dtype} in {owner}. "
                "Their scales may differ too, so convert them to one dtype."
            )
        if shape != first_shape:
            raise DataError(
                f"{self.source}: a row of {name!r} has shape {first_shape} in {first_owner}, but {shape} in "
                f"{owner}. Store them at one size."
            )

    def add(self, name: str, rows: Array, owner: str) -> None:
        self.require_alike(name, rows.dtype, rows.shape[1:], owner)
        self.store(name, rows)

    def store(self, name: str, rows: Array) -> None:
        """`add`, for rows that are known to fit."""
        self._kinds[name] = "dense"
        self.writer.append(name, as_labels(rows) if name == "label" and rows.ndim < 3 else rows)

    def add_ragged(self, name: str, values: Array, lengths: Array, owner: str) -> None:
        """Rows whose values lie end to end. If all turn out to be of one length, the column is dense."""
        if self._are_files(name, values):
            self._add_files(name, values, lengths, owner)
            return
        self.require_alike(name, values.dtype, values.shape[1:], owner)
        self._kinds[name] = "ragged"
        extremes = [*self._lengths.get(name, ()), int(lengths.min()), int(lengths.max())]
        self._lengths[name] = [min(extremes), max(extremes)]
        self.writer.append_ragged(name, as_labels(values) if name == "label" else values, lengths)

    def add_text(self, name: str, content: Array, lengths: Array | Sequence[int], owner: str) -> None:
        """Strings whose bytes lie end to end, or else image files."""
        if self._are_files(name, content):
            self._add_files(name, content, lengths, owner)
            return
        self.require_alike(name, "text", (), owner)
        self._kinds[name] = "text"
        if content.max(initial=0) >= 0x80:
            try:
                # The spaces keep a character from spanning two rows.
                np.insert(content, np.cumsum(lengths), ord(" ")).tobytes().decode()
            except UnicodeDecodeError as error:
                raise DataError(
                    f"{self.source}: {name!r} in {owner} holds bytes that are not UTF-8 text ({error.reason})"
                ) from None
        self.writer.append_ragged(name, content, lengths)

    def add_utf8(self, name: str, strings: Sequence[bytes], owner: str) -> None:
        self.add_text(name, np.frombuffer(b"".join(strings), np.uint8), list(map(len, strings)), owner)

    def add_strings(self, name: str, strings: Sequence[str], owner: str) -> None:
        # JSON and pickles can spell half a surrogate pair, as cut-off tweets do. UTF-8 cannot.
        self.add_utf8(name, [string.encode(errors="replace") for string in strings], owner)

    def _are_files(self, name: str, content: Array) -> bool:
        """The first row decides, so that a damaged image later on fails only its own row."""
        if name in self._kinds:
            return self._kinds[name] == "files"
        return content.dtype == np.uint8 and content.ndim == 1 and starts_image(content[:16].tobytes())

    def _add_files(self, name: str, content: Array, lengths: Array | Sequence[int], owner: str) -> None:
        self.require_alike(name, content.dtype, (), owner)
        self._kinds[name] = "files"
        self.writer.append_ragged(name, content, lengths)

    def name_clients(self, names: Sequence[str] | Sequence[int]) -> None:
        if "client" in self._firsts:
            raise DataError(
                f"{self.source} has a field named 'client', which is the column of its clients' ids"
            )
        self._kinds["client"] = "category"
        self.writer.facts[_CLIENT_NAMES] = list(names)
        self.writer.append("client", np.empty(0, np.int32))

    def add_owners(self, codes: Sequence[int] | Array, counts: Sequence[int] | int = 1) -> None:
        """The next `counts[i]` rows belong to the client at place `codes[i]` among the names."""
        owners, repeats = np.broadcast_arrays(np.asarray(codes, np.int32), np.asarray(counts, np.int64))
        step = max(1, _CODES_AT_ONCE // int(repeats.max(initial=1)))
        for start in range(0, len(owners), step):
            self.writer.append("client", owners[start : start + step].repeat(repeats[start : start + step]))


def stored_columns(found: Parsed, source: Path, truncated: bool = False) -> dict[str, Column]:
    """The columns that a Fields wrote, with `client` last."""
    kinds = found.facts["kinds"]
    return {name: _stored(found, name, source, truncated) for name in sorted(kinds, key="client".__eq__)}


def with_main_picture(columns: dict[str, Column]) -> dict[str, Column]:
    """If there is no `image`, the only column of image files that are not masks takes that name."""
    pictures = [name for name, column in columns.items() if column.decoded and not names_masks(name)]
    if "image" in columns or len(pictures) != 1:
        return columns
    return {"image" if name in pictures else name: column for name, column in columns.items()}


def _stored(found: Parsed, name: str, source: Path, truncated: bool) -> Column:
    kind = found.facts["kinds"][name]
    if kind == "files":
        return EncodedImages(EmbeddedFiles(RaggedColumn(*found.ragged(name)), str(source), name), truncated)
    if kind == "category":
        return CategoryColumn(found.arrays[name], found.facts[_CLIENT_NAMES])
    if kind == "text":
        return found.strings(name)
    array = found.arrays[name]
    if kind == "ragged":
        shortest, longest = found.facts["lengths"][name]
        if shortest != longest or not longest:
            return RaggedColumn(*found.ragged(name))
        array = array if longest == 1 else array.reshape(-1, longest, *array.shape[1:])
    return DenseColumn(channels_last(array) if name == "image" else array)
