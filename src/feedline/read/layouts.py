"""How data sets lie in folders and stores: which reader takes which files, for each split."""

import collections
import itertools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, TypeVar

from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.find import is_hidden
from feedline.io.listing import _CLUTTER, _EXTENSIONS
from feedline.read.cifar import cifar, is_batch_name
from feedline.read.common import existing
from feedline.read.hdf5 import hdf5
from feedline.read.idx import idx
from feedline.read.image_folder import image_folder
from feedline.read.image_table import image_table
from feedline.read.leaf import leaf
from feedline.read.parquet import parquet
from feedline.read.pt import pt
from feedline.read.sniff import format_of, is_split_name, split_of
from feedline.read.tff_sqlite import split_names, tff_sqlite
from feedline.read.unlabelled import unlabelled
from feedline.read.webdataset import webdataset

Splits = dict[str, Callable[[], Dataset]]
"""For each split, a function that reads it. What is wrong with one split shows only when it is read."""
Named = TypeVar("Named", bound=PurePath)

_KNOWN = "IDX, CIFAR, images, HDF5, TFF SQLite, LEAF, an image table, .pt, Parquet or WebDataset"
_SHARDED: dict[str, Callable[..., Dataset]] = {"parquet": parquet, "webdataset": webdataset}
_SHARD_SUFFIXES = {".parquet": "parquet", ".tar": "webdataset"}
# Tables and tensors come last, since notes and checkpoints often lie beside data.
_PREFERENCE = ("cifar", "idx", "hdf5", "tff_sqlite", *_SHARDED, "leaf", "image_table", "pt")
_DEEPEST = 4
_PEEKED_ENTRIES = 50


@dataclass(frozen=True)
class Layouts:
    truncated: bool

    def local(self, path: Path) -> Splits:
        if not path.exists() and (shards := self._pattern(path)):
            return shards
        if existing(path).is_dir():
            return self._folder(path, _DEEPEST)
        if (kind := format_of(path)) is None:
            hint = ". Give the folder that holds it" if _is_image(path.name) else ""
            raise DataError(f"{path} is not in a format that Feedline recognises: {_KNOWN}{hint}")
        return self._files(path, kind, [path])

    def in_store(self, address: Address) -> Splits | None:
        """Shards and images, which are read in place. None for what has to be copied."""
        if shards := self._pattern(address):
            return shards
        if address.stat():
            return None
        names = [PurePosixPath(name) for name in sorted(address.listing) if not is_hidden(name)]
        for suffix, kind in _SHARD_SUFFIXES.items():
            if found := [name for name in names if name.suffix == suffix]:
                return {
                    split: self._reading(_SHARDED[kind], [address / str(name) for name in own])
                    for split, own in _by_split(found).items()
                }
        images = [name.parts for name in names if _is_image(name.name)]
        if not images or any(len(name.parts) == 1 and name.suffix in (".csv", ".tsv") for name in names):
            return None
        tops = {parts[0] for parts in images if len(parts) > 1}
        folders = sorted(filter(is_split_name, tops))
        if folders and len(tops) - len(folders) < 2:
            deep = {parts[0] for parts in images if len(parts) > 2}
            return self._image_splits(address, folders, deep.__contains__)
        name = split_of(PurePosixPath(str(address)).name) or "train"
        return {name: self._reading(image_folder if tops else unlabelled, address)}

    def _pattern(self, place: Path | Address) -> Splits | None:
        name = PurePosixPath(str(place))
        is_pattern = re.search(r"[*?\[{]", str(place))
        kind = next((kind for suffix, kind in _SHARD_SUFFIXES.items() if suffix in name.suffixes), None)
        if kind and (is_pattern or (isinstance(place, Address) and name.suffix in _SHARD_SUFFIXES)):
            return {split: self._reading(_SHARDED[kind], place) for split in _by_split([name])}
        return None

    def _folder(self, folder: Path, depth: int) -> Splits:
        subfolders, others, has_images = _contents(folder)
        named = [entry for entry in subfolders if is_split_name(entry.name)]
        own = split_of(folder.name) or "train"
        # "train" may be a class, beside "bus" and "truck".
        if _are_classes(entry for entry in subfolders if entry not in named):
            return {own: self._reading(image_folder, folder)}
        if any(_are_classes(entry.iterdir()) for entry in named):
            names = [entry.name for entry in named]
            return self._image_splits(folder, names, lambda name: bool(_contents(folder / name)[0]))
        files = collections.defaultdict(list)
        for file in others:
            files[format_of(file)].append(file)
        if kind := next(filter(files.__contains__, _PREFERENCE), None):
            return self._files(folder, kind, files[kind])
        if depth and named:
            return {
                split: partial(self._within, folder, found, split, depth - 1)
                for split, found in _by_split(named).items()
            }
        if len(subfolders) == 1 and _holds_images(subfolders[0]):
            return {own: self._reading(image_folder, folder)}
        wrapped = [entry for entry in subfolders if len(subfolders) == 1 or entry.name == "data"]
        if has_images and not any(map(_holds_images, subfolders)):
            return {own: self._reading(unlabelled, folder)}
        if depth and wrapped:
            return self._folder(wrapped[0], depth - 1)
        try:
            dataset = image_folder(folder, truncated=self.truncated)
        except DataError as error:
            cause = f" ({error})" if subfolders else ""
            raise DataError(f"{folder} holds nothing that Feedline recognises: {_KNOWN}.{cause}") from None
        return {own: lambda: dataset}

    def _within(self, parent: Path, folders: list[Path], split: str, depth: int) -> Dataset:
        """The data in a folder that is named after a split."""
        found = self._folder(_one(parent, folders), depth)
        if split not in found and len(found) > 1:
            raise DataError(f"{folders[0]} holds the splits {list(found)}: give its path")
        return found.get(split, next(iter(found.values())))()

    def _image_splits(self, root: Any, names: list[str], has_classes: Callable[[str], bool]) -> Splits:
        folders = _by_split([PurePath(name) for name in names])

        def read(split: str) -> Dataset:
            name = _one(root, folders[split]).name
            if not has_classes(name):
                return unlabelled(root / name, truncated=self.truncated)
            # One class map, even if validation lacks a class.
            classes = read("train").classes if split != "train" and "train" in folders else None
            return image_folder(root / name, classes, truncated=self.truncated)

        return {split: partial(read, split) for split in folders}

    def _files(self, place: Path, kind: str, files: list[Path]) -> Splits:
        """`files` are all of one format, and are `place` or lie in it."""
        if kind == "cifar":
            batches = [file for file in files if is_batch_name(file.name)]
            present = {split_of(file.name) or "train" for file in batches} or {"train", "test"}
            whole = files[0] if len(files) == 1 and not batches else place
            return {split: partial(cifar, whole, split) for split in present}
        if kind == "tff_sqlite":
            # A database and its compressed original are one.
            file = _one(place, _without_copies(files))
            return {split: partial(tff_sqlite, file, split) for split in split_names(file)}
        if kind == "idx":
            if place.is_file() and "labels" in place.name:
                files = _partners(place, "labels", "images") or files
            files = [file for file in _without_copies(files) if "labels" not in file.name] or files
        return {
            split: partial(self._read, place, kind, own, len(own) == len(files))
            for split, own in _by_split(files).items()
        }

    def _read(self, place: Path, kind: str, files: list[Path], are_all: bool) -> Dataset:
        if kind in _SHARDED:
            return _SHARDED[kind](files, truncated=self.truncated)
        if kind == "leaf":
            return leaf(place if are_all else _one(place, files), truncated=self.truncated)
        if kind == "idx" and all("labels" in file.name for file in files):
            raise DataError(f"{place} has IDX labels, but not the file of images that goes with them")
        file = _one(place, files)
        if kind == "idx":
            return idx(file, next(iter(_partners(file, "images", "labels")), None))
        if kind == "image_table":
            return image_table(file, _images_beside(file), truncated=self.truncated)
        return hdf5(file) if kind == "hdf5" else pt(file)

    def _reading(self, reader: Callable[..., Dataset], place: object) -> Callable[[], Dataset]:
        return partial(reader, place, truncated=self.truncated)


