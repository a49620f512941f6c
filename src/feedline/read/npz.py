"""NumPy's archives: one for a whole data set, or one for each client."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.objects import as_folder
from feedline.columns.parsed import Parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.find import Paths
from feedline.io.ranges import RandomFile
from feedline.read.fields import channels_last
from feedline.read.headings import named_heading
from feedline.read.labels import Classes
from feedline.read.npz_files import first_of, without_split, write_arrays
from feedline.read.origin import by_reference
from feedline.read.roles import Missing, Roles, Table, dataset_from
from feedline.read.shards import parsed_shards, shard_files, source_name
from feedline.read.table_images import Pictures

_VERSION = 1
_IMAGE_NAMES = ("image", "images", "img", "imgs", "pixels")
_INPUT_NAMES = ("x", "data", "arr_0")
_LABEL_NAMES = ("label", "labels", "y", "target", "targets", "arr_1")


@by_reference("path", "root", in_place=["path", "root"])
def npz(
    path: Paths,
    *,
    image: str | None = None,
    root: PathLike | None = None,
    label: str | Sequence[str] | None = None,
    client: str | None = None,
    features: Sequence[str] | None = None,
    separator: str | None = None,
    classes: Classes | None = None,
    missing: Missing = "raise",
    split: str | None = None,
    arrays: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read NumPy's ``.npz`` archives, compressed or not. Of several files, each is a client.

    Each array is a column. They are unpacked once into the cache, and nothing is ever unpickled.

    Parameters
    ----------
    path : path, address, or a list of them
        A file, a folder or a pattern.
    image : str, optional
        The array that becomes ``image``, with channels first or last. By default, one named ``image`` or
        ``images``; or ``x`` or ``data``, if it holds pictures.
    root : path or address, optional
        The folder of the picture files, where that array holds their names.
    label : str or list of str, optional
        The array that becomes ``label``. By default, one named ``label``, ``labels``, ``y`` or ``target``.
    client : str, optional
        The array that says whose each row is. By default, several files give ``client`` their names.
    features : list of str, optional
        Numeric arrays to gather into the float32 matrix ``x``.
    separator : str, optional
        What parts several labels in one string.
    classes : list of str or dict, optional
        The class names in the order of their ids. By default, an array named ``classes`` or ``class_names``.
    missing : {"raise", "drop", "keep"}
        What to do with rows that lack their label.
    split : str, optional
        Which files to read, or which arrays: "train" takes ``x_train`` or ``train_images`` as ``x`` or ``images``.
    arrays : list of str, optional
        The arrays to read, where others do not have a value for each row.
    storage_options : dict, optional
        Credentials and other settings of the store behind addresses, as fsspec takes them.

    Returns
    -------
    Dataset
        The arrays in their roles, and all the others under their own names.

    Examples
    --------
    >>> for site in ("north", "south"):
    ...     np.savez(f"{site}.npz", x=np.zeros((3, 5)), y=[0, 1, 1])
    >>> fl.read.npz("*.npz").columns
    ('x', 'label', 'client')
    """
    files, needs_split = _files_of(path, split)
    wanted = None if arrays is None else tuple(arrays)
    parse = functools.partial(write_arrays, files, split, needs_split, wanted)
    found = parsed_shards("npz", files, parse, _VERSION, split, wanted)
    source, counts = source_name(files), found.facts["counts"]
    columns = {name: _stored(found, name, is_text) for name, is_text in found.facts["is text"].items()}
    image = (
        _image_among(columns)
        if image is None
        else named_heading(source, columns, without_split(image, columns))
    )
    if label is None or isinstance(label, str):
        label = first_of(_LABEL_NAMES, columns) if label is None else without_split(label, columns)
    for name, column in columns.items():
        if name == image and column.shape:
            columns[name] = DenseColumn(channels_last(column.whole()))
        elif name == label and column.shape == (1,):
            columns[name] = DenseColumn(column.whole()[:, 0])
    owners: dict[str, Column] = {}
    if len(files) > 1 and client is None and "client" not in columns:
        owners["client"] = CategoryColumn.of_runs(_client_names(files), counts)

    def describe(row: int) -> str:
        number = int(np.searchsorted(np.cumsum(counts), row, "right"))
        return f"{files[number].name}, row {row - sum(counts[:number])}"

    classes = found.facts.get("classes") if classes is None and label else classes
    roles = Roles(
        image, None if root is None else as_folder(root), label, client, features, separator, classes, missing
    )
    return dataset_from(
        Table(source, sum(counts), columns, describe), roles, Pictures(Path.cwd()), extra=owners
    )


def _files_of(path: Paths, split: str | None) -> tuple[list[RandomFile], bool]:
    """The files to read, and whether it is left to their arrays' names to say which are of `split`."""
    try:
        return shard_files(path, (".npz",), split), False
    except DataError:
        if split is None:
            raise
    return shard_files(path, (".npz",), None), True


def _stored(found: Parsed, name: str, is_text: bool) -> Column:
    return found.strings(name) if is_text else DenseColumn(found.arrays[name])


def _image_among(columns: Mapping[str, Column]) -> str | None:
    """Volumes and tables of numbers are no pictures."""
    name = first_of((*_IMAGE_NAMES, *_INPUT_NAMES), columns)
    if name is None:
        return None
    shape, is_named = columns[name].shape, name.lower() in _IMAGE_NAMES
    if len(shape) == 3:
        return name if min(shape[0], shape[2]) <= 4 or name == "image" else None
    return name if len(shape) == 2 and (is_named or columns[name].dtype == np.uint8) else None


def _client_names(files: Sequence[RandomFile]) -> list[str]:
    """What tells the files apart: their names, or their folders' as in `site/train.npz`."""
    paths = [Path(file.name).with_suffix("").parts for file in files]
    if len(set(paths)) < len(paths):
        raise DataError(f"{source_name(files)} include one file twice")
    start, stop = _shared_start(paths), _shared_start([path[::-1] for path in paths])
    return ["/".join(path[start : max(len(path) - stop, start + 1)]) for path in paths]


def _shared_start(paths: Sequence[Sequence[str]]) -> int:
    return len(list(itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
