"""A table that names images, their classes and perhaps their owners, as Kaggle's and Google Landmarks' do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.objects import as_folder
from feedline.columns.ragged import StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of
from feedline.io.ranges import LocalFile
from feedline.read.arrow import arrow_column, arrow_values
from feedline.read.common import existing_file
from feedline.read.headings import USUAL, plain_heading, usual_heading
from feedline.read.labels import Classes
from feedline.read.locate import locate_images
from feedline.read.origin import by_reference
from feedline.read.roles import Missing, Roles, Table, dataset_from
from feedline.read.shards import shard_files
from feedline.read.table import classes_of_all_splits
from feedline.read.table_files import SUFFIXES, Parsing, first_rows, read_table
from feedline.read.table_images import Pictures

_NAMES_TRIED = 8


@by_reference("table", "images", in_place=["table", "images"])
def image_table(
    table: PathLike,
    images: PathLike | None = None,
    *,
    classes: Classes | None = None,
    columns: Mapping[str, str] | None = None,
    separator: str | None = None,
    missing: Missing = "raise",
    truncated: bool = False,
    as_stored: bool = False,
    encoding: str = "utf-8-sig",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read a table of images, finding its columns by their usual headings.

    It is `read.table` with the roles guessed, and with every file looked for at once.

    In order of preference, the image is `image_id`, `image`, `file_name`, `file`, `image_path`, `file_path`,
    `path`, `image_name` or `id`; the label `class`, `label`, `class_id`, `landmark_id`, `target`, `category`,
    `labels` or `tags`; and the client `user_id`, `client_id`, `client` or `user`. Files outside `images` are
    not read.

    Parameters
    ----------
    table : path or address
        A CSV, TSV, JSON or JSON Lines file.
    images : path or address, optional
        The folder that holds each image as ``<id>``, ``<id>.jpg`` or ``a/b/c/<id>.jpg``. Without it, only
        the table is read.
    classes : list of str or dict, optional
        The class names in the order of their ids, or each name's id.
    columns : dict, optional
        Unusual headings, under the keys "image", "label" and "client".
    separator : str, optional
        What parts several labels in one cell. By default it is found from the cells; "" parts nothing.
    missing : {"raise", "drop", "keep"}
        What to do with rows that lack their image or label. "keep" gives the label -100, or NaN.
    truncated : bool
        Whether to accept files that end early.
    as_stored : bool
        Whether to ignore EXIF orientation and drop alpha.
    encoding : str
        The encoding of the text.
    storage_options : dict, optional
        Credentials and other settings of the store behind addresses, as fsspec takes them.

    Returns
    -------
    Dataset
        ``image``, ``label``, ``client``, ``image_id``, and a CSV file's other columns as text.

    Examples
    --------
    >>> _ = open("train.csv", "w").write("image_id,class\\n00a1,dog\\n00a2,cat\\n")
    >>> pets = fl.read.image_table("train.csv")
    >>> pets.columns, pets.classes
    (('label', 'image_id'), ['cat', 'dog'])
    """
    given = {one_of("columns", role, USUAL): name for role, name in (columns or {}).items()}
    files = shard_files(existing_file(table, "a table") if isinstance(table, Path) else table, SUFFIXES, None)
    parsing = _parsing(encoding, given.get("image"))
    read = read_table(files, parsing)
    image, label, client = (read.heading(given.get(role), *USUAL[role]) for role in USUAL)
    if image is None:
        raise DataError(
            f"{read.name} has no header line with one of the headings {list(USUAL['image'])}. Add one, or "
            f"choose among {list(read.columns)[:20]} with columns={{'image': ..., 'label': ...}}."
        )
    others = {name: column for name, column in read.columns.items() if name != image or images is not None}
    roles = Roles(None, None, label, client, None, separator, classes, missing)
    if images is not None:
        roles = replace(roles, image=image, root=as_folder(images))
    dataset = dataset_from(
        replace(read, columns=others),
        roles,
        Pictures(Path(), truncated, as_stored, is_strict=True),
        classes_of_all_splits(files, parsing, [given["label"]] if "label" in given else USUAL["label"]),
        extra={"image_id": _ids(read, image)},
    )
    if label and plain_heading(label).endswith(("class", "id")):
        _refuse_real_classes(read, dataset)
    usual = [name for name in ("image", "label", "client", "image_id") if name in dataset.columns]
    return dataset.select(*dict.fromkeys([*usual, *dataset.columns]))


def image_root(table: Path, candidates: Sequence[Path]) -> Path | None:
    """The first of `candidates` that holds files which the table names, if it names any."""
    columns = _first_rows(table)
    if (heading := usual_heading(str(table), columns, USUAL["image"])) is None:
        return None
    cells = columns[heading]
    names = [str(cells[row]).strip() for row in range(0, len(cells), len(cells) // _NAMES_TRIED + 1)]
    return next(
        (each for each in candidates if each.is_dir() and any(locate_images(table, each, names))), None
    )


def usual_roles(table: Path) -> dict[str, str]:
    """The headings that `image_table` would take for "image", "label" and "client", where there are such."""
    columns = _first_rows(table)
    return {
        role: heading
        for role, usual in USUAL.items()
        if (heading := usual_heading(str(table), columns, usual))
    }


def _first_rows(table: Path) -> dict[str, Any]:
    return first_rows(LocalFile(table), _parsing("utf-8-sig", None))


def _parsing(encoding: str, image: str | None) -> Parsing:
    return Parsing(encoding, text=None, expected=USUAL["image"] if image is None else (image,))


def _ids(table: Table, heading: str) -> Any:
    import pyarrow.compute as pc

    column = table.columns[heading]
    if type(column) is not StringColumn:
        return column
    ids = pc.utf8_trim_whitespace(arrow_values(column))
    if (row := pc.index(ids, "").as_py()) >= 0:
        raise DataError(f"{table.describe(row)}: {heading!r} is empty. Fill it, or remove the row.")
    return arrow_column(ids)


def _refuse_real_classes(table: Table, dataset: Dataset) -> None:
    labels = dataset.source("label").column
    if labels.dtype.kind == "f" and not labels.shape:
        values = labels.whole()
        row = int(np.argmax(values % 1 > 0))
        raise DataError(
            f"{table.describe(row)}: the class {values[row]} is not a whole number. For real values, head the "
            "column 'label'."
        )
