"""`load`: a catalogue entry as a Dataset."""

from pathlib import Path
from typing import Literal, cast

import numpy as np

from feedline import read
from feedline.aliases import PathLike
from feedline.catalog import names
from feedline.catalog.landmarks import landmarks
from feedline.catalog.obtain import obtain, readable
from feedline.catalog.schema import Entry, Form
from feedline.catalog.transfer import Mirror, mirrors_of
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of
from feedline.read.idx import idx_array
from feedline.read.origin import by_reference

_IMAGES_AT_ONCE = 4096


def load(
    name: str | Entry,
    split: str = "train",
    root: PathLike | None = None,
    download: bool = True,
    *,
    mirror: Mirror = None,
    upright: bool = True,
    truncated: bool = False,
    images: PathLike | None = None,
    download_photographs: bool = False,
) -> Dataset:
    """Open a well-known data set by name, from the files that you have, downloading only what is missing.

    Parameters
    ----------
    name : str or Entry
        Such as `"cifar10"`, in any case and punctuation. `feedline.catalog.entries()` lists them.
    split : str
        Such as `"train"` or `"test"`.
    root : path, optional
        The folder to search and to download into, or the archive itself. By default, the cache folder.
    download : bool
        If False, the network is never touched.
    mirror : str or list of str, optional
        Addresses of your own, directly under which the files lie, to use in place of the public ones.
    upright : bool
        For EMNIST. False gives it as torchvision does: transposed, with letters numbered from 1.
    truncated : bool
        For ImageNet and Landmarks: accept photographs that end early.
    images : path, optional
        For Landmarks: the folder of the photographs.
    download_photographs : bool
        For Landmarks: fetch the photographs too, which goes through 500 GB of archives.

    Returns
    -------
    Dataset
        With the entry's columns and class names.

    Examples
    --------
    >>> import os
    >>> from PIL import Image
    >>> os.makedirs("data/train/n01440764")
    >>> Image.new("RGB", (8, 8)).save("data/train/n01440764/0.JPEG")
    >>> fl.load("imagenet", "train", root="data", download=False).classes
    ['n01440764']
    """
    mirrors = mirrors_of(mirror)
    return open_entry(name, split, root, download, mirrors, upright, truncated, images, download_photographs)


@by_reference("root", "images", remote=False)
def open_entry(
    name: str | Entry,
    split: str,
    root: PathLike | None,
    download: bool,
    mirror: Mirror,
    upright: bool,
    truncated: bool,
    images: PathLike | None,
    download_photographs: bool,
) -> Dataset:
    """The call that a pickle of the data set repeats. Its mirrors' passwords are sealed by then."""
    entry = names.entry(name)
    if entry.kind == "corpus":
        raise ValueError(f"{entry.name} is running text: open it with feedline.text.load({entry.name!r})")
    split = one_of("split", entry.split(split), entry.splits)
    reader = entry.forms(split)[0].reader
    for option, given, readers in (
        ("upright", not upright, ("emnist",)),
        ("truncated", truncated, ("imagenet", "landmarks")),
        ("images", images is not None, ("landmarks",)),
        ("download_photographs", download_photographs, ("landmarks",)),
    ):
        if given and reader not in readers:
            raise ValueError(f"{option}= is for {' and '.join(readers)}, not {entry.name}")
    if reader == "landmarks":
        return landmarks(entry, split, root, download, mirror, images, download_photographs, truncated)
    found = obtain(entry, split, root, download, mirror)
    paths = readable(found)
    if reader == "imagenet":
        return _imagenet(paths[0], truncated)
    if reader == "emnist":
        return _emnist(entry, paths, upright)
    return _checked(entry, _read(found.form, paths, split), paths[0])


def _read(form: Form, paths: list[Path], split: str) -> Dataset:
    match form.reader:
        case "idx":
            return read.idx(*paths)
        case "cifar":
            place = paths[0].parent if paths[0].name.startswith("data_batch") else paths[0]
            return read.cifar(place, cast(Literal["train", "test"], split))
        case "sqlite":
            return read.tff_sqlite(paths[0], form.table or split)
    one_of("reader", form.reader, ("idx", "cifar", "sqlite", "hdf5"))
    return read.hdf5(paths[0])


def _checked(entry: Entry, dataset: Dataset, source: Path) -> Dataset:
    """The data set with its class names, if it has the entry's structure. Its length is the user's affair."""
    if (fault := _fault(entry, dataset)) is not None:
        raise DataError(
            f"{source} is not {entry.name}: {fault}. Move it away, or use a reader in feedline.read."
        )
    if entry.classes is not None and dataset.classes is None:
        dataset.source("label").column.classes = list(entry.classes)
    return dataset


def _fault(entry: Entry, dataset: Dataset) -> str | None:
    if absent := [column for column in entry.columns if column not in dataset.columns]:
        return f"it has no {absent[0]!r}, only {list(dataset.columns)}"
    if entry.shape is not None:
        shape = dataset.source("image").column.shape
        if shape not in (entry.shape, (*entry.shape, 1)):
            return f"its images have shape {shape}, not {entry.shape}"
    if entry.classes is not None and len(dataset):
        labels, count = dataset.column("label"), len(entry.classes)
        if labels.ndim > 1 or labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= count:
            return f"its labels run from {labels.min()} to {labels.max()}, where there are {count} classes"
        if len(dataset.classes or entry.classes) != count:
            return f"it names {len(dataset.classes or ())} classes, not {count}"
    return None


def _emnist(entry: Entry, paths: list[Path], upright: bool) -> Dataset:
    stored = read.idx(*paths)
    is_from_one = entry.name == "emnist-letters"
    dataset = stored.with_column("label", stored.column("label") - 1) if is_from_one else stored
    dataset = _checked(entry, dataset, paths[0])
    if not upright:
        classes = ["N/A", *(entry.classes or ())] if is_from_one else entry.classes
        return stored.with_column("label", stored.column("label"), classes)

    # A copy rather than a view, since rows that lie in order are several times faster to render.
    def transpose(writer: Writer) -> None:
        images = idx_array(paths[0])
        for start in range(0, len(images) or 1, _IMAGES_AT_ONCE):
            writer.append("image", np.swapaxes(images[start : start + _IMAGES_AT_ONCE], 1, 2))

    return dataset.with_column("image", DenseColumn(parsed("emnist", paths[:1], transpose).arrays["image"]))


def _imagenet(folder: Path, truncated: bool) -> Dataset:
    """The training folder names the classes of both splits, so that a missing class shifts no label."""
    train = folder.with_name("train")
    has_classes = folder != train and train.is_dir() and any(item.is_dir() for item in train.iterdir())
    classes = read.image_folder(train).classes if has_classes else None
    return read.image_folder(folder, classes, truncated=truncated)
