"""Label skew by which classes a client holds."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.errors import one_of, whole_number
from feedline.order.steps import offsets_of
from feedline.order.variates import permutation
from feedline.partition.arguments import amounts, check_dataset, client_count, given_sizes, key_for
from feedline.partition.categories import has_one_value, row_classes
from feedline.partition.clients import Clients
from feedline.partition.dealing import apportion, deal, even, grouped, repair_seats, repeated, spread
from feedline.partition.holders import equal_holders, random_holders
from feedline.partition.labels import class_column, labelling
from feedline.partition.multilabel import NO_CLASS
from feedline.partition.recipe import Recipe


def classes(
    dataset: Dataset,
    num_clients: int,
    per_client: int | Sequence[int],
    *,
    holders: Literal["equal", "random"] = "equal",
    sizes: ArrayLike | None = None,
    by: str | None = None,
    seed: int = 0,
) -> Clients:
    """Give each client a fixed number of classes.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    per_client : int or list of int
        How many classes a client holds: one number for all, or one for each.
    holders : {"equal", "random"}
        With `"equal"`, classes have equally many holders, within one, as far as their rows allow. With
        `"random"`, client i holds class i, modulo their number, and others at random, so that sizes vary: the
        label split of NIID-Bench. A class that nobody drew replaces one that has another holder.
    sizes : array of numbers, optional
        One weight a client. A class is divided among its holders in proportion to these, or else evenly.
    by : str, optional
        The column of classes: by default `label`, `labels` or `mask`. A row that holds several classes goes
        by its rarest. Rows that hold none are shared by all clients.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(label=np.arange(100) % 4)
    >>> clients = fl.partition.classes(data, 3, per_client=[1, 2, 3], holders="random")
    >>> [len(clients.labels(client)) for client in clients]
    [1, 2, 3]
    """
    choose = {"equal": equal_holders, "random": random_holders}[
        one_of("holders", holders, ("equal", "random"))
    ]
    wanted, by = _classes_wanted(dataset, num_clients, per_client), class_column(dataset, by)
    weights = np.ones(len(wanted)) if sizes is None else given_sizes(sizes, len(wanted)).astype(np.float64)
    if not weights.all():
        raise ValueError("sizes must all be above zero, since every client gets some of its classes")
    codes, values, class_sizes = row_classes(dataset, by)
    # Rows that hold no class, such as images with no objects, sort first. All clients share them.
    bare = int(not has_one_value(dataset.source(by).column) and values[0] == NO_CLASS)
    held = choose(seed, class_sizes[bare:], offsets_of(wanted))
    places, offsets = grouped(held, len(class_sizes) - bare)
    members = repeated(wanted)[places]
    counts = 1 + spread(
        key_for(seed, "spread"), weights[members], offsets, class_sizes[bare:] - np.diff(offsets)
    )
    seats = np.repeat(members, counts)
    if bare:
        seats = np.concatenate(
            [repeated(apportion(key_for(seed, "no class"), weights, class_sizes[0])), seats]
        )
    owners = deal(key_for(seed, "deal"), codes, class_sizes, seats)
    arguments = {"per_client": per_client, "holders": None if holders == "equal" else holders, "sizes": sizes}
    return Clients(dataset, *grouped(owners, len(wanted)), Recipe("classes", arguments | {"seed": seed}, by))


def shards(
    dataset: Dataset, num_clients: int, per_client: int, *, by: str | None = None, seed: int = 0
) -> Clients:
    """Sort the rows by label, cut them into shards, and give each client a few at random.

    A shard may span classes and a client may draw one class twice, so for an exact number of classes use
    `classes`.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    per_client : int
        How many shards a client gets. Shards differ by at most one row.
    by : str, optional
        The column of classes: by default `label`, `labels` or `mask`. A row that holds several classes goes
        by its rarest.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(label=np.arange(100) % 4)
    >>> fl.partition.shards(data, 2, per_client=2).label_counts().max(axis=1).tolist()
    [25, 25]
    """
    per_client = whole_number("per_client", per_client, 1)
    num_clients = client_count(dataset, num_clients, per_client)
    by = class_column(dataset, by)
    codes, _, class_sizes = row_classes(dataset, by, real=True)
    count = num_clients * per_client
    takers = (permutation(key_for(seed, "shards"), count) // per_client).astype(np.int32)
    owners = deal(key_for(seed, "deal"), codes, class_sizes, np.repeat(takers, even(len(dataset), count)))
    recipe = Recipe("shards", {"per_client": per_client, "seed": seed}, by)
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def matrix(
    dataset: Dataset, counts: ArrayLike, *, min_size: int = 0, by: str | None = None, seed: int = 0
) -> Clients:
    """Divide the classes as a table of clients by classes says.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    counts : 2-D array
        Laid out as `label_counts()`. Whole numbers are counts, and must use every row. Floats or booleans are
        shares of each column's class.
    min_size : int
        Clients with fewer rows are topped up from the others, as `summary()` reports.
    by : str, optional
        A column with one label a row: by default `label`.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(label=np.arange(100) % 4)
    >>> fl.partition.matrix(data, [[25, 25, 5, 0], [0, 0, 20, 25]]).sizes.tolist()
    [55, 45]
    """
    check_dataset(dataset)
    by = class_column(dataset, by)
    codes, names, several = labelling(dataset, by)
    if several is not None:
        raise ValueError(f"column {by!r} has several labels a row, so no split can follow a table of counts")
    if np.ndim(counts) != 2:
        raise ValueError(f"counts must be a table of clients by classes, but has shape {np.shape(counts)}")
    num_clients = client_count(dataset, np.shape(counts)[0], min_size)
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


def _classes_wanted(dataset: Dataset, num_clients: int, per_client: int | Sequence[int]) -> Array:
    """How many classes each client is to hold."""
    if np.ndim(per_client) == 0:
        each = whole_number("per_client", per_client, 1)
        return np.full(client_count(dataset, num_clients, each), each)
    wanted = amounts("per_client", per_client, (client_count(dataset, num_clients),), "one for each client")
    whole_number("each of per_client", wanted.min().item(), 1)
    return wanted
