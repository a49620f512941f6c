"""How data sets lie in local folders: which reader takes which files, for each split."""

import collections
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.find import files_under
from feedline.io.listing import is_image_name, list_images
from feedline.read.annotated import Splits, annotated_splits, is_coco, is_yolo_description, yolo_readers
from feedline.read.cifar import cifar, is_batch_name
from feedline.read.coco import coco
from feedline.read.common import existing
from feedline.read.folders import Contents, contents_of, holds_images, only_one
from feedline.read.hdf5 import hdf5
from feedline.read.idx import idx
from feedline.read.image_folder import image_folder
from feedline.read.image_trees import inner_splits, refuse_masks_among
from feedline.read.leaf import leaf
from feedline.read.part_names import names_annotations, names_images
from feedline.read.pt import pt
from feedline.read.shard_layouts import READERS, deep_shard_splits, local_shard_splits
from feedline.read.sniff import format_of
from feedline.read.split_names import are_splits, by_split, is_split_name, split_of
from feedline.read.table_layouts import has_image_column, npz_splits, table_splits
from feedline.read.tff_sqlite import split_names, tff_sqlite
from feedline.read.unlabelled import unlabelled

_KNOWN = (
    "images, COCO, YOLO, VOC, tables, Parquet, WebDataset, IDX, CIFAR, HDF5, TFF SQLite, LEAF, .npz or .pt"
)
# Statistics, notes and checkpoints often lie beside data, so their formats come last.
_PREFERENCE = ("cifar", "idx", "hdf5", "tff_sqlite", "webdataset", "parquet", "leaf", "table", "npz", "pt")
_PLACEHOLDER = re.compile(r"unknown|unlabell?ed|none|no_?labels?|dummy", re.IGNORECASE)
_DEEPEST = 4
_MOST_FILES_SNIFFED = 50


@dataclass(frozen=True)
class Layouts:
    """Finds the splits of local files and folders, and reads them with these options."""

    truncated: bool

    def splits(self, path: Path) -> Splits:
        if existing(path).is_dir():
            return self._folder(path, _DEEPEST)
        if is_yolo_description(path):
            return yolo_readers(path, self.truncated)
        kind = format_of(path)
        if kind == "json" and is_coco(path):
            return {split_of(path.name) or "train": self._reading(coco, path)}
        if kind == "tokens":
            raise _tokens_error(path)
        if kind is None:
            hint = ". Give the folder that holds it" if is_image_name(path.name) else ""
            raise DataError(f"{path} is not in a format that Feedline recognises: {_KNOWN}{hint}")
        return self._files(path, "table" if kind == "json" else kind, [path])

    def _folder(self, folder: Path, depth: int) -> Splits:
        contents = contents_of(folder)
        if found := annotated_splits(folder, contents, self.truncated):
            return found
        own, names = split_of(folder.name) or "train", [entry.name for entry in contents.folders]
        # "train" may be a class, beside "bus" and "truck".
        if not are_splits(names) and _are_classes(contents.folders) and not _are_named_by_table(contents):
            return {own: self._reading(image_folder, folder)}
        named = [entry for entry in contents.folders if _is_split(entry.name, names)]
        if any(_are_classes(contents_of(entry).folders) for entry in named):
            return self._split_folders(folder, named, depth)
        files = _by_format(contents)
        if contents.has_images or any(map(holds_images, named)):
            files = {kind: alike for kind, alike in files.items() if not _are_notes(kind, alike)}
        if kind := next(filter(files.__contains__, _PREFERENCE), None):
            deep = kind in READERS and contents.folders and deep_shard_splits(folder, kind, self.truncated)
            return deep or self._files(folder, kind, files[kind])
        if found := local_shard_splits(folder, self.truncated):
            return found
        if depth and named:
            return self._split_folders(folder, named, depth)
        if "tokens" in files and not contents.has_images:
            raise _tokens_error(files["tokens"][0])
        return self._images_or_wrapped(folder, contents, depth)

    def _images_or_wrapped(self, folder: Path, contents: Contents, depth: int) -> Splits:
        own, inner = split_of(folder.name) or "train", contents.folders
        if len(inner) == 1 and holds_images(inner[0]):
            has_labels = (folder / "val_annotations.txt").exists() or not _is_placeholder(inner[0].name)
            return {own: self._reading(image_folder if has_labels else unlabelled, folder)}
        if contents.has_images and not any(map(holds_images, inner)):
            refuse_masks_among(folder, list_images(folder)[""])
            return {own: self._reading(unlabelled, folder)}
        if depth and (wrapped := [entry for entry in inner if len(inner) == 1 or entry.name == "data"]):
            _refuse_listed_splits(folder, contents, wrapped[0])
            return self._folder(wrapped[0], depth - 1)
        if inner and any(file.suffix == ".npz" for file in contents_of(inner[0]).files):
            return npz_splits(
                folder, [folder / name for name in files_under(folder) if name.endswith(".npz")]
            )
        if splits := inner_splits(folder):
            return {split: partial(self._reading(image_folder, folder), split=split) for split in splits}
        try:
            dataset = image_folder(folder, truncated=self.truncated)
        except DataError as error:
            cause = f" ({error})" if inner else ""
            raise DataError(f"{folder} holds nothing that Feedline recognises: {_KNOWN}.{cause}") from None
        return {own: lambda: dataset}

    def _split_folders(self, parent: Path, folders: list[Path], depth: int) -> Splits:
        def read(split: str, names: list[str]) -> Dataset:
            folder = only_one(parent, [parent / name for name in names])
            found = self._folder(folder, max(depth - 1, 0))
            if split not in found and len(found) > 1:
                raise DataError(f"{folder} holds the splits {list(found)}: give its path")
            return found.get(split, next(iter(found.values())))()

        splits = by_split([folder.name for folder in folders], are_folders=True)
        return {split: partial(read, split, names) for split, names in splits.items()}

    def _files(self, place: Path, kind: str, files: list[Path]) -> Splits:
        """`files` are all of one format, and are `place` or lie in it."""
        if kind == "cifar":
            batches = [file for file in files if is_batch_name(file.name)]
            present = {split_of(file.name) or "train" for file in batches} or {"train", "test"}
            whole = files[0] if len(files) == 1 and not batches else place
            return {split: partial(cifar, whole, split) for split in ("train", "test") if split in present}
        if kind == "tff_sqlite":
            # A database and its compressed original are one.
            file = only_one(place, _without_copies(files))
            return {split: partial(tff_sqlite, file, split) for split in split_names(file)}
        if kind == "table":
            return table_splits(place, _without_copies(files), self.truncated)
        if kind == "npz":
            return npz_splits(place if place.is_dir() else place.parent, files)
        if kind == "idx":
            if place.is_file() and "labels" in place.name:
                files = _partners(place, "labels", "images") or files
            files = [file for file in _without_copies(files) if "labels" not in file.name] or files
        if kind not in READERS:
            files = [file for file in files if split_of(file.name)] or files
        home = files[0].parent
        unnamed = split_of(home.name) if is_split_name(home.name) else None
        return {
            split: partial(self._read, place, kind, [home / name for name in names], len(names) == len(files))
            for split, names in by_split([file.name for file in files], unnamed or "train").items()
        }

    def _read(self, place: Path, kind: str, files: list[Path], are_all: bool) -> Dataset:
        if kind in READERS:
            return READERS[kind](files, truncated=self.truncated)
        if kind == "leaf":
            return leaf(place if are_all else only_one(place, files), truncated=self.truncated)
        if kind == "idx" and all("labels" in file.name for file in files):
            raise DataError(f"{place} has IDX labels, but not the file of images that goes with them")
        file = only_one(place, files)
        if kind == "idx":
            return idx(file, next(iter(_partners(file, "images", "labels")), None))
        return hdf5(file, truncated=self.truncated) if kind == "hdf5" else pt(file)

    def _reading(self, reader: Callable[..., Dataset], place: Path) -> Callable[..., Dataset]:
        return partial(reader, place, truncated=self.truncated)


