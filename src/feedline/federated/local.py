"""The batches of a cohort's local training, as a schedule for the engine."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.order import streams
from feedline.order.schedule import Schedule, Span
from feedline.order.steps import offsets_of, runs
from feedline.partition.clients import Clients
from feedline.transforms.chain import Chain


@dataclass(frozen=True)
class LocalTraining:
    batch_size: int
    epochs: int
    steps: int | None
    shuffle: bool
    last: str


class CohortBatches:
    """Which rows each client of a cohort takes at each of its steps. A member is a place in the cohort."""

    def __init__(
        self, clients: Clients, positions: Array, training: LocalTraining, seed: int, round: int
    ) -> None:
        self.training, self.identity = training, (round, positions.tobytes())
        self.ids = [clients.ids[position] for position in positions.tolist()]
        self.sizes = clients.sizes[positions]
        self._rows, self._starts = clients.rows, clients.offsets[positions]
        # Keyed by id, so that a client's batches do not depend on who else takes part.
        self._keys = np.array([streams.stream(seed, "local", round, str(id)) for id in self.ids], np.uint64)
        whole, rest = np.divmod(self.sizes, training.batch_size)
        # A client smaller than a batch keeps its one short batch, so that it never trains on nothing.
        self._per_epoch = np.maximum(whole, 1) if training.last == "drop" else whole + (rest > 0)
        self.steps = (
            self._per_epoch * training.epochs
            if training.steps is None
            else np.full(len(positions), training.steps)
        )

    def samples(self, members: Array, steps: Array) -> tuple[Array, Array, Array]:
        """The rows and keys of the batches that `members` take at `steps`, and the size of each batch."""
        epochs, step_in_epoch = np.divmod(steps, self._per_epoch[members])
        sizes, starts = self.sizes[members], step_in_epoch * self.training.batch_size
        counts = np.minimum(sizes - starts, self.training.batch_size)
        positions = runs(starts, counts)
        order_keys, draw_keys = (
            streams.keys_each(self._keys[members], 2 * epochs + use).repeat(counts) for use in (0, 1)
        )
        places = (
            streams.shuffled_each(order_keys, sizes.repeat(counts), positions)
            if self.training.shuffle
            else positions
        )
        return (
            self._rows[self._starts[members].repeat(counts) + places],
            streams.keys_each(draw_keys, positions),
            counts,
        )


class CohortSchedule(Schedule):
    """One client after another; or, stacked, one batch of every client at each step."""

    def __init__(
        self,
        batches: CohortBatches,
        stacked: bool,
        chains: list[Chain] | None,
        following: Callable[[], "CohortSchedule | None"],
    ) -> None:
        self._batches, self._stacked, self._chains, self._following = batches, stacked, chains, following
        self.offsets = offsets_of(batches.steps)
        """Unstacked, member m has the batches offsets[m]..offsets[m + 1]-1."""
        self.identity: Hashable = (*batches.identity, stacked)
        self.steps = int(batches.steps.max(initial=0) if stacked else self.offsets[-1])
        size = batches.training.batch_size
        self.batch_shape = (max(len(batches.ids), 1), size) if stacked else (size,)
        self.padded = stacked or batches.training.last == "pad"

    def span(self, first: int, stop: int) -> Span:
        numbers = np.arange(first, stop)
        if self._stacked:
            batch_of, members = np.nonzero(numbers[:, None] < self._batches.steps)
            rows, keys, counts = self._batches.samples(members, numbers[batch_of])
            totals = np.bincount(batch_of, counts, len(numbers)).astype(np.int64)
            places = runs(members * self.batch_shape[1], counts)
        else:
            members = self.offsets.searchsorted(numbers, "right") - 1
            rows, keys, counts = self._batches.samples(members, numbers - self.offsets[members])
            totals, places = counts, None
        return Span(rows, keys, totals, places, None if self._chains is None else members.repeat(counts))

    def following(self) -> "CohortSchedule | None":
        return self._following()

    def chain_of(self, owner: int) -> Chain:
        assert self._chains is not None
        return self._chains[owner]
