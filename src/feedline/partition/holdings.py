"""Label skew by which classes a client holds."""

import bisect
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.errors import whole_number
from feedline.native.jit import kernel
from feedline.order.steps import offsets_of
from feedline.order.streams import bits
from feedline.order.variates import permutation, shuffle
from feedline.partition.arguments import amounts, check_dataset, client_count, given_sizes, key_for
from feedline.partition.categories import categories, class_categories
from feedline.partition.clients import Clients
from feedline.partition.dealing import deal, even, grouped, repair_seats, repeated, spread
from feedline.partition.labels import labelling
from feedline.partition.recipe import Recipe

# Each client trades this often. Ten leaves no trace of the starting layout in which classes occur together.
_TRADES = 10


def classes(
    dataset: Dataset,
    num_clients: int,
    per_client: int,
    *,
    sizes: Any = None,
    by: str = "label",
    seed: int = 0,
) -> Clients:
    """Each client gets exactly `per_client` classes: the quantity-based label skew of Li et al. (2022).

    Classes have equally many holders, within one, as far as their rows allow. A class is divided among its
    holders evenly, or in proportion to their `sizes`.
    """
    per_client = whole_number("per_client", per_client, 1)
    num_clients = client_count(dataset, num_clients, per_client)
    weights = np.ones(num_clients) if sizes is None else given_sizes(sizes, num_clients).astype(np.float64)
    if not weights.all():
        raise ValueError("sizes must all be above zero, since every client gets some of its classes")
    codes, _, class_sizes = class_categories(dataset, by)
    holders = _holder_counts(key_for(seed, "holders"), class_sizes, num_clients, per_client)
    # Dealing round the clients gives none a class twice, as no class has more holders than there are clients.
    held = repeated(holders).reshape(per_client, num_clients).T.copy()
    _trade(key_for(seed, "trades"), held, len(class_sizes))
    places, offsets = grouped(held.reshape(-1), len(class_sizes))
    members = (places // per_client).astype(np.int32)
    counts = 1 + spread(key_for(seed, "spread"), weights[members], offsets, class_sizes - holders)
    owners = deal(key_for(seed, "deal"), codes, class_sizes, np.repeat(members, counts))
    recipe = Recipe("classes", {"per_client": per_client, "sizes": sizes, "seed": seed}, by)
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def shards(
    dataset: Dataset, num_clients: int, per_client: int, *, by: str = "label", seed: int = 0
) -> Clients:
    """Sort by label, cut into shards, and give each client `per_client` at random (McMahan et al., 2017).

    Shards differ by at most one row. A shard may span classes and a client may draw one class twice, so
    for an exact number of classes use `classes`.
    """
    per_client = whole_number("per_client", per_client, 1)
    num_clients = client_count(dataset, num_clients, per_client)
    codes, _, class_sizes = categories(dataset, by)
    count = num_clients * per_client
    takers = (permutation(key_for(seed, "shards"), count) // per_client).astype(np.int32)
    owners = deal(key_for(seed, "deal"), codes, class_sizes, np.repeat(takers, even(len(dataset), count)))
    recipe = Recipe("shards", {"per_client": per_client, "seed": seed}, by)
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def matrix(dataset: Dataset, counts: Any, *, min_size: int = 0, by: str = "label", seed: int = 0) -> Clients:
    """Follow a table with a row for each client and a column for each class, laid out as `label_counts()`.

    Whole numbers are counts, and must use every row. Floats or booleans are shares of each column's class.
    """
    check_dataset(dataset)
    codes, names = labelling(dataset, by)
    if np.ndim(counts) != 2:
        raise ValueError(f"counts must be a table of clients by classes, but has shape {np.shape(counts)}")
    num_clients = client_count(dataset, len(counts), min_size)
    table = amounts("counts", counts, (num_clients, len(names)), "clients by classes").T
    class_sizes, asked = np.bincount(codes, minlength=len(names)), table.sum(axis=1)
    are_shares = table.dtype.kind == "f"
    for code in np.flatnonzero((asked == 0) & (class_sizes > 0) if are_shares else asked != class_sizes):
        raise ValueError(
            f"counts give out {asked[code]:,.0f} of the {class_sizes[code]:,} rows of class {names[code]}. "
            "Every row needs a client: whole numbers are counts, and floats are shares."
        )
    cells = table.reshape(-1)
    if are_shares:
        cells = spread(key_for(seed, "spread"), cells, offsets_of([num_clients] * len(names)), class_sizes)
    seats = np.repeat(np.tile(np.arange(num_clients, dtype=np.int32), len(names)), cells)
    repair = repair_seats(key_for(seed, "repair"), seats, num_clients, int(min_size))
    owners = deal(key_for(seed, "deal"), codes, class_sizes, seats)
    return Clients(
        dataset, *grouped(owners, num_clients), Recipe("matrix", {"seed": seed}, by, repair=repair)
    )


def _holder_counts(key: np.uint64, class_sizes: Array, num_clients: int, per_client: int) -> Array:
    """How many clients hold each class: as equal as can be, with a row for each holder."""
    places, most = num_clients * per_client, np.minimum(class_sizes, num_clients)
    if per_client > len(most):
        raise ValueError(f"per_client is {per_client}, but the data set has only {len(most):,} classes")
    if places < len(most):
        raise ValueError(
            f"{num_clients:,} clients of {per_client} classes each cannot hold all {len(most):,} classes: "
            f"per_client must be at least {-(-len(most) // num_clients)}, or there must be more clients"
        )
    if places > most.sum():
        raise ValueError(
            f"{num_clients:,} clients cannot have {per_client} classes each, since some classes have "
            f"too few rows to go round (the smallest has {class_sizes.min():,}): lower either number"
        )
    levels = range(num_clients + 1)
    level = bisect.bisect_right(levels, places, key=lambda level: np.minimum(most, level).sum()) - 1
    holders = np.minimum(most, level)
    order = permutation(key, len(most))
    holders[order[most[order] > level][: places - holders.sum()]] += 1
    return holders


@kernel
def _trade(key: np.uint64, held: Array, num_classes: int) -> None:
    """Random pairs of clients pool the classes that only one of them holds, and deal them out again.

    This is the Curveball algorithm (Strona et al., 2014). It keeps every client's and every class's count.
    """
    order = np.arange(len(held))
    holders = np.zeros(num_classes, np.int8)
    pool = np.empty(2 * held.shape[1], np.int32)
    for sweep in range(_TRADES):
        sweep_key = bits(key, sweep)
        shuffle(sweep_key, order)
        for pair in range(0, len(order) - 1, 2):
            for client in order[pair : pair + 2]:
                for code in held[client]:
                    holders[code] += 1
            pooled = 0
            for client in order[pair : pair + 2]:
                for code in held[client]:
                    pool[pooled] = code
                    pooled += holders[code] == 1
            shuffle(bits(~sweep_key, pair), pool[:pooled])
            for client in order[pair : pair + 2]:
                for place in range(held.shape[1]):
                    if holders[held[client, place]] == 1:
                        pooled -= 1
                        held[client, place] = pool[pooled]
            for client in order[pair : pair + 2]:
                for code in held[client]:
                    holders[code] = 0
