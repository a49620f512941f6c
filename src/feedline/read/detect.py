"""Open a file, folder or address without being told its format."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from feedline.aliases import PathLike
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.copies import local_copy
from feedline.read.layouts import Layouts, Splits
from feedline.read.origin import absolute, by_reference
from feedline.read.sniff import is_split_name, split_of

_ORDER = ("train", "val", "test", "heldout")


def detect(
    path: PathLike,
    split: str | None = None,
    *,
    truncated: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Recognise the format of a file, a folder, an address or a pattern of shards, and read it.

    Where there are several splits, None means the training one, and "test" falls back on validation data.
    Data that names no split is for training: asking it for another split raises DataError.
    """
    found = splits(path, truncated=truncated, storage_options=storage_options)
    return found[chosen_split(absolute(path, None), list(found), split)]()


def splits(
    path: PathLike, *, truncated: bool = False, storage_options: Mapping[str, Any] | None = None
) -> Splits:
    """The splits at `path`, each with a function that reads it. No data is under two names."""
    place, layouts = absolute(path, storage_options), Layouts(truncated)
    if isinstance(place, Address):
        found = layouts.in_store(place) or {
            name: partial(_from_copy, place, name, truncated) for name in layouts.local(local_copy(place))
        }
    else:
        found = layouts.local(place)
    return {name: found[name] for name in (*_ORDER, *found) if name in found}


def chosen_split(place: object, present: Sequence[str], split: str | None) -> str:
    """Which of the splits that are `present` a user means."""
    if split is None and len(present) == 1:
        return present[0]
    wanted = split or "train"
    if wanted in present:
        return wanted
    usual = split_of(wanted) if is_split_name(wanted) or wanted == "t10k" else None
    for meaning in (usual, "val") if usual == "test" else (usual,):
        if meaning and len(alike := [name for name in present if split_of(name) == meaning]) == 1:
            return alike[0]
    raise DataError(f"{place} has no split {wanted!r}, only {list(present)}")


@by_reference("path")
def _from_copy(path: Any, split: str, truncated: bool) -> Dataset:
    """`path` is given as an address, which errors and pickles then name, and arrives as its local copy."""
    return Layouts(truncated).local(Path(path))[split]()
