"""Laws of client size. Each gives shares of 1, for the `sizes=` of a scheme."""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.order.variates import log_gammas, logs, normals, shares_from_logs
from feedline.partition.arguments import concentrations, key_for, number, within_limit

__all__ = ["dirichlet", "exponential", "linear", "lognormal", "power_law", "square"]


def linear(num_clients: int) -> Array:
    """In proportion to 1, 2, 3 and so on (Flower Datasets' LinearPartitioner)."""
    return power_law(num_clients, -1)


def square(num_clients: int) -> Array:
    """In proportion to 1, 4, 9 and so on (Flower Datasets' SquarePartitioner)."""
    return power_law(num_clients, -2)


def exponential(num_clients: int, rate: float = 1.0) -> Array:
    """Each client e to the `rate` times the one before (Flower Datasets' ExponentialPartitioner)."""
    return shares_from_logs(number("rate", rate, -1e6, 1e6) * _ranks(num_clients))


def power_law(num_clients: int, exponent: float = 1.0) -> Array:
    """Zipf's law: in proportion to 1 / rank ** `exponent`, where client 0 has rank 1."""
    return shares_from_logs(-number("exponent", exponent, -1e6, 1e6) * logs(_ranks(num_clients)))


def lognormal(num_clients: int, sigma: float, *, seed: int = 0) -> Array:
    """Sizes whose logarithms are normal, with standard deviation `sigma` (Acar et al., 2021)."""
    draws = normals(key_for(seed, "lognormal sizes"), within_limit(num_clients))
    return shares_from_logs(number("sigma", sigma, 0, 1e6) * draws)


def dirichlet(num_clients: int, alpha: Any, *, seed: int = 0) -> Array:
    """One draw from Dirichlet(alpha): the quantity skew of NIID-Bench (Li et al., 2022)."""
    alphas = concentrations("alpha", alpha, within_limit(num_clients), "client")
    return shares_from_logs(log_gammas(key_for(seed, "dirichlet sizes"), alphas))


def _ranks(num_clients: int) -> Array:
    return np.arange(1.0, within_limit(num_clients) + 1)
