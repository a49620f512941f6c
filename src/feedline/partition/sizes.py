"""Laws of client size. Each gives shares of 1, for the `sizes=` of a scheme."""

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.order.variates import log_gammas, logs, normals, shares_from_logs
from feedline.partition.arguments import concentrations, key_for, number, within_limit

__all__ = ["dirichlet", "exponential", "linear", "lognormal", "power_law", "square"]


def linear(num_clients: int) -> Array:
    """Make sizes in proportion to 1, 2, 3 and so on.

    Parameters
    ----------
    num_clients : int
        How many shares there are.

    Returns
    -------
    ndarray
        One share a client. They add up to 1.

    Examples
    --------
    >>> fl.partition.sizes.linear(4).round(2).tolist()
    [0.1, 0.2, 0.3, 0.4]
    """
    return power_law(num_clients, -1)


def square(num_clients: int) -> Array:
    """Make sizes in proportion to 1, 4, 9 and so on.

    Parameters
    ----------
    num_clients : int
        How many shares there are.

    Returns
    -------
    ndarray
        One share a client. They add up to 1.

    Examples
    --------
    >>> fl.partition.sizes.square(2).round(2).tolist()
    [0.2, 0.8]
    """
    return power_law(num_clients, -2)


def exponential(num_clients: int, rate: float = 1.0) -> Array:
    """Make sizes that grow by the same factor from each client to the next.

    Parameters
    ----------
    num_clients : int
        How many shares there are.
    rate : float
        The factor's natural logarithm.

    Returns
    -------
    ndarray
        One share a client. They add up to 1.

    Examples
    --------
    >>> fl.partition.sizes.exponential(2, rate=np.log(3)).round(2).tolist()
    [0.25, 0.75]
    """
    return shares_from_logs(number("rate", rate, -1e6, 1e6) * _ranks(num_clients))


def power_law(num_clients: int, exponent: float = 1.0) -> Array:
    """Make sizes that fall with the client's rank, by Zipf's law.

    Parameters
    ----------
    num_clients : int
        How many shares there are.
    exponent : float
        Sizes are in proportion to `1 / rank ** exponent`, where client 0 has rank 1.

    Returns
    -------
    ndarray
        One share a client. They add up to 1.

    Examples
    --------
    >>> fl.partition.sizes.power_law(2, exponent=2).round(2).tolist()
    [0.8, 0.2]
    """
    return shares_from_logs(-number("exponent", exponent, -1e6, 1e6) * logs(_ranks(num_clients)))


def lognormal(num_clients: int, sigma: float, *, seed: int = 0) -> Array:
    """Draw sizes whose logarithms are normal, as the code of FedDyn does.

    Parameters
    ----------
    num_clients : int
        How many shares there are.
    sigma : float
        The standard deviation of the logarithms.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    ndarray
        One share a client. They add up to 1.

    Examples
    --------
    >>> fl.partition.sizes.lognormal(100, sigma=0.8).shape
    (100,)
    """
    draws = normals(key_for(seed, "lognormal sizes"), within_limit(num_clients))
    return shares_from_logs(number("sigma", sigma, 0, 1e6) * draws)


def dirichlet(num_clients: int, alpha: ArrayLike, *, seed: int = 0) -> Array:
    """Draw sizes from a Dirichlet distribution, as NIID-Bench's quantity skew does.

    Parameters
    ----------
    num_clients : int
        How many shares there are.
    alpha : float or list of float
        The smaller it is, the more sizes differ. It may be one number a client.
    seed : int
        The same seed gives the same result on any machine.

    Returns
    -------
    ndarray
        One share a client. They add up to 1.

    Examples
    --------
    >>> fl.partition.sizes.dirichlet(100, alpha=0.5).shape
    (100,)
    """
    alphas = concentrations("alpha", alpha, within_limit(num_clients), "client")
    return shares_from_logs(log_gammas(key_for(seed, "dirichlet sizes"), alphas))


def _ranks(num_clients: int) -> Array:
    return np.arange(1.0, within_limit(num_clients) + 1)
