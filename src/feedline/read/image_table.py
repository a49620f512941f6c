"""A CSV table that names images, their classes and perhaps their owners, as Google Landmarks' does."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Literal, TextIO

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.objects import as_folder, files_in
from feedline.columns.ragged import StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of, suggestion
from feedline.read.common import dataset_of, existing_file
from feedline.read.image_folder import _class_ids, _names_by_id
from feedline.read.locate import locate_images, require_all
from feedline.read.origin import by_reference

# Where a table has several of a kind, the first here is taken.
_HEADINGS = {
    "image": (
        "image_id",
        "image",
        "file_name",
        "file",
        "image_path",
        "file_path",
        "path",
        "image_name",
        "id",
    ),
    "label": ("class", "label", "class_id", "landmark_id", "target", "category"),
    "client": ("user_id", "client_id", "client", "user"),
}
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_LONGEST_HEADER = 1 << 16
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")
_THOUSANDS = re.compile(r"[0-9]{1,3}\.000")
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


@by_reference("table", "images", in_place=["images"])
def image_table(
    table: PathLike,
    images: PathLike | None = None,
    *,
    classes: Sequence[str] | Mapping[str, int] | None = None,
    columns: Mapping[str, str] | None = None,
    missing: Literal["raise", "drop"] = "raise",
    truncated: bool = False,
    as_stored: bool = False,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """`image` from the folder `images`, `label`, `client`, `image_id`, and the table's other columns as text.

    Headings are recognised in any letter case; `columns={"image": ..., "label": ..., "client": ...}` names
    unusual ones. Ids stay strings. `classes`, `truncated` and `as_stored` are as in `image_folder`.
    """
    source = existing_file(table, "a CSV table")
    one_of("missing", missing, ("raise", "drop"))
    headings = _HEADINGS | {
        one_of("columns", role, _HEADINGS): (name,) for role, name in (columns or {}).items()
    }
    try:
        with source.open(encoding=encoding, newline="") as file:
            cells, lines, label_heading = _read_cells(source, file, headings, required=list(columns or ()))
    except UnicodeError as error:
        raise DataError(
            f"{source} is not {encoding} text ({error}): save it as CSV in UTF-8, or name its encoding="
        ) from None
    opened: dict[str, Column] = {}
    kept = np.arange(len(lines))
    if images is not None:
        folder = as_folder(images)
        paths = locate_images(source, folder, cells["image"])
        if missing == "raise" or not any(paths):
            require_all(source, folder, cells["image"], paths, "missing='drop' leaves such rows out.")
        kept = np.flatnonzero([path is not None for path in paths])
        opened["image"] = EncodedImages(files_in(folder, list(filter(None, paths))), truncated, as_stored)
    # Classes and clients are numbered before rows are dropped, so that a missing file shifts neither.
    if "label" in cells:
        labels = _labels(
            source, cells.pop("label"), lines, _plain(label_heading).endswith(("class", "id")), classes
        )
        opened["label"] = DenseColumn(labels.take(kept), labels.classes)
    if "client" in cells:
        owners = cells.pop("client")
        places = {owner: place for place, owner in enumerate(sorted(set(owners)))}
        opened["client"] = CategoryColumn(np.array([places[owner] for owner in owners])[kept], list(places))
    for name, values in {"image_id": cells.pop("image"), **cells}.items():
        opened[name] = StringColumn.of([values[row] for row in kept.tolist()])
    return dataset_of(table, opened)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


def _find_header(
    source: Path, file: TextIO, headings: Mapping[str, Sequence[str]]
) -> tuple[int, str, list[str], dict[str, int]]:
    """The header's line number, separator and cells, and the place of each role among them."""
    for number in range(1, _MOST_TITLE_LINES + 1):
        line = file.readline(_LONGEST_HEADER)
        if "\0" in line:
            raise UnicodeError("it holds NUL characters")
        separator = max(_SEPARATORS, key=line.count)
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
        plain = [_plain(cell) for cell in cells]
        roles = {}
        for role, names in headings.items():
            if name := next(filter(plain.__contains__, map(_plain, names)), None):
                roles[role] = plain.index(name)
        # A title such as "Image" is not the header, which names two things or more.
        if "image" in roles and sum(map(bool, cells)) > 1:
            if repeated := [
                cell for cell, name in zip(cells, plain, strict=True) if name and plain.count(name) > 1
            ]:
                raise DataError(f"{source}, line {number}: the heading {repeated[0]!r} appears twice")
            return number, separator, cells, roles
    raise DataError(
        f"{source} has no header line with one of the headings {list(headings['image'])} beside others, "
        "separated by commas, semicolons or tabs. Add one, or name yours with columns={'image': ...}."
    )


