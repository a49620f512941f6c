"""Ways to divide a data set among federated clients. Each is a pure function of its arguments."""

from feedline.partition import sizes
from feedline.partition.clients import Clients
from feedline.partition.columns import vertical
from feedline.partition.holdings import classes, matrix, shards
from feedline.partition.mixtures import dirichlet, dirichlet_per_client, dirichlet_two_level
from feedline.partition.natural import by_column, from_indices, silos
from feedline.partition.unlabelled import continuous, iid

__all__ = [
    "Clients",
    "by_column",
    "classes",
    "continuous",
    "dirichlet",
    "dirichlet_per_client",
    "dirichlet_two_level",
    "from_indices",
    "iid",
    "matrix",
    "shards",
    "silos",
    "sizes",
    "vertical",
]
