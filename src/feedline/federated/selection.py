"""Which clients take part in a round. The cost is that of the cohort, however many clients there are."""

import math
import numbers

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.order import streams
from feedline.order.samplers import Weighted

SAMPLINGS = ("uniform", "size", "poisson")


class Selection:
    """Draws positions among the clients that have rows."""

    _expected: float

    def __init__(self, sizes: Array, per_round: float, sampling: str) -> None:
        self._sampling = one_of("sampling", sampling, SAMPLINGS)
        self._eligible = np.flatnonzero(sizes)
        if not len(self._eligible):
            raise ValueError("every client is empty, so there is nothing to draw")
        if isinstance(per_round, numbers.Real) and not isinstance(per_round, numbers.Integral):
            if not 0 < per_round <= 1:
                raise ValueError(
                    f"per_round must be a number of clients or a share in (0, 1], not {per_round}"
                )
            self._expected = per_round * len(self._eligible)
        elif whole_number("per_round", per_round, 1) > len(sizes):
            raise ValueError(f"per_round is {per_round}, but there are only {len(sizes):,} clients")
        else:
            self._expected = min(per_round, len(self._eligible))
        self._count = max(round(self._expected), 1)
        self._sizes = sizes[self._eligible]
        self._by_size = Weighted(self._sizes) if sampling == "size" else None

    def draw(self, key: np.uint64) -> Array:
        """Distinct positions, rising."""
        if self._by_size is not None:
            drawn = self._in_proportion_to_size(self._by_size, key)
        elif self._sampling == "poisson":
            drawn = self._independently(key)
        else:
            drawn = streams.shuffled(key, len(self._eligible), np.arange(self._count))
        return self._eligible[np.sort(drawn)]

    def _in_proportion_to_size(self, by_size: Weighted, key: np.uint64) -> Array:
        """One after another without replacement, which is drawing with replacement and passing over repeats."""
        drawn = by_size.order(key).rows_at(np.arange(4 * self._count + 16))
        found = drawn[np.sort(np.unique(drawn, return_index=True)[1])][: self._count]
        if len(found) == self._count:
            return found
        # A few clients hold nearly all rows, or nearly all are wanted: draw the rest from those left.
        weights, missing = self._sizes.copy(), self._count - len(found)
        weights[found] = 0
        rest = Weighted(weights, missing, replacement=False).order(streams.stream(int(key), "rest"))
        return np.concatenate([found, rest.rows_at(np.arange(missing))])

    def _independently(self, key: np.uint64) -> Array:
        """Each client with the same probability. The gaps between those drawn are geometric."""
        population = len(self._eligible)
        if self._expected >= population:
            return np.arange(population)
        scale, count = math.log1p(-self._expected / population), 2 * self._count + 16
        while True:
            gaps = np.minimum(np.log1p(-streams.uniforms_at(key, np.arange(count))) / scale, population)
            drawn = np.cumsum(gaps.astype(np.int64) + 1) - 1
            if drawn[-1] >= population:
                return drawn[drawn < population]
            count *= 2
