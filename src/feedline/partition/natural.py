"""Clients that the data, or the caller, already has."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.columns.coerce import checked_rows
from feedline.data.dataset import Dataset
from feedline.order.steps import offsets_of
from feedline.partition.arguments import check_dataset, client_count
from feedline.partition.categories import class_categories
from feedline.partition.clients import Clients
from feedline.partition.dealing import even, grouped, repeated
from feedline.partition.ids import Id, Ids, checked_ids, listed
from feedline.partition.recipe import Recipe


def by_column(dataset: Dataset, column: str = "client") -> Clients:
    """Make one client for each value of a column.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    column : str
        A column of strings or whole numbers. `1.0` and `1` are the same client.

    Returns
    -------
    Clients
        The values, sorted, are the ids. A client that the file lists with no rows is kept, empty.

    Examples
    --------
    >>> data = fl.from_arrays(client=["bo", "al", "bo", "cy"], label=[0, 1, 1, 0])
    >>> fl.partition.by_column(data).ids
    ['al', 'bo', 'cy']
    """
    check_dataset(dataset)
    codes, ids, _ = class_categories(dataset, column, keep_empty=True)
    recipe = Recipe("by_column", {"column": column}, owner=column)
    spelt = ids.astype(str) if ids.dtype.kind in "mM" else ids
    return Clients(dataset, *grouped(codes, len(ids)), recipe, checked_ids(spelt.tolist()))


def silos(
    dataset: Dataset,
    num_clients: int | Mapping[int, Iterable[Id]] | Mapping[str, Iterable[Id]],
    column: str = "client",
) -> Clients:
    """Join natural clients into larger ones.

    For random silos, use `iid(dataset, num_clients, group=column)`.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int or mapping
        A number of silos, each of which takes an equal run of the sorted ids; or each silo's id, with its
        members' ids.
    column : str
        The column of natural ids.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(client=["bo", "al", "bo", "cy"], label=[0, 1, 1, 0])
    >>> fl.partition.silos(data, {"north": ["al", "cy"], "south": ["bo"]}).indices("north").tolist()
    [1, 3]
    """
    check_dataset(dataset)
    codes, values, _ = class_categories(dataset, column, keep_empty=True)
    if isinstance(num_clients, Mapping):
        ids = checked_ids(num_clients)
        homes = _homes(Ids(values.tolist()), num_clients, column)
    else:
        ids = Ids.up_to(client_count(dataset, num_clients))
        if len(ids) > len(values):
            raise ValueError(f"column {column!r} has {len(values):,} ids, too few for {len(ids):,} silos")
        homes = repeated(even(len(values), len(ids)))
    recipe = Recipe("silos", {"column": column}, owner=column)
    return Clients(dataset, *grouped(homes[codes], len(ids)), recipe, ids)


def from_indices(
    dataset: Dataset, indices: Mapping[int, ArrayLike] | Mapping[str, ArrayLike] | Sequence[ArrayLike]
) -> Clients:
    """Take over a split that was made elsewhere.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    indices : mapping or list
        Each client's row numbers, by id or in order. A row may belong to nobody, but not to two clients.

    Returns
    -------
    Clients
        Their rows keep the order given.

    Examples
    --------
    >>> data = fl.from_arrays(label=np.arange(100) % 4)
    >>> fl.partition.from_indices(data, {"a": [5, 2], "b": [7]}).summary()["unused_rows"]
    97
    """
    check_dataset(dataset)
    given = indices if isinstance(indices, Mapping) else dict(enumerate(indices))
    ids = checked_ids(given)
    parts = [checked_rows(f"client {client!r}", rows, len(dataset)) for client, rows in given.items()]
    rows = np.concatenate(parts)
    twice = np.flatnonzero(np.bincount(rows) > 1)
    if len(twice):
        raise ValueError(
            f"a row may be listed only once, but rows {listed(twice.tolist(), len(twice))} recur"
        )
    return Clients(dataset, rows, offsets_of([len(part) for part in parts]), Recipe("from_indices"), ids)


def _homes(members: Ids, silos: Mapping[Any, Iterable[Any]], column: str) -> Array:
    """The position of each member's silo."""
    homes = np.full(len(members), -1, np.int32)
    for position, (silo, chosen) in enumerate(silos.items()):
        if isinstance(chosen, str) or not isinstance(chosen, Iterable):
            raise TypeError(f"silo {silo!r} must have a list of its members' ids, not {chosen!r}")
        for member in chosen:
            place = members.find(member)
            if place < 0:
                raise KeyError(f"silo {silo!r} lists {member!r}, which column {column!r} does not have")
            if homes[place] >= 0:
                raise ValueError(f"{member!r} is listed twice, the second time in silo {silo!r}")
            homes[place] = position
    homeless = [members[place] for place in np.flatnonzero(homes < 0)]
    if homeless:
        raise ValueError(f"no silo lists {listed(homeless, len(homeless))}: every id needs one")
    return homes
