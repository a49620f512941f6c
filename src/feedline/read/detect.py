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
from feedline.read.annotated import Splits
from feedline.read.layouts import Layouts
from feedline.read.origin import absolute, by_reference
from feedline.read.shard_layouts import pattern_splits, store_splits
from feedline.read.split_names import is_split_name, matching_split, split_of

_ORDER = ("train", "val", "test", "heldout")


def detect(
    path: PathLike,
    split: str | None = None,
    *,
    truncated: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Recognise the format of a file or folder, and read it.

    Parameters
    ----------
    path : path or address
        A file, a folder, or a pattern of shards.
    split : str, optional
        By default the training split, or the only one. "test" falls back on validation data. Data that names
        no split is for training, so asking it for another raises DataError.
    truncated : bool, default False
        Accept image files that end early.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    Dataset
        What the format's own reader gives.

    Examples
    --------
    >>> np.savez("train.npz", x=np.zeros((3, 2)), label=[0, 1, 1])
    >>> len(fl.read.detect("."))
    3
    """
    found = splits(path, truncated=truncated, storage_options=storage_options)
    return found[chosen_split(absolute(path, None), list(found), split)]()


def splits(
    path: PathLike, *, truncated: bool = False, storage_options: Mapping[str, Any] | None = None
) -> Splits:
    """Find the splits of a file or folder, without reading them.

    Parameters
    ----------
    path : path or address
        A file, a folder, or a pattern of shards.
    truncated : bool, default False
        Accept image files that end early.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    dict
        For each split, a function that reads it. No data is under two names.

    Examples
    --------
    >>> for name in ("train", "dev"):
    ...     np.savez(f"{name}.npz", x=np.zeros((3, 2)), label=[0, 1, 1])
    >>> found = fl.read.splits(".")
    >>> list(found), len(found["val"]())
    (['train', 'val'], 3)
    """
    place, layouts = absolute(path, storage_options), Layouts(truncated)
    found = pattern_splits(place, truncated)
    if not found and isinstance(place, Address):
        found = store_splits(place, truncated) or {
            name: partial(_from_copy, place, name, truncated) for name in layouts.splits(local_copy(place))
        }
    found = found or layouts.splits(place)
    return {name: found[name] for name in (*_ORDER, *found) if name in found}


def chosen_split(place: object, present: Sequence[str], split: str | None) -> str:
    """Which of the splits that are `present` a user means."""
    if split is None and len(present) == 1:
        return present[0]
    wanted = split or "train"
    if chosen := matching_split(wanted, present):
        return chosen
    if wanted == "train" and "trainval" in present:
        return "trainval"
    is_test = is_split_name(wanted) and split_of(wanted) == "test"
    if is_test and "test" not in map(split_of, present) and (chosen := matching_split("val", present)):
        return chosen
    raise DataError(f"{place} has no split {wanted!r}, only {list(present)}")


@by_reference("path")
def _from_copy(path: Any, split: str, truncated: bool) -> Dataset:
    """`path` is given as an address, which errors and pickles then name, and arrives as its local copy."""
    return Layouts(truncated).splits(Path(path))[split]()
