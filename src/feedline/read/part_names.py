"""Whether the name of a folder or column says that it holds the images, or what annotates them."""

import re
from collections.abc import Collection

from feedline.columns.coerce import mentions_masks, words_of
from feedline.read.split_names import parse_split

_IMAGES = re.compile(r"(jpe?g|png)? ?(images?|imgs?)( dir)?|frames?|inputs?|rgb|originals?|left img bit")
_ANNOTATIONS = re.compile(r"labels?|ann(ot(ation)?s?)?")
MOST_PARTS = 8


def names_images(name: str) -> bool:
    """Whether `name` is no more than "images", as `train_imgs` and `JPEGImages` are."""
    return bool(_IMAGES.fullmatch(" ".join(_words(name))))


def names_masks(name: str) -> bool:
    """Whether `name` mentions masks or labels, as `train_masks` and `SegmentationClass` do."""
    return mentions_masks(" ".join(_words(name)))


def names_annotations(name: str) -> bool:
    """Whether `name` is no more than "labels" or "annotations"."""
    return bool(_ANNOTATIONS.fullmatch(" ".join(_words(name))))


def are_images_and_masks(folders: Collection[str]) -> bool:
    """Whether these folders are the parts of one set of samples, and not classes of which one is "mask"."""
    return len(folders) <= MOST_PARTS and any(map(names_images, folders)) and any(map(names_masks, folders))


def _words(name: str) -> list[str]:
    """In lower case, without the name of a split."""
    if parsed := parse_split(name):
        name = f"{parsed.before} {parsed.after}"
    return words_of(name)
