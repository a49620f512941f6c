"""`feedline check`: every row is read, and images are compared by a digest of their stored bytes."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.cli import output
from feedline.cli.exit_codes import FINDINGS
from feedline.cli.scanning import in_parts
from feedline.cli.sources import DataArgument
from feedline.codecs.geometry import whole_windows
from feedline.columns.column import Column
from feedline.columns.encoded import EncodedImages
from feedline.columns.ragged import ImageListColumn
from feedline.data.dataset import Dataset
from feedline.data.display import shown_values
from feedline.errors import DataError
from feedline.partition.categories import has_one_value
from feedline.printing import counted
from feedline.read.audit import target_problems

_GROUPS_LISTED, _MEMBERS_LISTED = 20, 6
_DIGEST_BYTES = 16

Problems = dict[int, str]
"""Why rows cannot be read, by row."""


@dataclass
class _Duplicates:
    """Group g is the rows `offsets[g]:offsets[g + 1]` of `rows`, which lie in the splits of `splits`."""

    datasets: dict[str, Dataset]
    splits: Array
    rows: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def across(self) -> Array:
        """Which groups span splits."""
        return self.splits[self.offsets[:-1]] != self.splits[self.offsets[1:] - 1]

    def members(self, group: int) -> Iterator[dict[str, Any]]:
        names = list(self.datasets)
        for place in range(*self.offsets[group : group + 2]):
            split, row = names[self.splits[place]], int(self.rows[place])
            dataset = self.datasets[split]
            images, label = dataset.source("image"), None
            if "label" in dataset.columns and has_one_value(dataset.source("label").column):
                [label] = shown_values(dataset.source("label"), np.array([row]))
            file = images.column.describe(int(images.locate(np.array([row]))[0]))
            yield {"split": split, "row": row, "file": file, "label": label}


def check(source: DataArgument, splits: list[str], allow_duplicates: bool, as_json: bool) -> int:
    unreadable: list[dict[str, Any]] = []

    misfits: list[dict[str, Any]] = []

    def found(split: str, row: int | None, error: str, is_misfit: bool = False) -> None:
        (misfits if is_misfit else unreadable).append({"split": split, "row": row, "error": error})
        if not as_json:
            output.say(f"{'Bad target' if is_misfit else 'Unreadable'} ({split}): {error}")

    names = source.chosen_or_all(splits)
    datasets, digests, failures = {}, {}, []
    for split in names:
        try:
            datasets[split] = source.open(split)
        except (DataError, FileNotFoundError) as error:
            failures.append((split, error))
    if not datasets:
        raise failures[0][1]
    for split, failure in failures:
        found(split, None, "; ".join(str(failure).split("\n")))
    for split, dataset in datasets.items():
        digests[split] = _scan(split, dataset, found)
    duplicates = _duplicates(datasets, digests)
    if as_json:
        groups = [
            {"across_splits": across, "members": list(duplicates.members(group))}
            for group, across in enumerate(duplicates.across.tolist())
        ]
        rows = {split: len(dataset) for split, dataset in datasets.items()}
        output.say_json(
            {
                "data": str(source),
                "rows": rows,
                "unreadable": unreadable,
                "bad_targets": misfits,
                "duplicates": groups,
            }
        )
    else:
        _show(duplicates, len(unreadable), len(misfits))
    return FINDINGS if unreadable or misfits or (len(duplicates) and not allow_duplicates) else 0


def _scan(split: str, dataset: Dataset, found: Callable[[str, int, str, bool], None]) -> Array:
    """The digest of each row's image, as two numbers: zeros where it has none."""

    def work(rows: Array) -> tuple[Array, Problems, list[tuple[int, str]]]:
        digests, problems = np.zeros((len(rows), 2), np.uint64), Problems()
        for name in dataset.columns:
            column, located = dataset.source(name).column, dataset.source(name).locate(rows)
            failed = _read(column, located, digests if name == "image" else None)
            problems = {int(rows[place]): cause for place, cause in failed.items()} | problems
        readable = rows[~np.isin(rows, list(problems))]
        return digests, problems, target_problems(dataset, readable) if len(readable) else []

    widest = dataset.source("image" if "image" in dataset.columns else dataset.columns[0]).column
    parts = [np.empty((0, 2), np.uint64)]
    for digests, problems, misfits in in_parts(f"Checking {split}", widest, np.arange(len(dataset)), work):
        parts.append(digests)
        for row in sorted(problems):
            found(split, row, problems[row], False)
        for row, message in misfits:
            found(split, row, message, True)
    return np.concatenate(parts)


