"""Clients that the data, or the caller, already has."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import checked_rows
from feedline.data.dataset import Dataset
from feedline.order.steps import offsets_of
from feedline.partition.arguments import check_dataset, client_count
from feedline.partition.categories import class_categories
from feedline.partition.clients import Clients
from feedline.partition.dealing import even, grouped, repeated
from feedline.partition.ids import Ids, checked_ids, listed
from feedline.partition.recipe import Recipe


def by_column(dataset: Dataset, column: str = "client") -> Clients:
    """One client for each value of a string or integer column, as in LEAF (Caldas et al., 2018).

    The values are the ids, and are sorted. A client that the file lists with no rows is kept, empty.
    """
    check_dataset(dataset)
    codes, ids, _ = class_categories(dataset, column, keep_empty=True)
    recipe = Recipe("by_column", {"column": column}, owner=column)
    spelt = ids.astype(str) if ids.dtype.kind in "mM" else ids
    return Clients(dataset, *grouped(codes, len(ids)), recipe, checked_ids(spelt.tolist()))


def silos(
    dataset: Dataset, num_clients: int | Mapping[Any, Iterable[Any]], column: str = "client"
) -> Clients:
    """Natural clients joined into larger ones (Flower Datasets' GroupedNaturalIdPartitioner).

    Given a number, each silo takes an equal run of the sorted ids. Given a mapping from each silo's id to
    its members' ids, it takes those. For random silos, use `iid(dataset, num_clients, group=column)`.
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


def from_indices(dataset: Dataset, indices: Mapping[Any, Any] | Sequence[Any]) -> Clients:
    """A split made elsewhere: each client's row numbers, by id or in a list.

    Rows keep the order given. Some may belong to nobody, as `summary()` then says, but none to two clients.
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
