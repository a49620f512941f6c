"""`load`: a catalogue entry as a Dataset."""

from pathlib import Path

import numpy as np

from feedline import read
from feedline.aliases import PathLike
from feedline.catalog import names
from feedline.catalog.landmarks import landmarks
from feedline.catalog.obtain import Mirror, obtain, readable
from feedline.catalog.schema import Entry, Form
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of
from feedline.read.idx import idx_array
from feedline.read.origin import by_reference

_IMAGES_AT_ONCE = 4096


@by_reference("root", "images", remote=False)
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
    """A data set of the catalogue, from the files in or under `root`. Only what is missing is downloaded.

    `mirror` is one or more addresses of your own, to use in place of the public ones. `upright=False` gives
    EMNIST as torchvision does: transposed, with letters numbered from 1. `truncated` accepts photographs that
    end early. Landmarks' photographs are in the folder `images`, and fetched only if `download_photographs`.
    """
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
            return read.cifar(paths[0].parent if paths[0].name.startswith("data_batch") else paths[0], split)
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
