"""A cohort's local batches, as a schedule for the engine."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from feedline.federated.local import LocalBatches
from feedline.order.schedule import Picks, Schedule
from feedline.order.steps import offsets_of, runs
from feedline.transforms.chain import Chain


class CohortSchedule(Schedule):
    """One client after another; or, stacked, one batch of every client at each step."""

    def __init__(
        self,
        batches: LocalBatches,
        round: int,
        stacked: bool,
        chains: Sequence[Sequence[Chain]] | None,
        following: Callable[[], "CohortSchedule | None"] | None,
    ) -> None:
        """`chains` has one for each member and bucket, where they differ."""
        self._batches, self._stacked, self._chains, self._following = batches, stacked, chains, following
        self.offsets = offsets_of(batches.steps)
        """Unstacked, member m has the batches offsets[m]..offsets[m + 1]-1."""
        self.identity = (round, stacked, *(array.tobytes() for array in vars(batches.members).values()))
        self.seed, self.epoch = batches.training.seed, round
        self.is_read_in_order = stacked or len(batches.steps) == 1
        self.steps = int(batches.steps.max(initial=0) if stacked else self.offsets[-1])
        self.batch_shape = (max(len(batches.steps), 1), batches.largest) if stacked else (batches.largest,)
        self.padded = stacked or batches.training.last == "pad"

    def apart_until(self, stop: int) -> "CohortSchedule":
        """The same batches before `stop`, sharing nothing that was prefetched for another schedule."""
        apart = copy.copy(self)
        apart.identity, apart.steps = object(), stop
        return apart

    def picks(self, first: int, stop: int) -> Picks:
        numbers = np.arange(first, stop)
        if self._stacked:
            batch_of, members = np.nonzero(numbers[:, None] < self._batches.steps)
            own = self._batches.picks(members, numbers[batch_of])
            totals = np.bincount(batch_of, own.counts, len(numbers)).astype(np.int64)
            picks = own._replace(counts=totals, places=runs(members * self.batch_shape[1], own.counts))
        else:
            members = self.offsets.searchsorted(numbers, "right") - 1
            picks = own = self._batches.picks(members, numbers - self.offsets[members])
        if self._chains is None:
            return picks
        buckets = 0 if own.chains is None else own.chains
        return picks._replace(chains=members.repeat(own.counts) * len(self._chains[0]) + buckets)

    def following(self) -> "CohortSchedule | None":
        return None if self._following is None else self._following()

    def chain(self, number: int) -> Chain:
        assert self._chains is not None
        member, bucket = divmod(number, len(self._chains[0]))
        return self._chains[member][bucket]
