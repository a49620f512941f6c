"""What the levels of a tree of images stand for: classes, splits or domains."""

import collections
import itertools
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.listing import list_images
from feedline.read.folders import Place, entries_of, name_of
from feedline.read.part_names import (
    MOST_PARTS,
    are_images_and_masks,
    names_annotations,
    names_images,
    names_masks,
)
from feedline.read.split_names import are_splits, by_split, is_split_name, matching_split

_ONE_FOLDER = re.compile(rb"([^\0]*/)[^/\0]*\0(?:\1[^/\0]*\0)*+")
# Such subfolders divide a class, even though every class has them.
_NUMBERED_PART = re.compile(
    r"(batch|cam(era)?|character|chunk|clip|day|folder|fold|part|run|scene|seq(uence)?|session|shard|subject|"
    r"take|vid(eo)?)[-_ ]?\d+|\d{4}.*|0\d+",
    re.IGNORECASE,
)
# Where or how pictures were taken, which is seldom what they show.
_CIRCUMSTANCE = re.compile(
    r"(cam(era)?|cent(er|re)|client|clinic|device|domain|env|hospital|lab|loc(ation)?|node|scanner|silo|site|"
    r"user)([-_ ]\w+|\d+|[a-z])?|(case|fold|participant|patient|speaker|writer)[-_ ]?\d+|"
    r"(day|night)(time)?|(in|out)doors?|spring|summer|autumn|fall|winter|"
    r"(front|back|rear|side|top|left|right)([-_ ]?view)?|rgb|ir|infrared|thermal|colou?r|gr[ae]y(scale)?|"
    r"raw|orig(inal)?|aug(mented)?|synth(etic)?|real[-_ ]?world|art|(art[-_ ])?paintings?|cartoons?|clip[-_ ]?art|"
    r"drawings?|infograph|photos?|quickdraw|sketch(es)?|amazon|dslr|webcam|caltech\w*|labelme|sun09|voc2007|"
    r"mnist\S*|svhn|usps|source|target",
    re.IGNORECASE,
)
_FEWEST_CLASSES_UNASKED = 5
_ENDING = re.compile(rb"[-_ .][A-Za-z]+$")
_MASK_FILE = re.compile(
    rb"(?<![^\0])([^\0]+)([-_ .](?:mask|seg|segmentation|gt|label)\.(?:png|tiff?|gif|bmp))\0", re.IGNORECASE
)
_BYTES_OF_NAMES_TRIED = 1 << 12
_TINY_IMAGENET_LABELS = "val_annotations.txt"


class Group(NamedTuple):
    """Images that follow one another in the data set."""

    levels: tuple[str, ...]
    """The folders above them. Once the tree is understood: their class, or their domain and class."""
    paths: bytes
    """From the root, each followed by a NUL."""


def class_groups(root: Place, split: str | None, known: Collection[str] = ()) -> list[Group]:
    """The images under `root` by class. Folders that `known` names are classes, whatever they look like."""
    images = list_images(root)
    loose = images.pop("")
    if not any(images.values()):
        found = "has images, but none in class folders" if loose else "holds no images"
        raise DataError(f"{root} {found}: the layout is <root>/<class>/<image>, such as cat/1.jpg")
    tops = [Group((name,), paths) for name, paths in images.items() if paths or not names_annotations(name)]
    if len(tops) == 1 and _TINY_IMAGENET_LABELS in entries_of(root):
        return _tiny_imagenet(root, tops[0])
    if split is None and not images.keys().isdisjoint(known):
        return tops
    _refuse_other_layouts(root, images)
    groups = _by_folder(tops) or tops
    is_under_splits = _split_level(groups)[0] == 1
    groups, is_chosen = _without_split_level(root, groups, split)
    inner = {group.levels[1] for group in groups if len(group.levels) > 1}
    if are_images_and_masks(inner):
        raise DataError(
            f"the folders of {root} hold {sorted(inner)}, and masks would pass for images: read each with "
            "fl.read.pairs(images, masks), and join them with fl.concat"
        )
    # As in Office-31's `amazon/images/bike`.
    groups = [
        Group((levels[0], *(name for name in levels[1:] if not names_images(name))), paths)
        for levels, paths in groups
    ]
    depth = 2 if _are_domains(root, groups, known, is_under_splits) else 1
    empty = [top for top in tops if not top.paths and depth == 1 and not is_split_name(top.levels[0])]
    return [
        Group(levels[:depth], paths) for levels, paths in itertools.compress(groups, is_chosen) if paths
    ] + empty