def _read(column: Column, rows: Array, digests: Array | None) -> Problems:
    """By place among `rows`. Fills in `digests`, if given, for the rows that can be read."""
    try:
        if isinstance(column, EncodedImages):
            opened = column.open_images(rows)
            for _ in opened.pixels(whole_windows(opened.sizes)):
                pass
            problems = {place: str(error) for place, error in opened.errors.items()}
            contents: Iterable[Any] = map(opened.decoder.files.__getitem__, range(len(rows)))
        elif column.kind in ("boxes", "keypoints"):
            contents, problems = column.unpadded(rows)[0], {}
        elif column.kind not in ("values", "image") or isinstance(column, ImageListColumn):
            # Their rows differ in size.
            contents, problems = [column.item(row).tobytes() for row in rows.tolist()], {}
        else:
            contents = column.take(rows)
            problems = _not_finite(column, rows, contents) if digests is not None else {}
    except DataError as error:
        if len(rows) == 1:
            return {0: str(error)}
        middle = len(rows) // 2
        first = _read(column, rows[:middle], None if digests is None else digests[:middle])
        second = _read(column, rows[middle:], None if digests is None else digests[middle:])
        return first | {middle + place: cause for place, cause in second.items()}
    if digests is not None:
        joined = b"".join([hashlib.sha256(content).digest()[:_DIGEST_BYTES] for content in contents])
        digests[:] = np.frombuffer(joined, np.uint64).reshape(-1, 2)
        digests[list(problems)] = 0
    return problems


def _not_finite(column: Column, rows: Array, images: Array) -> Problems:
    if images.dtype.kind != "f":
        return {}
    places = np.flatnonzero(~np.isfinite(images).reshape(len(images), -1).all(axis=1)).tolist()
    return {place: f"{column.describe(int(rows[place]))} has NaN or infinite pixels" for place in places}


def _duplicates(datasets: dict[str, Dataset], digests: dict[str, Array]) -> _Duplicates:
    """Groups that span splits come first, and then those of the earliest rows."""
    table = np.concatenate(list(digests.values()))
    starts = np.cumsum([0, *map(len, digests.values())])
    order = np.flatnonzero(table.any(axis=1))
    order = order[np.lexsort(table[order].T)]
    repeats = (table[order[1:]] == table[order[:-1]]).all(axis=1)
    follows, leads = np.append(False, repeats)[: len(order)], np.append(repeats, False)[: len(order)]
    members, is_first = order[follows | leads], ~follows[follows | leads]
    splits, groups = starts.searchsorted(members, "right") - 1, is_first.cumsum() - 1
    within = splits[is_first] == splits[np.roll(is_first, -1)]
    ranked = np.lexsort((members[is_first][groups], within[groups]))
    offsets = np.append(np.flatnonzero(is_first[ranked]), len(members))
    return _Duplicates(datasets, splits[ranked], (members - starts[splits])[ranked], offsets)


def _show(duplicates: _Duplicates, unreadable: int, misfits: int) -> None:
    across, sizes = duplicates.across, np.diff(duplicates.offsets)
    for group in range(min(len(duplicates), _GROUPS_LISTED)):
        members = list(itertools.islice(duplicates.members(group), _MEMBERS_LISTED))
        mixed = ", with different labels" if len({member["label"] for member in members}) > 1 else ""
        output.say(f"Identical {'across splits' if across[group] else 'within a split'}{mixed}:")
        for member in members:
            label = "" if member["label"] is None else f" ({member['label']})"
            output.say(f"  {member['split']}: {member['file']}{label}")
        if sizes[group] > len(members):
            output.say(f"  and {sizes[group] - len(members):,} more")
    if len(duplicates) > _GROUPS_LISTED:
        output.say(f"... and {len(duplicates) - _GROUPS_LISTED:,} more groups, which --json lists")
    datasets = duplicates.datasets
    checked = ", ".join(f"{counted(len(dataset), 'row')} of {split}" for split, dataset in datasets.items())
    if not any("image" in dataset.columns for dataset in datasets.values()):
        copies = "no images to compare"
    elif len(duplicates):
        copies = f"{counted(len(duplicates), 'group')} of identical images, {across.sum():,} across splits"
    else:
        copies = "no duplicates"
    targets = f" {counted(misfits, 'bad target')};" if misfits else ""
    output.say(f"Checked {checked}: {unreadable:,} unreadable;{targets} {copies}.")
