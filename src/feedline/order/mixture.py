"""Mixing the sources of a concatenation in exact shares, as a pure function of the position."""

import math
import numbers
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import suggestion, whole_number
from feedline.order import streams
from feedline.order.samplers import Order, Rows, Sampler
from feedline.order.steps import offsets_of

_MOST_SAMPLES = 10**15


class Mix(Sampler):
    """A sampler that mixes the sources of a concatenation in exact shares.

    The sources are spread evenly, so every stretch of an epoch has their shares too. Each goes through all its
    rows, shuffled, before any comes again, and carries on from one epoch to the next.

    Parameters
    ----------
    weights : dict
        A weight for every source, by name. Only their ratios matter, and 0 leaves a source out.
    num_samples : int, optional
        The length of an epoch, up to 10**15; it costs no time or memory. By default, that of the data set.
    column : str
        The column that names each row's source.

    Examples
    --------
    >>> both = fl.concat({"web": fl.from_arrays(x=[1] * 50), "code": fl.from_arrays(x=[2] * 5)})
    >>> loader = fl.Loader(both, 4, sampler=fl.Mix({"web": 0.75, "code": 0.25}, num_samples=10**12))
    >>> sorted(next(iter(loader)).x.tolist())
    [1, 1, 1, 2]
    """

    def __init__(
        self,
        weights: Mapping[str, float] | Mapping[int, float],
        num_samples: int | None = None,
        *,
        column: str = "source",
    ) -> None:
        if not isinstance(weights, Mapping):
            raise TypeError(
                "Mix takes a weight for each source by name, as in Mix({'web': 0.7, 'code': 0.3})"
            )
        for name, weight in weights.items():
            if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
                raise ValueError(
                    f"the weight of {name!r} must be a finite number, not negative: got {weight!r}"
                )
        if not any(weights.values()):
            raise ValueError("Mix needs a source with a weight above zero")
        if num_samples is not None and whole_number("num_samples", num_samples, 1) > _MOST_SAMPLES:
            raise ValueError(f"num_samples must be at most 10**15, not {num_samples:,}")
        # Sorted, so that the order does not depend on how the dict was written.
        self.weights: dict[Any, float] = {
            name: float(weight) for name, weight in sorted(weights.items(), key=lambda item: str(item[0]))
        }
        self.num_samples = None if num_samples is None else int(num_samples)
        self.column = column

    def __repr__(self) -> str:
        return f"Mix({self.weights}, num_samples={self.num_samples})"

    def identity(self) -> list[Array]:
        names = [streams.stream(self.column, str(name)) for name in self.weights]
        return [np.array(names), np.array([*self.weights.values()]), np.array([self.num_samples or 0])]

    def check(self, rows: Rows) -> None:
        self.order(rows, 0, 0)

    def order(self, rows: Rows, seed: int, epoch: int) -> Order:
        sources = self._sources(rows)
        total = self.num_samples or len(rows)
        counts = _apportioned([self.weights[name] for name in sources], total)
        if 0 in counts:
            raise ValueError(
                f"the share of {list(sources)[counts.index(0)]!r} is less than one of {total:,} samples, so it "
                "would never be seen: raise num_samples"
            )
        members, bounds = list(sources.values()), offsets_of(counts)
        keys = np.array([streams.stream(seed, "mix", str(name)) for name in sources])
        sizes = np.array([len(own) for own in members])
        earlier = [divmod(epoch * count, len(own)) for count, own in zip(counts, members, strict=True)]
        passes_before, places_before = np.array(earlier).T

        def rows_at(positions: Array) -> Array:
            source, drawn = _interleaved(bounds, positions)
            passes, places = np.divmod(places_before[source] + drawn, sizes[source])
            pass_keys = streams.keys_each(keys[source], passes_before[source] + passes)
            chosen = streams.shuffled_each(pass_keys, sizes[source], places)
            for number in np.unique(source).tolist():
                own, inside = members[number], source == number
                chosen[inside] = (
                    own.start + chosen[inside] * own.step if isinstance(own, range) else own[chosen[inside]]
                )
            return chosen

        return Order(total, rows_at)

    def _sources(self, rows: Rows) -> dict[str | int, Array | range]:
        """The rows of each source that has a weight above zero."""
        groups = rows.groups(self.column)
        for name, weight in self.weights.items():
            if weight and not len(groups.get(name, ())):
                raise ValueError(
                    f"Mix gives weight to {name!r}, but no row has that {self.column}: there are "
                    f"{[name for name in groups if len(groups[name])][:20]}.{suggestion(name, set(groups) - {name})}"
                )
        if unweighted := [name for name, own in groups.items() if len(own) and name not in self.weights]:
            raise ValueError(f"Mix has no weight for {unweighted[:20]}: to leave a source out, give it 0")
        return {name: groups[name] for name, weight in self.weights.items() if weight}


def _apportioned(weights: list[float], total: int) -> list[int]:
    """Whole numbers in proportion to `weights` that sum to `total`, by largest remainders."""
    scale = total / sum(map(Fraction, weights), Fraction())
    quotas = [Fraction(weight) * scale for weight in weights]
    counts = [math.floor(quota) for quota in quotas]
    for place in sorted(range(len(counts)), key=lambda place: counts[place] - quotas[place])[
        : total - sum(counts)
    ]:
        counts[place] += 1
    return counts


def _interleaved(bounds: Array, positions: Array) -> tuple[Array, Array]:
    """The source at each position, and how often it has come before. Source s comes `diff(bounds)[s]` times.

    The sources are halved again and again, and the halves take turns as Bresenham's line does. Each halving
    is off by at most half a sample.
    """
    low, high = np.zeros(len(positions), np.int64), np.full(len(positions), len(bounds) - 1)
    places = positions.astype(np.int64)
    for _ in range((len(bounds) - 2).bit_length()):
        middle = (low + high + 1) // 2
        share, total = bounds[middle] - bounds[low], bounds[high] - bounds[low]
        # The product may pass 64 bits, but wraps around: the remainder beside an estimate is still exact.
        estimate = (places * (share / total)).astype(np.int64)
        correction, remainder = np.divmod(places * share + total // 2 - estimate * total, total)
        lower_before, is_lower = estimate + correction, remainder + share >= total
        places = np.where(is_lower, lower_before, places - lower_before)
        low, high = np.where(is_lower, low, middle), np.where(is_lower, middle, high)
    return low, places