def _read_cells(
    source: Path, file: TextIO, headings: Mapping[str, Sequence[str]], required: list[str]
) -> tuple[dict[str, list[str]], list[int], str]:
    """The cells of each column by its role or else its heading, each row's line, the label's heading."""
    above, separator, header, roles = _find_header(source, file, headings)
    for role in required:
        if role not in roles:
            name = headings[role][0]
            raise DataError(f"{source} has no column {name!r}, but {header}.{suggestion(name, header)}")
    places = dict(roles)
    for place, heading in enumerate(header):
        if heading and place not in roles.values():
            places[f"{heading}_" if heading in (*_HEADINGS, "image_id") else heading] = place
    lines: list[int] = []
    cells: dict[str, list[str]] = {name: [] for name in places}
    width = max(places.values()) + 1
    for line, row in _rows(source, file, separator, above):
        if any(row[width:]):
            raise DataError(f"{source}, line {line}: {len(row)} cells under {width} headings: {row}")
        row += [""] * (width - len(row))
        for name, place in places.items():
            if not row[place] and name in roles:
                raise DataError(
                    f"{source}, line {line}: {header[place]!r} is empty. Fill it, or remove the row."
                )
            cells[name].append(row[place])
        if row[roles["image"]] == header[roles["image"]]:
            raise DataError(f"{source}, line {line}: the header appears again. Remove it.")
        lines.append(line)
    if not lines:
        raise DataError(f"{source} has no rows under its header")
    return cells, lines, header[roles["label"]] if "label" in roles else ""


def _rows(source: Path, file: TextIO, separator: str, above: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield above + reader.line_num, cells
    except csv.Error as error:
        raise DataError(f"{source}, line {above + reader.line_num}: {error}. Is a quote left open?") from None


def _is_class_id(number: str) -> bool:
    """Spreadsheets write 5 as 5.0 or 5E+00, but 5.000 may be five thousand."""
    return float(number).is_integer() and abs(float(number)) <= 1e18 and not _THOUSANDS.fullmatch(number)


def _labels(
    source: Path,
    cells: list[str],
    lines: list[int],
    are_ids: bool,
    classes: Sequence[str] | Mapping[str, int] | None,
) -> DenseColumn:
    """Numbers as they are written. Names are numbered in sorted order, unless `classes` does it."""

    def refuse(value: str, fault: str) -> DataError:
        return DataError(f"{source}, line {lines[cells.index(value)]}: the class {value!r} {fault}")

    distinct = list(dict.fromkeys(cells))
    if classes is None:
        words = [value for value in distinct if not _REAL.fullmatch(value)]
        if not words:
            if not are_ids and not all(map(_WHOLE.fullmatch, distinct)):
                return DenseColumn(np.array(list(map(float, cells))))
            for value in itertools.filterfalse(_is_class_id, distinct):
                raise refuse(value, "is not a whole number. For real values, head the column 'label'.")
            return DenseColumn(np.array([int(Decimal(value)) for value in cells], np.int64))
        if len(words) < len(distinct) or not any(character.isalpha() for character in "".join(words)):
            raise refuse(
                words[0],
                "is not a plain number such as 1234 or 0.5. Correct it, or list the names with classes=.",
            )
    ids = _class_ids(sorted(distinct) if classes is None else classes)
    for value in itertools.filterfalse(ids.__contains__, distinct):
        raise refuse(value, f"is not one of the {len(ids):,} classes given.{suggestion(value, ids)}")
    return DenseColumn(np.array([ids[value] for value in cells], np.int64), _names_by_id(ids))
