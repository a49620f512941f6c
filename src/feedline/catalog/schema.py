"""What the catalogue knows about a data set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from feedline.errors import one_of

_SPLIT_SPELLINGS = (("valid", "val", "validation"), ("heldout", "held_out"))


@dataclass(frozen=True)
class Download:
    """A file, and the addresses to try in turn."""

    name: str
    urls: tuple[str, ...]
    checksum: str | None = None
    """`"sha256:..."` or `"md5:..."`. None where no trustworthy one is published."""


@dataclass(frozen=True)
class Form:
    """One of the ways in which a split may lie in a folder."""

    reader: str
    files: tuple[str, ...]
    """What the reader is given."""
    downloads: tuple[Download, ...] = ()
    """Where `files`, or else `archive`, come from."""
    archive: str | None = None
    """The file that `files` are packed in."""
    scope: Literal["anywhere", "root", "named"] = "anywhere"
    """Where these names can be trusted. Common ones count only in a folder named after the data set, or
    also in the root itself."""
    table: str | None = None
    """The split's name within a file that holds several."""

    @property
    def on_disk(self) -> tuple[str, ...]:
        return self.files if self.archive is None else (self.archive,)


@dataclass(frozen=True)
class Entry:
    """A data set. `dataclasses.replace` makes one of your own, which `load` takes in place of a name."""

    name: str
    title: str
    credit: str
    splits: Mapping[str, tuple[Form, ...]] = field(repr=False)
    """The forms of each split, the cheapest to open first."""
    folder: str
    """Where downloads go, under the root."""
    kind: Literal["images", "strings", "corpus"] = "images"
    aliases: tuple[str, ...] = field(default=(), repr=False)
    """Other names for it."""
    folder_names: tuple[str, ...] = field(default=(), repr=False)
    """What else people call a folder that holds it."""
    columns: tuple[str, ...] = ("image", "label")
    """Those that it must have. It may have more."""
    classes: tuple[str, ...] | None = field(default=None, repr=False)
    shape: tuple[int, ...] | None = None
    """Of one image, where all are alike."""
    mean: tuple[float, ...] | None = None
    """Of the training pixels on a scale of 0..1, as commonly published."""
    std: tuple[float, ...] | None = None
    extras: Mapping[str, tuple[Form, ...]] = field(default_factory=dict, repr=False)
    """Files that belong to no split, such as word counts."""

    def split(self, name: str) -> str:
        """The entry's own spelling of a split or an extra."""
        known = [*self.splits, *self.extras]
        spellings = next((group for group in _SPLIT_SPELLINGS if name in group), (name,))
        return next((part for part in known if part in spellings), None) or one_of("split", name, self.splits)

    def forms(self, split: str) -> tuple[Form, ...]:
        return {**self.splits, **self.extras}[self.split(split)]

    def is_folder_name(self, name: str) -> bool:
        return plain(name) in map(plain, (self.name, self.folder, *self.aliases, *self.folder_names))


def plain(name: str) -> str:
    """Without case or punctuation, so that "CIFAR-10" is "cifar10"."""
    return re.sub(r"[\W_]", "", name.lower())


def download_from(name: str, bases: tuple[str, ...], checksum: str | None = None) -> Download:
    return Download(name, tuple(base + name for base in bases), checksum)
