"""Open a file or folder without being told its format."""

import collections
import itertools
import re
from collections.abc import Callable
from pathlib import Path

from feedline.aliases import PathLike
from feedline.data.dataset import Dataset
from feedline.data.listing import _CLUTTER, _EXTENSIONS
from feedline.errors import DataError
from feedline.read.cifar import cifar, is_batch_name
from feedline.read.common import existing
from feedline.read.hdf5 import hdf5
from feedline.read.idx import idx
from feedline.read.image_folder import image_folder
from feedline.read.image_table import image_table
from feedline.read.leaf import leaf
from feedline.read.parquet import parquet
from feedline.read.pt import pt
from feedline.read.sniff import format_of, split_of
from feedline.read.tff_sqlite import tff_sqlite
from feedline.read.webdataset import webdataset

_KNOWN = "IDX, CIFAR, class folders, HDF5, TFF SQLite, LEAF, an image table, .pt, Parquet or WebDataset"
_SHARDED: dict[str, Callable[[list[Path]], Dataset]] = {"parquet": parquet, "webdataset": webdataset}
# Tables and tensors come last, since notes and checkpoints often lie beside data.
_PREFERENCE = ("cifar", "idx", "hdf5", "tff_sqlite", *_SHARDED, "leaf", "image_table", "pt")
_DEEPEST = 4
_PEEKED_ENTRIES = 50


def detect(path: PathLike, split: str | None = None) -> Dataset:
    """Recognise the format of a local file or folder, and read it.

    Where there are several splits, None means the training one, and "test" falls back on validation data.
    Data that names no split is for training: asking it for another split raises DataError.
    """
    source = existing(Path(path).expanduser()).absolute()
    if source.is_dir():
        return _open_folder(source, split, _DEEPEST)
    if (kind := format_of(source)) is None:
        raise DataError(f"{source} is not in a format that Feedline recognises: {_KNOWN}")
    return _open_files(source, kind, [source], split)


def _open_folder(folder: Path, split: str | None, depth: int) -> Dataset:
    entries = [entry for entry in sorted(folder.iterdir()) if not _is_clutter(entry.name)]
    subfolders = [entry for entry in entries if entry.is_dir()]
    splits = [entry for entry in subfolders if split_of(entry.name) and entry.name.replace("_", "").isalpha()]
    # "train" may be a class, beside "bus" and "truck".
    if _are_classes([entry for entry in subfolders if entry not in splits]):
        return image_folder(_of_split(folder, [folder], split)[0])
    if any(_are_classes(list(entry.iterdir())) for entry in splits):
        chosen, training = _one(folder, _of_split(folder, splits, split)), _named(splits, "train")
        # One class map, even if validation lacks a class.
        classes = image_folder(training[0]).classes if training and chosen not in training else None
        return image_folder(chosen, classes)
    files = collections.defaultdict(list)
    for entry in entries:
        if entry.is_file() and not _is_image(entry):
            files[format_of(entry)].append(entry)
    if kind := next(filter(files.__contains__, _PREFERENCE), None):
        return _open_files(folder, kind, files[kind], split)
    if depth and splits:
        return _open_folder(_one(folder, _of_split(folder, splits, split)), None, depth - 1)
    if len(subfolders) == 1 and _holds_images(subfolders[0]):
        return image_folder(_of_split(folder, [folder], split)[0])
    wrapped = [entry for entry in subfolders if len(subfolders) == 1 or entry.name == "data"]
    if depth and wrapped:
        return _open_folder(wrapped[0], split, depth - 1)
    try:
        dataset = image_folder(folder)
    except DataError as error:
        raise DataError(f"{folder} holds nothing that Feedline recognises: {_KNOWN}. ({error})") from None
    _of_split(folder, [folder], split)
    return dataset


def _open_files(place: Path, kind: str, files: list[Path], split: str | None) -> Dataset:
    """`files` are all of one format, and are `place` or lie in it."""
    if kind == "cifar":
        if len(files) == 1 and is_batch_name(files[0].name):
            return cifar(place, split_of(_of_split(place, files, split)[0].name) or "train")
        whole = files[0] if len(files) == 1 else place
        return cifar(whole, "train" if split is None else split_of(split) or split)
    if kind == "tff_sqlite":
        # A database and its compressed original are one.
        return tff_sqlite(_one(place, _without_copies(files)), split or "train")
    if kind == "idx":
        return _open_idx(place, files, split)
    chosen = _of_split(place, files, split)
    if kind in _SHARDED:
        return _SHARDED[kind](chosen)
    if kind == "leaf":
        return leaf(place if len(chosen) == len(files) else _one(place, chosen))
    file = _one(place, chosen)
    if kind == "image_table":
        homes = [file.parent / "images", file.with_suffix(""), file.parent]
        return image_table(file, next(filter(Path.is_dir, homes)))
    return hdf5(file) if kind == "hdf5" else pt(file)


def _open_idx(place: Path, files: list[Path], split: str | None) -> Dataset:
    if place.is_file() and "labels" in place.name:
        files = _partners(place, "labels", "images") or files
    pictures = [file for file in _without_copies(files) if "labels" not in file.name] or files
    images = _one(place, _of_split(place, pictures, split))
    return idx(images, next(iter(_partners(images, "images", "labels")), None))


def _partners(file: Path, word: str, other: str) -> list[Path]:
    """The IDX files named as `file` is up to `word`, and then `other`."""
    start, found, _ = file.name.rpartition(word)
    pattern = re.compile(rf"{re.escape(start)}{other}([-._]idx\d?)?([-._](ubyte|int))?(\.gz)?")
    return [entry for entry in sorted(file.parent.iterdir()) if found and pattern.fullmatch(entry.name)]


def _of_split(place: Path, candidates: list[Path], split: str | None) -> list[Path]:
    """Those whose names say that they hold `split`."""
    unnamed = [entry for entry in candidates if split_of(entry.name) is None]
    present = sorted({word for entry in candidates if (word := split_of(entry.name))})
    if split is None and len(present) < 2:
        return _named(candidates, *present) if present else unnamed
    wanted = split_of(split or "train") or str(split)
    chosen = _named(candidates, wanted) or (_named(candidates, "val") if wanted == "test" else [])
    if not chosen and unnamed and (split_of(unnamed[0].parent.name) == wanted or wanted == "train"):
        return unnamed
    if not chosen:
        raise DataError(
            f"{place} has no split {split or 'train'!r}: the names in it give {present or 'none'}"
        )
    return chosen


def _named(candidates: list[Path], split: str) -> list[Path]:
    return [entry for entry in candidates if split_of(entry.name) == split]


def _one(place: Path, candidates: list[Path]) -> Path:
    if len(candidates) > 1:
        raise DataError(f"{place} holds {[entry.name for entry in candidates[:10]]}: give the path of one")
    return candidates[0]


def _without_copies(files: list[Path]) -> list[Path]:
    return [
        file for file in files if file.suffix not in (".gz", ".lzma") or file.with_suffix("") not in files
    ]


def _are_classes(entries: list[Path]) -> bool:
    """Whether two or more are folders with images directly in them."""
    return len(list(itertools.islice(filter(_holds_images, entries), 2))) == 2


def _holds_images(entry: Path) -> bool:
    if not entry.is_dir() or _is_clutter(entry.name):
        return False
    return any(map(_is_image, itertools.islice(entry.iterdir(), _PEEKED_ENTRIES)))


def _is_image(file: Path) -> bool:
    return file.name.lower().endswith(_EXTENSIONS) and not _is_clutter(file.name)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER
