"""What the catalogue knows about a data set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from feedline.errors import one_of

_SPLIT_SPELLINGS = (("valid", "val", "validation"), ("heldout", "held_out"))


@dataclass(frozen=True)
class Download:
    """A file, and where to get it.

    Parameters
    ----------
    name : str
        What it is called on disk, and on a mirror.
    urls : tuple of str
        The addresses to try in turn.
    checksum : str, optional
        `"sha256:..."` or `"md5:..."`. None where no trustworthy one is published.

    Examples
    --------
    >>> fl.catalog.entry("mnist").forms("test")[-1].downloads[0].name
    't10k-images-idx3-ubyte.gz'
    """

    name: str
    urls: tuple[str, ...]
    checksum: str | None = None


@dataclass(frozen=True)
class Form:
    """One of the ways in which a split may lie in a folder.

    Parameters
    ----------
    reader : str
        What opens it. In an entry of your own: `"idx"`, `"cifar"`, `"hdf5"` or `"sqlite"`.
    files : tuple of str
        The names of the files that the reader is given.
    downloads : tuple of Download
        Where `files`, or else `archive`, come from.
    archive : str, optional
        The name of the file that `files` are packed in.
    scope : {"anywhere", "root", "named"}
        Where these names can be trusted. Common ones count only in a folder named after the data set (`"named"`),
        or also in the root itself (`"root"`).
    table : str, optional
        The split's name within a file that holds several.

    Examples
    --------
    >>> fl.catalog.Form("hdf5", ("train.h5",), archive="all.zip").on_disk
    ('all.zip',)
    """

    reader: str
    files: tuple[str, ...]
    downloads: tuple[Download, ...] = ()
    archive: str | None = None
    scope: Literal["anywhere", "root", "named"] = "anywhere"
    table: str | None = None

    @property
    def on_disk(self) -> tuple[str, ...]:
        """The names to look for: the archive's, or else the files'."""
        return self.files if self.archive is None else (self.archive,)


@dataclass(frozen=True)
class Entry:
    """What the catalogue knows about a data set. `feedline.load` also takes one of your own, in place of a name.

    Parameters
    ----------
    name : str
        What `load` calls it.
    title : str
        Its name in full.
    credit : str
        Its authors, and the year.
    splits : mapping of str to tuple of Form
        The forms of each split, the cheapest to open first.
    folder : str
        Where downloads go, under the root.
    kind : {"images", "strings", "corpus"}
        What its rows hold. A corpus is opened with `feedline.text.load`.
    aliases : tuple of str
        Other names for it.
    folder_names : tuple of str
        What else people call a folder that holds it.
    columns : tuple of str
        Those that it must have. It may have more.
    classes : tuple of str, optional
        The names of its labels.
    shape : tuple of int, optional
        Of one image, where all are alike.
    mean, std : tuple of float, optional
        Of each channel of the training pixels on a scale of 0..1, as commonly published.
    extras : mapping of str to tuple of Form
        Files that belong to no split, such as word counts.

    Examples
    --------
    >>> import dataclasses
    >>> mine = dataclasses.replace(fl.catalog.entry("mnist"), name="my-digits", folder="my-digits")
    >>> mine.shape, list(mine.splits)
    ((28, 28), ['train', 'test'])
    """

    name: str
    title: str
    credit: str
    splits: Mapping[str, tuple[Form, ...]] = field(repr=False)
    folder: str
    kind: Literal["images", "strings", "corpus"] = "images"
    aliases: tuple[str, ...] = field(default=(), repr=False)
    folder_names: tuple[str, ...] = field(default=(), repr=False)
    columns: tuple[str, ...] = ("image", "label")
    classes: tuple[str, ...] | None = field(default=None, repr=False)
    shape: tuple[int, ...] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    extras: Mapping[str, tuple[Form, ...]] = field(default_factory=dict, repr=False)

    def split(self, name: str) -> str:
        """Give the entry's own spelling of a split.

        Parameters
        ----------
        name : str
            A split or an extra, in any common spelling.

        Returns
        -------
        str
            Its key in `splits` or `extras`.

        Examples
        --------
        >>> fl.catalog.entry("ptb").split("validation")
        'valid'
        """
        known = [*self.splits, *self.extras]
        spellings = next((group for group in _SPLIT_SPELLINGS if name in group), (name,))
        return next((part for part in known if part in spellings), None) or one_of("split", name, self.splits)

    def forms(self, split: str) -> tuple[Form, ...]:
        """List the ways in which a split may lie in a folder.

        Parameters
        ----------
        split : str
            A split or an extra, in any common spelling.

        Returns
        -------
        tuple of Form
            The cheapest to open first.

        Examples
        --------
        >>> fl.catalog.entry("cifar10").forms("test")[0].files
        ('test_batch',)
        """
        return {**self.splits, **self.extras}[self.split(split)]

    def is_folder_name(self, name: str) -> bool:
        """Tell whether a folder is named after this data set.

        Parameters
        ----------
        name : str
            The folder's name. Case and punctuation do not matter.

        Returns
        -------
        bool
            Whether it is the entry's name, folder, or one of its `aliases` or `folder_names`.

        Examples
        --------
        >>> fl.catalog.entry("cifar10").is_folder_name("CIFAR_10")
        True
        """
        return plain(name) in map(plain, (self.name, self.folder, *self.aliases, *self.folder_names))


def plain(name: str) -> str:
    """Without case or punctuation, so that "CIFAR-10" is "cifar10"."""
    return re.sub(r"[\W_]", "", name.lower())


def download_from(name: str, bases: tuple[str, ...], checksum: str | None = None) -> Download:
    return Download(name, tuple(base + name for base in bases), checksum)
