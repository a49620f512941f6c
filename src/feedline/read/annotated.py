"""Folders in which images come with boxes or masks: YOLO, VOC, COCO, and folders of images beside their masks."""

import codecs
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.listing import list_images
from feedline.read.coco import coco
from feedline.read.common import first_bytes
from feedline.read.folders import Contents, contents_of, holds_images, only_one
from feedline.read.image_trees import are_pairs
from feedline.read.pairs import pairs
from feedline.read.part_names import are_images_and_masks, names_annotations, names_images, names_masks
from feedline.read.split_names import are_splits, by_split, split_of
from feedline.read.unlabelled import unlabelled
from feedline.read.voc import voc, voc_splits
from feedline.read.yolo import yolo, yolo_splits

Splits = dict[str, Callable[[], Dataset]]
"""For each split, a function that reads it. What is wrong with one split shows only when it is read."""

_MOST_PARTS = 12
_LARGEST_YAML = 1 << 20
_PEEKED_BYTES = 1 << 16
_COCO_LIST = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[\s*\{')
_COCO_FIELD = re.compile(rb'"(file_name|image_id|coco_url|supercategory)"')
_ENDS = (".jpg", ".jpeg", ".png", ".JPG", ".JPEG")
_YOLO_KEYS = (b"names", b"train")


def annotated_splits(folder: Path, contents: Contents, truncated: bool) -> Splits:
    """Empty if `folder` has none of these layouts."""
    if len(contents.folders) > _MOST_PARTS:
        return {}
    if descriptions := list(filter(is_yolo_description, contents.files)):
        usual = [file for file in descriptions if file.stem in ("data", "dataset")]
        return yolo_readers(only_one(folder, usual or descriptions), truncated)
    if _is_voc(contents):
        # "trainval" is two other splits over again, and no data is to be under two names.
        splits = voc_splits(folder)
        splits = [split for split in splits if split != "trainval" or "train" not in splits]
        named: Splits = {split: partial(voc, folder, split, truncated=truncated) for split in splits}
        return named or {split_of(folder.name) or "train": partial(voc, folder, truncated=truncated)}
    return _coco_splits(folder, contents, truncated) or _pair_splits(folder, contents, truncated)


def is_yolo_description(file: Path) -> bool:
    if file.suffix.lower() not in (".yaml", ".yml") or file.stat().st_size > _LARGEST_YAML:
        return False
    keys = {line.partition(b":")[0].lstrip(b"\xef\xbb\xbf") for line in file.read_bytes().splitlines()}
    return keys.issuperset(_YOLO_KEYS)


def yolo_readers(description: Path, truncated: bool) -> Splits:
    return {
        split: partial(yolo, description, split, truncated=truncated) for split in yolo_splits(description)
    }


def is_coco(file: Path) -> bool:
    start = first_bytes(file, _PEEKED_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    return start[:1] == b"{" and bool(_COCO_LIST.search(start) and _COCO_FIELD.search(start))


def _is_voc(contents: Contents) -> bool:
    """Whether there is an XML file for each image: beside it, or in a folder beside that of the images."""
    folders = {folder.name.lower(): folder for folder in contents.folders}
    if contents.has_images and any(
        file.with_suffix(end).exists() for file in _xml(contents) for end in _ENDS
    ):
        return True
    homes = [folders[name] for name in ("annotations", "xmls", "labels") if name in folders]
    return bool(homes and folders.keys() & {"jpegimages", "images"} and _xml(contents_of(homes[0])))


def _xml(contents: Contents) -> list[Path]:
    return [file for file in contents.files[:_MOST_PARTS] if file.suffix.lower() == ".xml"]


def _coco_splits(folder: Path, contents: Contents, truncated: bool) -> Splits:
    homes = [contents_of(home) for home in contents.folders if names_annotations(home.name)]
    files = [file for home in (contents, *homes) for file in home.files if file.suffix.lower() == ".json"]
    # A file for each image is some other format.
    files = list(filter(is_coco, files)) if len(files) <= 4 * _MOST_PARTS else []
    files = [file for file in files if file.name.startswith("instances")] or files
    by_name = {str(file.relative_to(folder)): file for file in files}

    def read(names: list[str]) -> Dataset:
        return coco(only_one(folder, [by_name[name] for name in names]), truncated=truncated)

    splits = by_split(by_name, split_of(folder.name) or "train")
    return {split: partial(read, names) for split, names in splits.items()}


def _pair_splits(folder: Path, contents: Contents, truncated: bool) -> Splits:
    """`images` and `masks`; `images/train` and `masks/train`; or `train_images` and `train_masks`."""
    names = [entry.name for entry in contents.folders]
    own = split_of(folder.name) or "train"
    if not are_images_and_masks(names) and not (are_splits(names) and any(map(names_masks, names))):
        if len(names) == 2 and sum(map(names_masks, names)) == 1 and are_pairs(list_images(folder)):
            first, second = sorted(contents.folders, key=lambda entry: names_masks(entry.name))
            return {own: partial(pairs, first, second, truncated=truncated)}
        return {}
    images: dict[str, list[Path]] = {}
    masks: dict[str, list[Path]] = {}
    for entry in contents.folders:
        is_masks = names_masks(entry.name)
        # Masks that are sorted by class and name no split, as MVTec's are, may be those of any split.
        if is_masks and are_splits(names) and not split_of(entry.name) and not holds_images(entry):
            continue
        if is_masks or names_images(entry.name) or split_of(entry.name):
            for split, part in _parts(entry, own):
                (masks if is_masks else images).setdefault(split, []).append(part)
    if images.keys().isdisjoint(masks):
        return {}

    def read(split: str) -> Dataset:
        pictures = only_one(folder, images[split])
        if split not in masks:
            return unlabelled(pictures, truncated=truncated)
        if len(masks[split]) > 1:
            found = [str(path.relative_to(folder)) for path in masks[split]]
            raise DataError(
                f"{folder} holds several kinds of mask, {found}: use fl.read.pairs(images, masks)"
            )
        return pairs(pictures, masks[split][0], truncated=truncated)

    return {split: partial(read, split) for split in images}


def _parts(folder: Path, own: str) -> list[tuple[str, Path]]:
    """The folders of pictures that are `folder` or lie in it, each with its split."""
    split = split_of(folder.name) or own
    if holds_images(folder):
        return [(split, folder)]
    inner = contents_of(folder).folders
    if are_splits([entry.name for entry in inner]):
        return [(split_of(entry.name) or entry.name, entry) for entry in inner if _holds_images_within(entry)]
    filled = list(filter(holds_images, inner))
    return [(split, filled[0] if len(filled) == 1 else folder)] if filled else []


def _holds_images_within(folder: Path) -> bool:
    return holds_images(folder) or any(map(holds_images, contents_of(folder).folders))