def inner_splits(root: Place) -> list[str]:
    """The splits that every class or domain under `root` is divided into, if they are."""
    images = list_images(root)
    groups = _by_folder([Group((name,), paths) for name, paths in images.items() if name])
    return [] if _is_annotated(images) else list(_split_level(groups)[1])


def _by_folder(tops: list[Group]) -> list[Group]:
    """A group for each folder that holds images; none if some lie directly in a top folder, as in most sets."""
    if any(paths and paths.count(b"/", 0, paths.index(0)) == 1 for _, paths in tops):
        return []
    runs = (run for _, paths in tops for run in _ONE_FOLDER.finditer(paths))
    return [Group(tuple(os.fsdecode(run[1]).split("/")[:-1]), run[0]) for run in runs]


def _split_level(groups: list[Group]) -> tuple[int, dict[str, list[str]]]:
    """The level whose folders are splits, and their names by split."""
    for level in range(min((len(group.levels) for group in groups), default=0)):
        if are_splits(names := sorted({group.levels[level] for group in groups})):
            return level, by_split(names, are_folders=True)
    return 0, {}


def _without_split_level(
    root: Place, groups: list[Group], split: str | None
) -> tuple[list[Group], list[bool]]:
    """The groups of all splits, whose levels are best judged together, and which of them belong to `split`."""
    level, splits = _split_level(groups)
    if split is None and len(splits) > 1:
        raise DataError(f"the folders of {root} hold the splits {list(splits)}: choose one with split=")
    if split is None and (not splits or len(groups[0].levels) == 1):
        return groups, [True] * len(groups)
    if (chosen := matching_split(split or next(iter(splits)), splits)) is None:
        raise DataError(f"{root} has no split {split!r}: the names in it give {list(splits) or 'none'}")
    is_chosen = [group.levels[level] in splits[chosen] for group in groups]
    return [Group(levels[:level] + levels[level + 1 :], paths) for levels, paths in groups], is_chosen


def _are_domains(root: Place, groups: list[Group], known: Collection[str], is_under_splits: bool) -> bool:
    """Whether the classes are the subfolders, as in `photo/cat`, and not the top ones, as in `cat/night`.

    With `is_under_splits`, the splits lay between the two, as in `north/train/cat`.
    """
    pairs = {group.levels[:2] for group in groups}
    if any(len(pair) < 2 for pair in pairs):
        return False
    tops, homes = sorted({top for top, _ in pairs}), collections.Counter(name for _, name in pairs)
    shared = sum(count for count in homes.values() if count > 1)
    if len(homes) < 2 or 2 * shared < len(pairs):
        return False
    if known:
        return not homes.keys().isdisjoint(known) and set(tops).isdisjoint(known)
    if all(map(_NUMBERED_PART.fullmatch, homes)) and not _are_circumstances(tops):
        return False
    if _are_circumstances(tops) != _are_circumstances(homes):
        return _are_circumstances(tops)
    # Many subfolders under a few are classes. A few under many may be too, as each patient's `benign` is.
    if is_under_splits or len(homes) >= max(_FEWEST_CLASSES_UNASKED, 2 * len(tops)):
        return True
    raise DataError(
        f"the folders of {root} hold the same subfolders, and either could be the classes. Say which, with "
        f"fl.read.image_folder(classes=): {tops[:20]}; or {sorted(homes)[:20]}, which makes the folders above "
        "them clients."
    )


