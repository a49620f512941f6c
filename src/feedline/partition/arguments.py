"""The checks that schemes make before any work, so that an impossible request fails at once."""

import numbers
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.errors import whole_number
from feedline.order.streams import stream
from feedline.partition.dealing import apportion, even, repair

MOST_CLIENTS = 20_000_000
# Beyond these, sums and logarithms of gamma draws leave the range of a float.
_ALPHA_RANGE = (1e-100, 1e100)


def check_dataset(dataset: Any) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"expected a Feedline data set, not {type(dataset).__name__}: "
            "make one with fl.from_arrays(label=labels), which is all that a partition needs"
        )
    if not len(dataset):
        raise ValueError("the data set has no rows to divide")


def client_count(dataset: Dataset, num_clients: Any, min_size: Any = 1) -> int:
    """`num_clients` as an int, if the data set has `min_size` rows for each."""
    check_dataset(dataset)
    count, min_size = whole_number("num_clients", num_clients, 1), whole_number("min_size", min_size)
    if count * min_size > len(dataset):
        raise ValueError(
            f"{count:,} clients of at least {min_size:,} need {count * min_size:,} rows, "
            f"but the data set has {len(dataset):,}: ask for fewer clients, or fewer rows for each"
        )
    return within_limit(count)


def within_limit(num_clients: Any) -> int:
    count = whole_number("num_clients", num_clients, 1)
    if count > MOST_CLIENTS:
        raise ValueError(f"num_clients may be at most {MOST_CLIENTS:,}, not {count:,}")
    return count


def key_for(seed: Any, *purpose: str | int) -> np.uint64:
    return stream(whole_number("seed", seed), "partition", *purpose)


def number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value}")
    return float(value)


def amounts(name: str, values: Any, shape: tuple[int, ...], meaning: str) -> Array:
    """Finite numbers, none negative, as int64 or float64."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufb":
        raise TypeError(f"{name} must be numbers, {meaning}, not {values!r:.80}")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, {meaning}, but has shape {array.shape}")
    array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)
    wrong = ~np.isfinite(array) | (array < 0)
    if wrong.any():
        raise ValueError(f"{name} must be finite and not negative, but has {array[wrong][0]}")
    return array


def concentrations(name: str, alpha: Any, count: int, each: str) -> Array:
    """A Dirichlet distribution's parameters, from one number for all or one for each."""
    if np.ndim(alpha) == 0:
        return np.full(count, number(name, alpha, *_ALPHA_RANGE))
    alphas = amounts(name, alpha, (count,), f"one for each {each}").astype(np.float64)
    for extreme in (alphas.min(), alphas.max()):
        number(name, extreme, *_ALPHA_RANGE)
    return alphas


def given_sizes(sizes: Any, num_clients: int) -> Array:
    if isinstance(sizes, str) or callable(sizes):
        raise TypeError(f"sizes must be one number a client, as in fl.partition.sizes.linear({num_clients})")
    checked = amounts("sizes", sizes, (num_clients,), "one for each client")
    if not checked.any():
        raise ValueError("sizes are all zero")
    return checked


def client_sizes(
    sizes: Any, rows: int, num_clients: int, min_size: int, seed: int, unit: str = "rows"
) -> tuple[Array, dict[str, int]]:
    """Each client's size, and the repair's report. `sizes` is None, counts (ints) or shares (floats)."""
    if sizes is None:
        counts = even(rows, num_clients)
    else:
        counts = given_sizes(sizes, num_clients)
        if counts.dtype.kind == "f":
            counts = apportion(key_for(seed, "sizes"), counts / counts.max(), rows)
        elif (asked := sum(counts.tolist())) != rows:
            raise ValueError(
                f"sizes add up to {asked:,}, but there are {rows:,} {unit} to divide. "
                "Whole numbers are counts: give floats for shares, or divide a subset of the data set."
            )
    return repair(key_for(seed, "repair"), counts, int(min_size))
