"""Which clients take part in a round. The cost is that of the cohort, however many clients there are."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.order import streams
from feedline.order.samplers import Weighted, independently
from feedline.partition.clients import Clients

SAMPLINGS = ("uniform", "size", "poisson")


class Selection:
    """Draws positions among the clients that have rows."""

    _count: int
    _rate: float

    def __init__(self, clients: Clients, per_round: float, sampling: Any, replacement: bool) -> None:
        if not clients.sizes.any():
            raise ValueError("every client is empty, so there is nothing to draw")
        kind = one_of("sampling", sampling, SAMPLINGS) if isinstance(sampling, str) else "weights"
        if kind == "poisson" and replacement:
            raise ValueError(
                'sampling="poisson" draws each client at most once, and cannot go with replacement'
            )
        weights = _checked_weights(clients, sampling) if kind == "weights" else clients.sizes
        self._eligible, self._kind, self._replacement = np.flatnonzero(weights), kind, replacement
        is_weighted = kind in ("size", "weights")
        self._weights = weights[self._eligible] if is_weighted else np.ones(len(self._eligible) * replacement)
        self._weighted = Weighted(self._weights) if len(self._weights) else None
        if isinstance(per_round, numbers.Real) and not isinstance(per_round, numbers.Integral):
            if not 0 < per_round <= 1:
                raise ValueError(
                    f"per_round must be a number of clients or a share in (0, 1], not {per_round}"
                )
            self._count = max(round(per_round * len(self._eligible)), 1)
            self._rate = float(per_round)
        elif whole_number("per_round", per_round, 1) > len(clients) and not replacement:
            raise ValueError(f"per_round is {per_round}, but there are only {len(clients):,} clients")
        else:
            self._count = int(per_round if replacement else min(per_round, len(self._eligible)))
            # Empty clients count, so that a privacy accountant's `per_round / len(clients)` is the true rate.
            self._rate = per_round / len(clients)

    def draw(self, key: np.uint64) -> Array:
        """Rising positions."""
        if self._kind == "poisson":
            drawn = independently(key, len(self._eligible), self._rate)
        elif self._weighted is None:
            drawn = streams.shuffled(key, len(self._eligible), np.arange(self._count))
        elif self._replacement:
            drawn = self._weighted.draw(key).rows_at(np.arange(self._count))
        else:
            drawn = self._without_replacement(self._weighted, key)
        return self._eligible[np.sort(drawn)]

    def _without_replacement(self, weighted: Weighted, key: np.uint64) -> Array:
        """One after another, which is drawing with replacement and passing over repeats."""
        drawn = weighted.draw(key).rows_at(np.arange(4 * self._count + 16))
        found = drawn[np.sort(np.unique(drawn, return_index=True)[1])][: self._count]
        if len(found) == self._count:
            return found
        # A few clients have nearly all the weight, or nearly all are wanted: draw the rest from those left.
        weights, missing = self._weights.copy(), self._count - len(found)
        weights[found] = 0
        rest = Weighted(weights, missing, replacement=False).draw(streams.stream(int(key), "rest"))
        return np.concatenate([found, rest.rows_at(np.arange(missing))])


def _checked_weights(clients: Clients, given: Any) -> Array:
    """A weight for each client, which is 0 for the empty ones."""
    if isinstance(given, Mapping):
        weights = np.zeros(len(clients))
        weights[[clients.position(client) for client in given]] = list(given.values())
    else:
        weights = np.asarray(given, np.float64)
    if weights.shape != (len(clients),) or not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError(
            f"sampling must be one of {list(SAMPLINGS)}, or a finite weight of at least 0 for each of the "
            f"{len(clients):,} clients"
        )
    if not (weights := weights * (clients.sizes > 0)).any():
        raise ValueError("sampling gives no weight to any client that has rows")
    return weights
