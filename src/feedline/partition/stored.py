"""The file of a saved partition, with no pickles: JSON, or an uncompressed `.npz` with a JSON header."""

import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.storage import atomic_write, local_path
from feedline.order.steps import offsets_of
from feedline.partition.categories import has_one_value
from feedline.partition.fingerprint import digest
from feedline.partition.ids import Ids, checked_ids
from feedline.partition.recipe import Recipe

FORMAT = "feedline-clients"
VERSION = 1
_REPAIR_COUNTS = ("min_size", "clients_topped_up", "rows_moved")


class Parts(NamedTuple):
    """What Clients are made of."""

    dataset: Dataset
    rows: Array
    offsets: Array
    recipe: Recipe
    ids: Ids
    true_labels: dict[str, Source]


def narrowed(numbers: Array) -> Array:
    """Row numbers in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))))


def write(path: PathLike, parts: Parts) -> None:
    dataset, rows, offsets, recipe, ids, true_labels = parts
    clean = relabelled(dataset, true_labels)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "recipe": asdict(recipe),
        "ids": None if ids.counted else ids,
        "length": len(dataset),
        "columns": {name: _digest(clean, name, recipe) for name in dataset.columns},
        "noisy": {name: _digest(dataset, name, recipe) for name in true_labels},
    }
    arrays: dict[str, Any] = {f"noisy{place}": dataset.column(name) for place, name in enumerate(true_labels)}
    with atomic_write(path) as partial, partial.open("wb") as file:
        if os.fspath(path).lower().endswith(".json"):
            lists = {
                "indices": [own.tolist() for own in np.split(rows, offsets[1:-1])],
                "noisy_labels": {
                    name: (values.dtype.str, values.tolist()) for name, values in arrays.items()
                },
            }
            file.write(json.dumps(header | {"ids": ids} | lists).encode())
        else:
            arrays.update(rows=narrowed(rows), offsets=narrowed(offsets))
            np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read(path: PathLike, dataset: Dataset) -> Parts:
    file = local_path(path).open("rb")
    try:
        with file:
            header, arrays = _unpack(path, file) if file.peek(2).startswith(b"PK") else _parse(path, file)
        recipe = _checked_recipe(header["recipe"])
        rows, offsets = (arrays[name].astype(np.int64, casting="same_kind") for name in ("rows", "offsets"))
        ids = Ids.up_to(len(offsets) - 1) if header["ids"] is None else checked_ids(header["ids"])
        length, digests, noisy = int(header["length"]), dict(header["columns"]), dict(header["noisy"])
        labels = {name: arrays[f"noisy{place}"] for place, name in enumerate(noisy)}
        for name, values in labels.items():
            if name not in digests or _digest(Dataset({name: values}), name, recipe) != noisy[name]:
                raise ValueError(f"its noisy {name!r} does not match its fingerprint")
        _check_consistent(rows, offsets, len(ids), length)
    except DataError:
        raise
    except Exception as error:  # The zip, NumPy and JSON parsers raise a dozen kinds between them.
        raise DataError(f"{path} is damaged, or was not written by Clients.save: {error}") from error
    other = f"{path} was saved for another data set"
    if length != len(dataset):
        raise DataError(f"{other}: that had {length:,} rows, and this has {len(dataset):,}")
    for name, saved in digests.items():
        if name not in dataset.columns:
            raise DataError(f"{other}: that had a column {name!r}, and this has {list(dataset.columns)}")
        forms = _earlier_forms(dataset, name, renumbered=name not in noisy)
        if all(_digest(form, name, recipe) not in (saved, noisy.get(name)) for form in forms):
            raise DataError(
                f"{other}: column {name!r} has other values, or another order. For a view of the same rows, "
                "such as a resized one, use Clients.load(path, original).over(view)."
            )
    true_labels = {name: dataset.source(name) for name in labels}
    for name, values in labels.items():
        dataset = dataset.with_column(name, values)
    return Parts(dataset, rows, offsets, recipe, ids, true_labels)


def relabelled(dataset: Dataset, sources: dict[str, Source]) -> Dataset:
    for name, source in sources.items():
        dataset = dataset.with_source(name, source)
    return dataset


def _digest(dataset: Dataset, name: str, recipe: Recipe) -> str:
    return digest(dataset, name, ("label", "client", recipe.by, recipe.owner))


def _earlier_forms(dataset: Dataset, name: str, renumbered: bool) -> Iterator[Dataset]:
    """The data set, and then with a column of whole numbers as the readers of release 0.1.0 may have given it."""
    yield dataset
    column = dataset.source(name).column
    if has_one_value(column) and column.dtype.kind in "iu":
        values = dataset.column(name)
        yield Dataset({name: values.astype(np.float64)})
        if renumbered and column.classes and 0 <= values.min() <= values.max() < len(column.classes):
            # Each split numbered the names that it had.
            ranks = np.argsort(np.argsort(column.classes))
            yield Dataset({name: np.unique(ranks[values], return_inverse=True)[1]})


def _parse(path: PathLike, file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    header = _checked_header(path, json.load(file))
    arrays = {name: np.array(values, dtype) for name, (dtype, values) in header["noisy_labels"].items()}
    rows = [row for own in header["indices"] for row in own]
    arrays["rows"] = np.array(rows, None if rows else np.int64)
    arrays["offsets"] = offsets_of([len(own) for own in header["indices"]])
    return header, arrays


def _checked_header(path: PathLike, header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] != VERSION:
        raise DataError(
            f"{path} is of version {header['version']}, but this Feedline reads {VERSION}: upgrade it"
        )
    return header


def _unpack(path: PathLike, file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
            raise ValueError("it claims more bytes than it has")

        def member(name: str) -> Array:
            with archive.open(name) as content:
                return np.lib.format.read_array(content, allow_pickle=False)

        header = _checked_header(path, json.loads(member("header.npy").tobytes()))
        return header, {name.removesuffix(".npy"): member(name) for name in archive.namelist()}


def _checked_recipe(fields: dict[str, Any]) -> Recipe:
    recipe = Recipe(**fields)
    names = [recipe.scheme, *recipe.steps, *(name for name in (recipe.by, recipe.owner) if name is not None)]
    counts = [] if recipe.repair is None else [recipe.repair[name] for name in _REPAIR_COUNTS]
    if not all(isinstance(name, str) for name in names) or not all(isinstance(n, int) for n in counts):
        raise ValueError(f"its recipe is {fields!r:.200}")
    return recipe


def _check_consistent(rows: Array, offsets: Array, clients: int, length: int) -> None:
    fits = clients > 0 and offsets.shape == (clients + 1,) and rows.shape == (offsets[-1],)
    if not fits or offsets[0] != 0 or (np.diff(offsets) < 0).any():
        raise ValueError("its offsets do not fit its rows")
    ordered = np.sort(rows)
    if len(rows) and (ordered[0] < 0 or ordered[-1] >= length or (ordered[1:] == ordered[:-1]).any()):
        raise ValueError("its rows are out of range, or repeated")
