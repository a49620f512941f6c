"""Label skew by Dirichlet draws. Papers mean three different procedures by that name."""

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.order.steps import offsets_of
from feedline.partition.arguments import client_count, client_sizes, concentrations, key_for
from feedline.partition.categories import row_classes
from feedline.partition.clients import Clients
from feedline.partition.dealing import deal, grouped, repair_seats, repeated
from feedline.partition.dirichlet_draws import classes_per_client, seats_per_class
from feedline.partition.labels import class_column
from feedline.partition.recipe import Recipe


def dirichlet(
    dataset: Dataset,
    num_clients: int,
    alpha: ArrayLike,
    min_size: int = 1,
    *,
    balance: bool = False,
    by: str | None = None,
    seed: int = 0,
) -> Clients:
    """Divide each class among the clients by shares drawn from a Dirichlet distribution.

    This is Flower Datasets' DirichletPartitioner. The code of Yurochkin et al. (2019) and NIID-Bench has
    `balance=True` and `min_size=10`, and meets the minimum by drawing again.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    alpha : float or list of float
        The smaller it is, the more clients differ, in size as well as in mix. It may be one number a client.
    min_size : int
        Clients with fewer rows are topped up from the others, as `summary()` reports.
    balance : bool
        Whether a client that has reached the mean size gets none of the remaining classes.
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
    >>> int(fl.partition.dirichlet(data, 5, alpha=0.1, min_size=10).sizes.min())
    10
    """
    num_clients = client_count(dataset, num_clients, min_size)
    alphas = concentrations("alpha", alpha, num_clients, "client")
    by = class_column(dataset, by)
    codes, _, class_sizes = row_classes(dataset, by)
    full = len(dataset) / num_clients if balance else np.inf
    seats = seats_per_class(key_for(seed, "dirichlet"), class_sizes, alphas, full)
    repair = repair_seats(key_for(seed, "repair"), seats, num_clients, int(min_size))
    owners = deal(key_for(seed, "deal"), codes, class_sizes, seats)
    recipe = Recipe(
        "dirichlet", {"alpha": alpha, "balance": balance or None, "seed": seed}, by, repair=repair
    )
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def dirichlet_per_client(
    dataset: Dataset,
    num_clients: int,
    alpha: ArrayLike,
    min_size: int = 1,
    *,
    sizes: ArrayLike | None = None,
    by: str | None = None,
    seed: int = 0,
) -> Clients:
    """Let each client draw its own mix of classes from a Dirichlet distribution, and fill up by it.

    As in the code of FedDyn (Acar et al., 2021), clients take rows in turn, at random, and renormalise their
    mixes as classes run out.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    alpha : float or list of float
        Each class's parameter: one number for all, or one for each. A paper's Dir(a * p), for a prior p over
        10 equal classes, is `alpha=a / 10`.
    min_size : int
        Clients with fewer rows are topped up from the others, as `summary()` reports.
    sizes : array of numbers, optional
        One a client. Integers are counts, and must add up to the data set. Floats are shares, such as those
        of `fl.partition.sizes`. By default all are equal.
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
    >>> fl.partition.dirichlet_per_client(data, 4, alpha=0.3).sizes.tolist()
    [25, 25, 25, 25]
    """
    num_clients = client_count(dataset, num_clients, min_size)
    counts, repair = client_sizes(sizes, len(dataset), num_clients, min_size, seed)
    by = class_column(dataset, by)
    codes, _, class_sizes = row_classes(dataset, by)
    alphas = concentrations("alpha", alpha, len(class_sizes), "class")
    owners = _fill(seed, "classes", counts, codes, class_sizes, alphas)
    recipe = Recipe("dirichlet_per_client", {"alpha": alpha, "sizes": sizes, "seed": seed}, by, repair=repair)
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def dirichlet_two_level(
    dataset: Dataset,
    num_clients: int,
    coarse_alpha: ArrayLike = 0.1,
    fine_alpha: ArrayLike = 10.0,
    min_size: int = 1,
    *,
    sizes: ArrayLike | None = None,
    coarse: str = "coarse_label",
    by: str | None = None,
    seed: int = 0,
) -> Clients:
    """Apply `dirichlet_per_client` to the coarse classes, and then to the fine classes within each.

    These are the two levels, and the defaults, by which TensorFlow Federated describes its CIFAR-100. Here
    the clients take rows in turn, so that no client is left with what all the others have passed over.

    Parameters
    ----------
    dataset : Dataset
        What to divide. It is not copied.
    num_clients : int
        The clients' ids are 0 to `num_clients - 1`.
    coarse_alpha : float or list of float
        The parameter of each coarse class.
    fine_alpha : float or list of float
        The parameter of each fine class.
    min_size : int
        Clients with fewer rows are topped up from the others, as `summary()` reports.
    sizes : array of numbers, optional
        One a client. Integers are counts, and must add up to the data set. Floats are shares, such as those
        of `fl.partition.sizes`. By default all are equal.
    coarse : str
        The column of coarse classes.
    by : str, optional
        The column of fine classes: by default `label`.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    Clients
        Every row is in exactly one of them.

    Examples
    --------
    >>> data = fl.from_arrays(label=np.arange(100) % 4, coarse_label=np.arange(100) % 2)
    >>> fl.partition.dirichlet_two_level(data, 4).sizes.tolist()
    [25, 25, 25, 25]
    """
    num_clients = client_count(dataset, num_clients, min_size)
    counts, repair = client_sizes(sizes, len(dataset), num_clients, min_size, seed)
    by = class_column(dataset, by)
    families, fine = row_classes(dataset, coarse), row_classes(dataset, by)
    alphas = concentrations("coarse_alpha", coarse_alpha, len(families.sizes), "coarse class")
    fine_alphas = concentrations("fine_alpha", fine_alpha, len(fine.sizes), "class")
    owners = _fill(seed, "coarse", counts, families.codes, families.sizes, alphas)
    rows, offsets = grouped(families.codes, len(families.sizes))
    for family, members in enumerate(np.split(rows, offsets[1:-1])):
        holders, held = np.unique(owners[members], return_counts=True)
        kinds, codes, class_sizes = np.unique(fine.codes[members], return_inverse=True, return_counts=True)
        owners[members] = holders[
            _fill(seed, family, held, codes.astype(np.int32), class_sizes, fine_alphas[kinds])
        ]
    arguments = {"coarse_alpha": coarse_alpha, "fine_alpha": fine_alpha, "sizes": sizes, "seed": seed}
    recipe = Recipe("dirichlet_two_level", arguments, by, repair=repair)
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def _fill(
    seed: int, level: str | int, counts: Array, codes: Array, class_sizes: Array, alphas: Array
) -> Array:
    """Each row's client, when the clients have `counts` rows each and mixes of their own."""
    taken = classes_per_client(key_for(seed, "mixes", level), offsets_of(counts), class_sizes, alphas)
    seats = repeated(counts)[grouped(taken, len(class_sizes)).rows]
    return deal(key_for(seed, "deal", level), codes, class_sizes, seats)
