"""Label skew by Dirichlet draws. Papers mean three different procedures by that name."""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.order.steps import offsets_of
from feedline.partition.arguments import client_count, client_sizes, concentrations, key_for
from feedline.partition.categories import class_categories
from feedline.partition.clients import Clients
from feedline.partition.dealing import deal, grouped, repair_seats, repeated
from feedline.partition.dirichlet_draws import classes_per_client, seats_per_class
from feedline.partition.recipe import Recipe


def dirichlet(
    dataset: Dataset,
    num_clients: int,
    alpha: Any,
    min_size: int = 1,
    *,
    balance: bool = False,
    by: str = "label",
    seed: int = 0,
) -> Clients:
    """Divide each class among the clients by shares drawn from Dirichlet(alpha) (Yurochkin et al., 2019).

    The smaller `alpha`, the more clients differ, in size as well as in mix. It may be one number a client.
    With `balance`, a client that has reached the mean size gets none of the remaining classes, as in
    NIID-Bench and FedLab. Clients under `min_size` are topped up from the others, as `summary()` reports.
    """
    num_clients = client_count(dataset, num_clients, min_size)
    alphas = concentrations("alpha", alpha, num_clients, "client")
    codes, _, class_sizes = class_categories(dataset, by)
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
    alpha: Any,
    min_size: int = 1,
    *,
    sizes: Any = None,
    by: str = "label",
    seed: int = 0,
) -> Clients:
    """Each client draws its own mix of classes from Dirichlet(alpha), and fills up by it (Acar et al., 2021).

    Sizes are equal, or else `sizes`. Clients take rows in turn, at random, and renormalise their mixes as
    classes run out. `alpha` is each class's parameter, and may be one number a class: the alpha of Hsu et al.
    (2019) is their sum.
    """
    num_clients = client_count(dataset, num_clients, min_size)
    counts, repair = client_sizes(sizes, len(dataset), num_clients, min_size, seed)
    codes, _, class_sizes = class_categories(dataset, by)
    alphas = concentrations("alpha", alpha, len(class_sizes), "class")
    owners = _fill(seed, "classes", counts, codes, class_sizes, alphas)
    recipe = Recipe("dirichlet_per_client", {"alpha": alpha, "sizes": sizes, "seed": seed}, by, repair=repair)
    return Clients(dataset, *grouped(owners, num_clients), recipe)


def dirichlet_two_level(
    dataset: Dataset,
    num_clients: int,
    coarse_alpha: Any = 0.1,
    fine_alpha: float = 10.0,
    min_size: int = 1,
    *,
    sizes: Any = None,
    coarse: str = "coarse_label",
    by: str = "label",
    seed: int = 0,
) -> Clients:
    """`dirichlet_per_client` over the coarse classes, then over the fine classes within each.

    This is the Pachinko allocation of Reddi et al. (2021), and the defaults are those of their CIFAR-100.
    """
    num_clients = client_count(dataset, num_clients, min_size)
    counts, repair = client_sizes(sizes, len(dataset), num_clients, min_size, seed)
    families, fine = class_categories(dataset, coarse), class_categories(dataset, by)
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
