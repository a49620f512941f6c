"""Data sets end to end."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn, MultiHotColumn
from feedline.columns.column import Column, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.joined import JoinedColumn
from feedline.columns.ragged import RaggedColumn
from feedline.data.dataset import Dataset
from feedline.order.steps import offsets_of


def concat(parts: Sequence[Dataset] | Mapping[str, Dataset], column: str | None = "source") -> Dataset:
    """Join data sets end to end, without copying their images or documents.

    Class names are merged: the first part keeps its ids, and names that only later parts have come after.

    Parameters
    ----------
    parts : list or dict of Dataset
        Data sets with the same columns, stored in any way.
    column : str or None, default "source"
        A new column that says where each row came from: its part's key, or its place in the list. It
        replaces the one from an earlier `concat`. None adds no column.

    Returns
    -------
    Dataset
        The rows of every part, in order.

    Examples
    --------
    >>> both = fl.concat({"web": fl.from_arrays(x=[1, 2]), "code": fl.from_arrays(x=[3])})
    >>> both.column("x").tolist(), both.column("source").tolist()
    ([1, 2, 3], ['web', 'web', 'code'])
    """
    if isinstance(parts, Dataset):
        raise TypeError("concat takes a list or a dict of data sets, as in concat([first, second])")
    named: dict[Any, Dataset] = dict(parts) if isinstance(parts, Mapping) else dict(enumerate(parts))
    if not named:
        raise ValueError("concat needs at least one data set")
    for key, part in named.items():
        if not isinstance(part, Dataset):
            raise TypeError(f"part {key!r} is a {type(part).__name__}, not a Dataset: see fl.from_source")
    filled = {key: part for key, part in named.items() if len(part)} or named
    sources = {
        name: _joined(name, {key: part.source(name) for key, part in filled.items()})
        for name in _shared_columns(named, column)
    }
    if column is not None:
        keys = list(named) if all(type(key) is int for key in named) else list(map(str, named))
        origins = _Origins.of_runs(keys, [len(part) for part in named.values()])
        sources[column] = Source(origins, None)
    return Dataset.of_sources(sources)


class _Origins(CategoryColumn):
    """Its own type, so that a later concatenation can tell it from a column of the user's."""


def _shared_columns(parts: Mapping[object, Dataset], added: str | None) -> list[str]:
    names = {key: [name for name in part.columns if name != added] for key, part in parts.items()}
    first = next(iter(parts))
    for key, part in parts.items():
        if added in part.columns and not isinstance(part.source(added).column, _Origins):
            raise ValueError(
                f"part {key!r} already has a column {added!r}: name the new one otherwise, with column="
            )
        if set(names[key]) != set(names[first]):
            raise ValueError(
                f"part {first!r} has the columns {names[first]}, but part {key!r} has {names[key]}: "
                "make them agree with select, rename or with_column"
            )
    return names[first]


def _joined(name: str, parts: Mapping[object, Source]) -> Source:
    if all(isinstance(part.column, CategoryColumn) for part in parts.values()):
        return Source(_joined_categories(list(parts.values())), None)
    first = next(iter(parts.values())).column
    views = [rows for column, rows in parts.values() if column is first and rows is not None]
    if len(views) == len(parts):  # Such as some clients, whose rows can then be read together.
        return Source(first, np.concatenate(views))
    _check_alike(name, parts)
    classes = _merged_classes(name, parts)
    joined = JoinedColumn([_renumbered(name, part, classes) for part in parts.values()])
    joined.classes = classes
    return Source(joined, None)


def _joined_categories(parts: Sequence[Source]) -> Column:
    places: dict[str | int, int] = {}
    codes = []
    for column, rows in parts:
        assert isinstance(column, CategoryColumn)
        # Ids that are numbers in one part and text in another would not sort.
        as_text = any(part.column.dtype != column.dtype for part in parts)
        names = [str(name) if as_text else name for name in column.names.tolist()]
        new_codes = np.array([places.setdefault(name, len(places)) for name in names], np.int32)
        codes.append(new_codes[column.codes if rows is None else column.codes[rows]])
    return CategoryColumn(np.concatenate(codes), list(places))  # type: ignore[arg-type]