def _by_split(paths: list[Named]) -> dict[str, list[Named]]:
    """By their names, or else their folder's. What names no split is for training, if nothing else is."""
    groups: dict[str | None, list[Named]] = collections.defaultdict(list)
    for path in paths:
        folder = path.parent.name
        groups[split_of(path.name) or (split_of(folder) if is_split_name(folder) else None)].append(path)
    if unnamed := groups.pop(None, None):
        groups.setdefault("train", unnamed)
    return {str(split): own for split, own in groups.items()}


def _contents(folder: Path) -> tuple[list[Path], list[Path], bool]:
    """The subfolders, the files that are not images, and whether there are images: perhaps a million."""
    names = [name for name in os.listdir(folder) if not _is_clutter(name)]  # noqa: PTH208
    entries = [folder / name for name in sorted(itertools.filterfalse(_is_image, names))]
    return list(filter(Path.is_dir, entries)), list(filter(Path.is_file, entries)), len(entries) < len(names)


def _images_beside(table: Path) -> Path | None:
    """None for a table that stands alone."""
    for home in (table.parent / "images", table.with_suffix("")):
        if home.is_dir():
            return home
    subfolders, _, has_images = _contents(table.parent)
    return table.parent if subfolders or has_images else None


def _partners(file: Path, word: str, other: str) -> list[Path]:
    """The IDX files named as `file` is up to `word`, and then `other`."""
    start, found, _ = file.name.rpartition(word)
    pattern = re.compile(rf"{re.escape(start)}{other}([-._]idx\d?)?([-._](ubyte|int))?(\.gz)?")
    return [entry for entry in sorted(file.parent.iterdir()) if found and pattern.fullmatch(entry.name)]


def _one(place: object, candidates: list[Named]) -> Named:
    if len(candidates) > 1:
        raise DataError(f"{place} holds {[entry.name for entry in candidates[:10]]}: give the path of one")
    return candidates[0]


def _without_copies(files: list[Path]) -> list[Path]:
    return [
        file for file in files if file.suffix not in (".gz", ".lzma") or file.with_suffix("") not in files
    ]


def _are_classes(entries: Iterable[Path]) -> bool:
    """Whether two or more are folders with images directly in them."""
    return len(list(itertools.islice(filter(_holds_images, entries), 2))) == 2


def _holds_images(entry: Path) -> bool:
    if _is_image(entry.name) or _is_clutter(entry.name) or not entry.is_dir():
        return False
    with os.scandir(entry) as listing:
        return any(_is_image(item.name) for item in itertools.islice(listing, _PEEKED_ENTRIES))


def _is_image(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS) and not _is_clutter(name)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER
