"""Vertical splits: every party has all the rows, and some of the columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.columns.column import Column, Source
from feedline.data.dataset import Dataset
from feedline.errors import whole_number
from feedline.order.steps import offsets_of
from feedline.order.variates import permutation
from feedline.partition.arguments import check_dataset, client_sizes, key_for


def vertical(
    dataset: Dataset,
    num_clients: int | Sequence[Sequence[str]],
    *,
    sizes: ArrayLike | None = None,
    features: str | None = None,
    active: Sequence[str] | None = None,
    shared: Sequence[str] = (),
    shuffle: bool = False,
    seed: int = 0,
) -> dict[int, Dataset]:
    """Divide the columns among parties, each of which has all the rows.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int or list of list of str
        A number of parties, who get runs of columns; or each party's columns.
    sizes : array of numbers, optional
        How many columns each party gets, or as floats what share. By default, equally many.
    features : str, optional
        One column of vectors, whose entries are divided in place of the columns.
    active : list of str, optional
        The columns that only party 0 gets: by default the label.
    shared : list of str
        The columns that every party gets.
    shuffle : bool
        Whether to deal the columns at random, and not in runs.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    dict of int to Dataset
        Each party's view, with the same rows in the same order.

    Examples
    --------
    >>> data = fl.from_arrays(age=[30, 41], debt=[0, 9], label=[0, 1])
    >>> [party.columns for party in fl.partition.vertical(data, 2).values()]
    [('age', 'label'), ('debt',)]
    """
    check_dataset(dataset)
    given = [_names(part) for part in num_clients] if isinstance(num_clients, Sequence) else None
    shared = _names(shared)
    placed = [*shared, *(name for part in given or () for name in part), *([features] if features else [])]
    active = (
        [name for name in dataset.columns if name == "label" and name not in placed]
        if active is None
        else active
    )
    placed += _names(active)
    for name in placed:
        dataset.source(name)
        if placed.count(name) > 1:
            raise ValueError(
                f"column {name!r} is listed twice: to give it to every party, list it in shared alone"
            )
    free = [name for name in dataset.columns if name not in placed]
    if free and (given is not None or features):
        raise ValueError(
            f"no party gets {free}: list them in active or shared, or leave them out with select"
        )
    if given is not None:
        if features or sizes is not None or shuffle:
            raise ValueError(
                "features, sizes and shuffle go with a number of parties, not with lists of columns"
            )
        parties = [(dataset, part) for part in given]
    elif features:
        column, rows = dataset.source(features)
        if column.ragged or len(column.shape) != 1:
            found = "may differ in length" if column.ragged else f"have shape {column.shape}"
            raise ValueError(f"features must be a column of vectors of one length, but its rows {found}")
        runs = _runs(column.shape[0], num_clients, sizes, shuffle, seed)
        parties = [
            (dataset.with_source(features, Source(_Entries(column, run), rows)), [features]) for run in runs
        ]
    else:
        runs = _runs(len(free), num_clients, sizes, shuffle, seed)
        parties = [(dataset, [free[place] for place in run]) for run in runs]
    return {
        party: view.select(*own, *shared, *(active if party == 0 else ()))
        for party, (view, own) in enumerate(parties)
    }


def _names(names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"expected a list of column names, as in [{names!r}]")
    return list(names)


def _runs(count: int, num_clients: Any, sizes: Any, shuffle: bool, seed: int) -> list[Array]:
    parties = whole_number("num_clients", num_clients, 1)
    if parties > count:
        raise ValueError(
            f"{parties} parties need a column each, but there are {count} to divide. "
            "To divide the entries of one column of vectors, name it in features."
        )
    lengths, _ = client_sizes(sizes, count, parties, 1, seed, "columns")
    order = permutation(key_for(seed, "vertical"), count) if shuffle else np.arange(count)
    return [np.sort(run) for run in np.split(order, offsets_of(lengths)[1:-1])]


class _Entries(Column):
    """Some entries of each of a column's vectors."""

    def __init__(self, vectors: Column, entries: Array) -> None:
        self._vectors, self._entries = vectors, entries
        self.editable = vectors.editable

    def __len__(self) -> int:
        return len(self._vectors)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._entries.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._vectors.dtype

    def take(self, rows: Array) -> Array:
        return self._vectors.take(rows).take(self._entries, axis=1)