def _check_alike(name: str, parts: Mapping[object, Source]) -> None:
    (first_key, (first, _)), *others = parts.items()
    for key, (column, _) in others:
        if fault := _difference(first, column):
            raise ValueError(
                f"column {name!r} {fault[0]} in part {first_key!r}, but {fault[1]} in part {key!r}: "
                "convert one of them, with map or with_column"
            )


def _difference(first: Column, second: Column) -> list[str] | None:
    """What keeps two columns from being one, said of each."""
    pair = (first, second)
    if first.kind != second.kind:
        return [f"is of kind {column.kind!r}" for column in pair]
    flips = [column.flip.tolist() for column in pair if column.flip is not None]
    if flips[1:] and flips[0] != flips[1]:
        return [f"mirrors its points as {flip}" for flip in flips]
    if first.is_unread or second.is_unread:
        return None
    if first.kind in ("image", "paired"):
        # Bytes and floats have other scales. Grey can be shown in any number of channels.
        channels = [(*column.shape, 1)[2] for column in pair]
        if first.dtype != second.dtype and not first.dtype.kind == second.dtype.kind == "f":
            return [f"has {column.dtype} pixels" for column in pair]
        return [f"has {count} channels" for count in channels] if len({1, *channels}) > 2 else None
    if (first.dtype.kind in "biuf") != (second.dtype.kind in "biuf"):
        return [f"holds {'numbers' if column.dtype.kind in 'biuf' else 'text or objects'}" for column in pair]
    if first.kind != "mask" and (bool(first.shape), first.shape[1:]) != (
        bool(second.shape),
        second.shape[1:],
    ):
        return [f"has rows of shape {column.shape}" for column in pair]
    return None


def _merged_classes(name: str, parts: Mapping[object, Source]) -> list[str] | None:
    known = [part.column.classes for part in parts.values() if part.column.classes is not None]
    if all(classes == known[0] for classes in known):
        return known[0] if known else None
    for key, (column, _) in parts.items():
        if column.classes is None:
            raise ValueError(
                f"the parts number the classes of {name!r} differently, and part {key!r} does not name its "
                "own: name them with with_column(..., classes=)"
            )
    seen = set(known[0])
    return known[0] + list(dict.fromkeys(each for classes in known for each in classes if each not in seen))


def _renumbered(name: str, part: Source, classes: list[str] | None) -> Source:
    """With its class ids as `classes` numbers them."""
    column, own = part.column, part.column.classes
    if classes is None or own is None or own == classes:
        return part
    one_a_class = not column.ragged and column.shape == (len(own),)
    if not one_a_class and own == classes[: len(own)]:
        return part
    if column.kind != "values" or column.calls_python or len(column.shape) > 1:
        raise ValueError(f"the parts name the classes of {name!r} differently, and it cannot be renumbered")
    places = {each: place for place, each in reversed(list(enumerate(classes)))}
    new_ids = np.array([places[each] for each in own], np.int64)
    if isinstance(column, MultiHotColumn):
        ids = RaggedColumn(new_ids[column.ids.values], column.ids.offsets)
        return Source(MultiHotColumn(ids, classes), part.rows)
    if column.ragged:
        values, lengths = column.unpadded(np.arange(len(column)))
        return Source(
            RaggedColumn(_looked_up(values, new_ids), offsets_of(lengths), column.padding), part.rows
        )
    values = column.whole()
    if one_a_class and (values.dtype.kind != "i" or np.isin(values, (0, 1)).all()):
        widened = np.zeros((len(values), len(classes)), values.dtype)
        widened[:, new_ids] = values
        return Source(DenseColumn(widened), part.rows)
    return Source(DenseColumn(_looked_up(values, new_ids)), part.rows)


def _looked_up(ids: Array, new_ids: Array) -> Array:
    """Values that name no class, such as -1 for "unlabelled", stay as they are."""
    named = (ids >= 0) & (ids < len(new_ids))
    return np.where(named, new_ids[np.where(named, ids, 0).astype(np.int64)], ids)
