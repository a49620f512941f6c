"""Tables in text files: CSV, TSV, JSON and JSON Lines."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from feedline.aliases import PathLike
from feedline.columns.objects import as_folder
from feedline.data.dataset import Dataset
from feedline.errors import one_of
from feedline.io.find import Paths
from feedline.io.ranges import RandomFile
from feedline.read.folders import parent_of
from feedline.read.headings import USUAL
from feedline.read.labels import Classes, label_names
from feedline.read.origin import by_reference
from feedline.read.roles import Missing, Roles, dataset_from
from feedline.read.shards import place_of, shard_classes, shard_files
from feedline.read.table_files import SUFFIXES, Parsing, read_table
from feedline.read.table_images import Pictures


@by_reference("path", "root", in_place=["path", "root"])
def table(
    path: Paths,
    *,
    image: str | None = None,
    root: PathLike | None = None,
    label: str | Sequence[str] | None = None,
    client: str | None = None,
    features: Sequence[str] | None = None,
    separator: str | None = None,
    classes: Classes | None = None,
    missing: Missing = "raise",
    split: str | None = None,
    text: Sequence[str] = (),
    header: Sequence[str] | Literal[True] | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read CSV, TSV, JSON or JSON Lines files, plain or compressed and of any size.

    They are parsed once into the cache. Numbers, text and lists of numbers become arrays, and anything
    nested, such as a chat's messages, comes back as Python objects.

    Parameters
    ----------
    path : path, address, or a list of them
        A file, a folder or a pattern such as ``train-*.jsonl.gz``.
    image : str, optional
        The column that names each row's picture file, with or without its extension. It becomes ``image``.
    root : path or address, optional
        The folder of those files. By default, the table's own.
    label : str or list of str, optional
        The column that becomes ``label``; by default, one of that name. Names are numbered, in the same
        way for all the splits that lie together. A list of numeric columns gives a float32 vector a row.
    client : str, optional
        The column that becomes ``client``, each row's owner; by default, one of that name.
    features : list of str, optional
        Numeric columns to gather into the float32 matrix ``x``, with NaN where a value is missing.
    separator : str, optional
        What parts several labels in one cell, which makes ``label`` multi-hot. By default it is found from
        the cells; "" takes each cell for one name.
    classes : list of str or dict, optional
        The class names in the order of their ids, or each name's id.
    missing : {"raise", "drop", "keep"}
        What to do with rows that lack their label or picture. "keep" gives the label -100, or NaN.
    split : str, optional
        Which of a folder's files to read, such as "train".
    text : list of str
        Columns of a CSV file that stay text although they look like numbers.
    header : list of str or True, optional
        The headings of a CSV file that has none, which are otherwise ``column_1`` and so on; or True, if its
        header looks like a row of data.
    delimiter : str, optional
        What parts the cells of a CSV file. By default, whichever of comma, semicolon, tab and bar fits.
    decimal : {".", ","}, optional
        The decimal mark of a CSV file, where its numbers leave that open, as 1,234 does.
    encoding : str
        The encoding of the text.
    truncated : bool
        Whether to accept picture files that end early.
    as_stored : bool
        Whether to ignore EXIF orientation and drop alpha.
    storage_options : dict, optional
        Credentials and other settings of the store behind addresses, as fsspec takes them.

    Returns
    -------
    Dataset
        The columns in their roles, and all the others under their headings.

    Examples
    --------
    >>> _ = open("iris.csv", "w").write("length,width,kind\\n5.1,3.5,setosa\\n7.0,3.2,versicolor\\n")
    >>> flowers = fl.read.table("iris.csv", features=["length", "width"], label="kind")
    >>> flowers.columns, flowers.classes
    (('x', 'label'), ['setosa', 'versicolor'])
    """
    roles = Roles(
        image, None if root is None else as_folder(root), label, client, features, separator, classes, missing
    )
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one character, such as ';', not {delimiter!r}")
    if isinstance(header, str) or not (header is None or header):
        raise TypeError(f"header takes the names of the columns, as a list, or True; not {header!r}")
    named = [name for name in (image, roles.one_label, client or "client") if name]
    parsing = Parsing(
        encoding,
        delimiter,
        one_of("decimal", decimal, (None, ".", ",")),
        header if header is None or header is True else tuple(header),
        text=(
            *named,
            *(USUAL["image"] if root and not image else ["image"]),
            *([text] if isinstance(text, str) else text),
        ),
        expected=tuple(name for name in (image, roles.one_label if label else None, client) if name),
    )
    files = shard_files(path, SUFFIXES, split)
    first = place_of(files[0])
    pictures = Pictures(parent_of(first) or first, truncated, as_stored)
    shared = classes_of_all_splits(files, parsing, [roles.one_label or "label"])
    return dataset_from(read_table(files, parsing), roles, pictures, shared)


def classes_of_all_splits(
    files: Sequence[RandomFile], parsing: Parsing, headings: Sequence[str]
) -> Callable[[list[str]], list[str]]:
    """What adds, to the class names of `files`, those under one of `headings` in the splits beside them."""

    def names_in(others: list[RandomFile]) -> list[str]:
        other = read_table(others, parsing)
        heading = other.heading(None, *headings)
        return [] if heading is None else label_names(other.columns[heading])

    return functools.partial(shard_classes, files, names_in=names_in)
