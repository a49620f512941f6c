"""Finding a data set's files in or under a folder, without taking another's for them."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from feedline.catalog.lookalikes import recognise
from feedline.catalog.names import entries
from feedline.catalog.schema import Entry, Form

# A root may also hold millions of photographs. These limits keep the search to milliseconds.
_DEEPEST = 5
_MOST_FOLDERS = 400
_MOST_LISTED = 1000
_CLASS_FOLDERS = 64


class Found(NamedTuple):
    form: Form
    paths: list[Path]
    """Of `form.on_disk`."""


class Search:
    """The folders under `root` in which `entry` might lie, those named after it first."""

    def __init__(self, entry: Entry, root: Path) -> None:
        self.entry, self.root = entry, root
        self.passed_over: list[str] = []
        """A sentence for each folder that has the right file names, but not this data set."""
        folders = list(self._walk())
        self.named = [folder for folder in folders if self._is_named(folder)]
        self.others = [folder for folder in folders if folder not in self.named]

    def find(self, forms: tuple[Form, ...]) -> Found | None:
        for named, folders in ((True, self.named), (False, self.others)):
            for form, folder in itertools.product(forms, folders):
                paths = _all_present(folder, form.on_disk)
                if paths and self._belongs(form, folder, paths, named):
                    return Found(form, paths)
        for form in forms:
            scattered = list(filter(None, map(self.partial, form.on_disk)))
            if form.downloads and len(scattered) == len(form.on_disk):
                return Found(form, scattered)
        return None

    def partial(self, name: str) -> Path | None:
        """One file of several. Only its folder's name can vouch for it."""
        return next(filter(None, (_present(folder, name) for folder in self.named)), None)

    def _belongs(self, form: Form, folder: Path, paths: list[Path], named: bool) -> bool:
        if form.scope == "anywhere":
            return True
        actual = recognise(paths)
        is_other = actual is not None and not self.entry.is_folder_name(actual)
        if named:
            if is_other:
                message = (
                    f"{folder} is named after {self.entry.name}, but holds {actual}. Loading it as it is."
                )
                warnings.warn(message, stacklevel=2)
            return True
        if actual is None and folder == self.root and self._owner(folder) is None and form.scope == "root":
            return True
        if is_other or actual is None:
            reason = f"holds {actual}" if actual else f"is not named after {self.entry.name}"
            self.passed_over.append(f"{folder} has files of these names, but {reason}.")
        return actual is not None and not is_other

    def _is_named(self, folder: Path) -> bool:
        owner = self._owner(folder)
        return owner is not None and self.entry.is_folder_name(owner)

    def _owner(self, folder: Path) -> str | None:
        """The folder's name if it is that of a data set; for torchvision's `MNIST/raw`, its parent's."""
        for name in (folder.name, folder.parent.name) if folder.name.lower() == "raw" else (folder.name,):
            if any(entry.is_folder_name(name) for entry in (self.entry, *entries())):
                return name
        return None

    def _walk(self) -> Iterator[Path]:
        level, room = [self.root], _MOST_FOLDERS
        for _ in range(_DEEPEST):
            yield from level
            below = []
            for folder in level:
                children = _subfolders(folder, None if folder == self.root else _MOST_LISTED)
                crowded = len(children) > _CLASS_FOLDERS
                for child in children:
                    if self.entry.is_folder_name(child) or (not crowded and (room := room - 1) > 0):
                        below.append(folder / child)
            level = below
        yield from level


def _subfolders(folder: Path, limit: int | None) -> list[str]:
    names = []
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        for item in itertools.islice(listing, limit):
            with contextlib.suppress(OSError):
                if not item.name.startswith((".", "__")) and item.is_dir():
                    names.append(item.name)
    return sorted(names)


def _all_present(folder: Path, names: tuple[str, ...]) -> list[Path]:
    paths = []
    for name in names:
        if (path := _present(folder, name)) is None:
            return []
        paths.append(path)
    return paths


def _present(folder: Path, name: str) -> Path | None:
    """A name that ends in a slash is a folder's. IDX files are also found as unzipping tools leave them."""
    spellings = [name]
    if name.endswith("-ubyte.gz"):
        spellings = [name[:-3], name[:-3].replace("-idx", ".idx"), name]
    # Unlike Path's, these tests answer False for a folder that may not be entered.
    exists = os.path.isdir if name.endswith("/") else os.path.isfile
    return next((folder / spelling for spelling in spellings if exists(f"{folder}/{spelling}")), None)