def _by_format(contents: Contents) -> dict[str | None, list[Path]]:
    """Files that share a suffix share a format, if there are many: a million captions are not all opened."""
    by_suffix = collections.defaultdict(list)
    for file in contents.files:
        by_suffix[file.suffix].append(file)
    files: dict[str | None, list[Path]] = collections.defaultdict(list)
    for alike in by_suffix.values():
        if len(alike) > _MOST_FILES_SNIFFED:
            files[format_of(alike[0])] += alike
        else:
            for file in alike:
                files[format_of(file)].append(file)
    return files


def _are_notes(kind: str | None, files: list[Path]) -> bool:
    """Whether files that lie beside images are statistics or logs: they name neither a split nor the images."""
    if kind not in ("npz", "table") or any(split_of(file.name) for file in files):
        return False
    return kind == "npz" or not any(map(has_image_column, files[:_MOST_FILES_SNIFFED]))


def _refuse_listed_splits(folder: Path, contents: Contents, inner: Path) -> None:
    """Read whole, such a folder's test images would pass for training data."""
    lists = [file.name for file in contents.files if file.suffix in (".txt", ".mat") and split_of(file.name)]
    parts = contents_of(inner).folders if lists and not split_of(inner.name) else []
    if not are_splits([part.name for part in parts]) and _are_classes(parts):
        raise DataError(
            f"{folder} lists its splits in {lists[:5]}, which Feedline does not read. Give the path {inner} "
            "for all its images, and choose rows with dataset.subset."
        )


def _tokens_error(file: Path) -> DataError:
    return DataError(
        f"{file} has no header, and may be a language model's tokens: open those with fl.text.tokens"
    )


def _is_split(name: str, neighbours: list[str]) -> bool:
    return is_split_name(name) or (split_of(name) is not None and are_splits(neighbours))


def _is_placeholder(name: str) -> bool:
    """Whether a lone folder is there only to hold images, as `test/unknown` is."""
    return names_images(name) or is_split_name(name) or bool(_PLACEHOLDER.fullmatch(name))


def _are_named_by_table(contents: Contents) -> bool:
    """Whether a table gives the labels, and the folders only divide its images, as `images_part_1` does."""
    if any(file.name in ("metadata.csv", "metadata.jsonl") for file in contents.files):
        return True
    are_parts = all(re.search("image|img", entry.name.lower()) for entry in contents.folders)
    return are_parts and "table" in _by_format(contents)


def _are_classes(folders: Iterable[Path]) -> bool:
    """Whether two or more have images directly in them."""
    classes = (folder for folder in folders if not names_annotations(folder.name) and holds_images(folder))
    return len(list(itertools.islice(classes, 2))) == 2


def _partners(file: Path, word: str, other: str) -> list[Path]:
    """The IDX files named as `file` is up to `word`, and then `other`."""
    start, found, _ = file.name.rpartition(word)
    pattern = re.compile(rf"{re.escape(start)}{other}([-._]idx\d?)?([-._](ubyte|int))?(\.gz)?")
    return [entry for entry in sorted(file.parent.iterdir()) if found and pattern.fullmatch(entry.name)]


def _without_copies(files: list[Path]) -> list[Path]:
    return [
        file for file in files if file.suffix not in (".gz", ".lzma") or file.with_suffix("") not in files
    ]
