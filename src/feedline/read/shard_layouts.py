"""The splits of what is read in place: shards under a folder or pattern, and images in a store."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from feedline.data.dataset import Dataset
from feedline.io.address import Address
from feedline.io.find import files_under, is_hidden
from feedline.io.listing import is_clutter, is_image_name
from feedline.read.annotated import Splits
from feedline.read.folders import Place, name_of
from feedline.read.image_folder import image_folder
from feedline.read.parquet import parquet
from feedline.read.part_names import are_images_and_masks, names_images
from feedline.read.shards import is_unfinished, relative_names, shard_files
from feedline.read.split_names import are_splits, by_split, is_split_name, split_of
from feedline.read.unlabelled import unlabelled
from feedline.read.webdataset import webdataset

READERS: dict[str, Callable[..., Dataset]] = {"webdataset": webdataset, "parquet": parquet}
# Tars come first: img2dataset writes a Parquet file of statistics beside each.
_SUFFIXES = {".tar": "webdataset", ".parquet": "parquet"}
_DESCRIPTION = re.compile(
    r"[^/]*\.[ct]sv|([^/]*/)?metadata\.(csv|jsonl)|data(set)?\.ya?ml|(annotations|labels)/.*", re.I
)


def pattern_splits(place: Place, truncated: bool) -> Splits:
    """Empty unless `place` is a pattern of shards, or the address of one."""
    name = PurePosixPath(str(place))
    kind = next((kind for suffix, kind in _SUFFIXES.items() if suffix in name.suffixes), None)
    is_pattern = re.search(r"[*?\[{]", str(place)) and not (isinstance(place, Path) and place.exists())
    if not kind or not (is_pattern or (isinstance(place, Address) and name.suffix in _SUFFIXES)):
        return {}
    read = partial(READERS[kind], truncated=truncated)
    own = split_of(name.name) or _split_of_folder(name.parent.name)
    if is_pattern and not split_of(name.name):
        files = shard_files(place, (), None)  # type: ignore[arg-type]
        if len(splits := by_split(relative_names(files), own)) > 1:
            return {split: partial(read, place, split=split) for split in splits}
    return {own: partial(read, place)}


def local_shard_splits(folder: Path, truncated: bool) -> Splits:
    """Empty unless there are shards at the bottom of the first subfolder, as in `label=3/part-0.parquet`."""
    for home, subfolders, files in os.walk(folder, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not is_clutter(name) and name[0] != "_")[:1]
        if home != str(folder) and any(Path(name).suffix in _SUFFIXES for name in files):
            return _shard_splits(folder, files_under(folder), truncated)
    return {}


def deep_shard_splits(folder: Path, kind: str, truncated: bool) -> Splits:
    """Empty unless there are shards in the subfolders as well as in `folder` itself."""
    names = [name for name in files_under(folder) if _SUFFIXES.get(PurePosixPath(name).suffix) == kind]
    return _shard_splits(folder, names, truncated) if any("/" in name for name in names) else {}


def store_splits(address: Address, truncated: bool) -> Splits:
    """Empty for what has to be copied before it can be read."""
    if address.stat():
        return {}
    names = sorted(address.listing)
    if found := _shard_splits(address, names, truncated):
        return found
    images = [
        name.split("/") for name in names if is_image_name(name.rpartition("/")[2]) and not is_hidden(name)
    ]
    tops = sorted({parts[0] for parts in images if len(parts) > 1})
    seconds = {parts[1] for parts in images if len(parts) > 2}
    if not images or any(map(_DESCRIPTION.fullmatch, names)) or are_images_and_masks({*tops, *seconds}):
        return {}
    if not are_splits(tops):
        reader: Callable[..., Dataset] = image_folder if tops else unlabelled
        return {split_of(name_of(address)) or "train": partial(reader, address, truncated=truncated)}

    def read(folder: str) -> Dataset:
        inner = {parts[1] for parts in images if parts[0] == folder and len(parts) > 2}
        has_classes = not all(map(names_images, inner)) or f"{folder}/val_annotations.txt" in address.listing
        return (image_folder if has_classes else unlabelled)(address / folder, truncated=truncated)  # type: ignore[arg-type]

    splits = by_split(filter(split_of, tops), are_folders=True)
    return {split: partial(read, folders[0]) for split, folders in splits.items()}


def _shard_splits(folder: Place, names: list[str], truncated: bool) -> Splits:
    names = [name for name in names if not is_hidden(name) and not is_unfinished(name)]
    for suffix, kind in _SUFFIXES.items():
        if shards := [name for name in names if name.endswith(suffix)]:
            splits = by_split(shards, _split_of_folder(name_of(folder)))
            read = partial(READERS[kind], folder, truncated=truncated)
            return {split: partial(read, split=split if len(splits) > 1 else None) for split in splits}
    return {}


def _split_of_folder(name: str) -> str:
    return (split_of(name) if is_split_name(name) else None) or "train"