def _are_circumstances(names: Collection[str]) -> bool:
    return 2 * sum(bool(_CIRCUMSTANCE.fullmatch(name)) for name in names) > len(names)


def _refuse_other_layouts(root: Place, images: dict[str, bytes]) -> None:
    filled = [name for name, paths in images.items() if paths]
    if are_splits(filled) and len(filled) > 1:
        raise DataError(
            f"{root} holds the splits {filled}, not classes: choose one with split=, or use fl.read.detect. "
            "If they are classes, list them with classes=."
        )
    if are_images_and_masks(filled) or are_pairs(images):
        raise DataError(
            f"{root} holds images and their masks, {filled}, not classes: use fl.read.pairs(images, masks). "
            "If they are classes, list them with classes=."
        )
    for name in filled[:MOST_PARTS]:
        refuse_masks_among(root, images[name])
    if _is_annotated(images):
        raise DataError(
            f"{root} holds {list(images)}, which are images and what describes them, not classes. Use the reader "
            "of their format, such as fl.read.yolo (which needs a data.yaml), coco, voc or image_table; or, if "
            f"there are class folders in {filled[0]}, give its path."
        )


def _is_annotated(images: dict[str, bytes]) -> bool:
    """Whether there is a folder of images, and beside it only folders of other files."""
    filled = [name for name, paths in images.items() if name and paths]
    return len(filled) == 1 and names_images(filled[0]) and len(images.keys() - {""}) > 1


def are_pairs(images: dict[str, bytes]) -> bool:
    """Whether one folder is named after masks, and most of its files are lossless and named after another's."""
    filled = {name: paths for name, paths in images.items() if name and paths}
    named = list(filter(names_masks, filled))
    if len(filled) > MOST_PARTS or len(named) != 1 or re.search(rb"(?i)\.jpe?g\0", filled[named[0]]):
        return False
    # These are classes: `mask` beside `nomask`, or `target` beside `nontarget`.
    if sum(named[0].lower() in name.lower() for name in filled) > 1:
        return False
    masks = _stems(filled.pop(named[0]))
    others = map(_stems, filled.values())
    matches = (sum(mask in own or _ENDING.sub(b"", mask) in own for mask in masks) for own in others)
    return any(2 * found > len(masks) for found in matches)


def _stems(paths: bytes) -> set[bytes]:
    return set(re.findall(rb"/([^\0]*)\.\w+\0", paths))


def refuse_masks_among(root: Place, paths: bytes) -> None:
    """Raise if the first of a folder's images have their masks beside them, as `a.jpg` has `a_mask.png`."""
    first = paths[:_BYTES_OF_NAMES_TRIED]
    for stem, ending in _MASK_FILE.findall(first):
        if image := re.search(rb"(?:^|\0)%s(\.\w+)\0" % re.escape(stem), first):
            patterns = ", ".join(f'"{root}/{{}}{os.fsdecode(end)}"' for end in (image[1], ending))
            raise DataError(
                f"{root} holds masks among its images, such as {os.fsdecode(stem + ending)}: use "
                f"fl.read.pairs({patterns}). If they are samples too, list the classes with classes=."
            )


def _tiny_imagenet(root: Place, images: Group) -> list[Group]:
    """Its validation images lie in one folder, and a table beside that gives their classes."""
    table = root / _TINY_IMAGENET_LABELS
    content = table.fetch(None) if isinstance(table, Address) else table.read_bytes()
    rows = [line.split() for line in content.decode("utf-8-sig", "replace").splitlines()]
    classes = {row[0]: row[1] for row in rows if len(row) > 1}
    groups = []
    for path in images.paths.split(b"\0")[:-1]:
        if (name := os.fsdecode(path).rpartition("/")[2]) not in classes:
            raise DataError(f"{name_of(table)} in {root} gives no class for {name}")
        groups.append(Group((classes[name],), path + b"\0"))
    return groups
