"""Schemes that need no classes: at random, and along a real-valued column."""

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.native.jit import kernel
from feedline.order.streams import bits
from feedline.order.variates import normals, shuffle, total
from feedline.partition.arguments import client_count, client_sizes, key_for, number
from feedline.partition.categories import class_categories, scalars
from feedline.partition.clients import Clients
from feedline.partition.dealing import grouped, repeated
from feedline.partition.recipe import Recipe


def iid(
    dataset: Dataset,
    num_clients: int,
    group: str | None = None,
    *,
    sizes: ArrayLike | None = None,
    min_size: int = 1,
    seed: int = 0,
) -> Clients:
    """Shuffle the rows and deal them out.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    group : str, optional
        A column whose values are dealt whole, in place of rows. `sizes` and `min_size` then count those.
    sizes : array of numbers, optional
        One a client. Integers are counts, and must add up to the data set. Floats are shares, such as those
        of `fl.partition.sizes`. By default all are equal.
    min_size : int
        Clients with fewer rows are topped up from the others, as `summary()` reports.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(label=np.arange(100) % 4)
    >>> fl.partition.iid(data, 3).sizes.tolist()
    [34, 33, 33]
    """
    num_clients = client_count(dataset, num_clients, min_size)
    groups = None if group is None else class_categories(dataset, group)
    units = len(dataset if groups is None else groups.values)
    if units < num_clients * min_size:
        raise ValueError(
            f"column {group!r} has {units:,} groups, too few to give {num_clients:,} clients {min_size} each"
        )
    counts, repair = client_sizes(sizes, units, num_clients, min_size, seed, "groups" if group else "rows")
    owners = _shuffled(key_for(seed, "iid"), repeated(counts))
    recipe = Recipe("iid", {"group": group, "sizes": sizes, "seed": seed}, owner=group, repair=repair)
    return Clients(dataset, *grouped(owners if groups is None else owners[groups.codes], num_clients), recipe)


def continuous(
    dataset: Dataset,
    num_clients: int,
    *,
    by: str = "label",
    strictness: float = 1.0,
    sizes: ArrayLike | None = None,
    min_size: int = 1,
    seed: int = 0,
) -> Clients:
    """Sort the rows by a real-valued column blurred with noise, and cut them into clients.

    As in Flower Datasets' ContinuousPartitioner, a row's score is `strictness` times its standardised value,
    plus `1 - strictness` times a normal draw.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    by : str
        A column of numbers or times.
    strictness : float
        At 1, client 0 has the lowest values. At 0, the split is IID.
    sizes : array of numbers, optional
        One a client. Integers are counts, and must add up to the data set. Floats are shares, such as those
        of `fl.partition.sizes`. By default all are equal.
    min_size : int
        Clients with fewer rows are topped up from the others, as `summary()` reports.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(age=[61.5, 20.0, 47.0, 33.5])
    >>> fl.partition.continuous(data, 2, by="age")[0].column("age").tolist()
    [20.0, 33.5]
    """
    num_clients = client_count(dataset, num_clients, min_size)
    strictness = number("strictness", strictness, 0, 1)
    counts, repair = client_sizes(sizes, len(dataset), num_clients, min_size, seed)
    scores = _scores(dataset, by, strictness, seed)
    order = np.argsort(scores)
    _break_ties(key_for(seed, "ties"), scores, order)
    owners = np.empty(len(dataset), np.int32)
    owners[order] = repeated(counts)
    recipe = Recipe(
        "continuous", {"by": by, "strictness": strictness, "sizes": sizes, "seed": seed}, by, repair=repair
    )
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def _scores(dataset: Dataset, by: str, strictness: float, seed: int) -> Array:
    values = scalars(dataset, by)
    if values.dtype.kind not in "iufmM":
        raise TypeError(f"column {by!r} must hold numbers or times, not {values.dtype}")
    scores = values.astype(np.float64)
    if scores.min() == scores.max():
        raise ValueError(f"column {by!r} is {values[0]} in every row, so clients cannot differ by it")
    if strictness < 1:
        scores -= total(scores) / len(scores)
        scores *= strictness / np.sqrt(total(scores * scores) / len(scores))
        scores += (1 - strictness) * normals(key_for(seed, "continuous"), len(scores))
    return scores


@kernel
def _shuffled(key: np.uint64, owners: Array) -> Array:
    shuffle(key, owners)
    return owners


@kernel
def _break_ties(key: np.uint64, scores: Array, order: Array) -> None:
    """Put rows of equal score in an order that depends on `key`, and not on NumPy's choice of sort."""
    start = 0
    for stop in range(1, len(order) + 1):
        if stop == len(order) or scores[order[stop]] != scores[order[start]]:
            if stop - start > 1:
                order[start:stop].sort()
                shuffle(bits(key, start), order[start:stop])
            start = stop
