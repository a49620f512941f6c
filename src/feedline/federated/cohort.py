"""A round's clients, and their batches."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from feedline.engine.engine import Engine
from feedline.federated.local import CohortBatches, CohortSchedule
from feedline.partition.ids import Id, Ids


class Batches:
    """Iterable and sized. Iterating again gives the same batches, newly rendered."""

    def __init__(self, engine: Engine, schedule: CohortSchedule, first: int, stop: int) -> None:
        self._engine, self._schedule, self._first, self._stop = engine, schedule, first, stop

    def __len__(self) -> int:
        return self._stop - self._first

    def __iter__(self) -> Iterator[Any]:
        return self._engine.batches(self._schedule, self._first, self._stop)


class Cohort(Mapping[Id, Batches]):
    """Maps the id of each client in a round to its batches."""

    def __init__(
        self, engine: Engine, batches: CohortBatches, schedule: Callable[[bool], CohortSchedule]
    ) -> None:
        """`schedule` gives the stacked or the plain one."""
        self._engine, self._schedule = engine, schedule
        self.ids = Ids(batches.ids)
        self.sizes = batches.sizes
        """The number of rows of each of `ids`: the weights of federated averaging."""

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Id]:
        return iter(self.ids)

    def __getitem__(self, client: Id) -> Batches:
        member = self.ids.find(client)
        if member < 0:
            raise KeyError(
                f"client {client!r} is not in this cohort: choose it with rounds.cohort(r, [{client!r}])"
            )
        schedule = self._schedule(False)
        return Batches(self._engine, schedule, *schedule.offsets[member : member + 2].tolist())

    def __repr__(self) -> str:
        return f"Cohort({len(self):,} clients, {self.sizes.sum():,} rows)"

    def stacked(self) -> Batches:
        """One batch a step, shaped (clients, batch, ...) in the order of `ids`, until the longest client ends.

        Places without a sample are zero, and False in the last field, `valid`.
        """
        schedule = self._schedule(True)
        return Batches(self._engine, schedule, 0, schedule.steps)
