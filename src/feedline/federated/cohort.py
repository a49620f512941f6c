"""A round's clients, and their batches."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.data.dataset import Dataset
from feedline.engine.engine import Engine
from feedline.federated.edits import Edits
from feedline.federated.local import Members
from feedline.federated.schedule import CohortSchedule
from feedline.order.steps import runs
from feedline.partition.clients import Clients
from feedline.partition.ids import Id, Ids

Stretch = tuple[CohortSchedule, int, int]
"""A schedule, and the first batch of a pass in it and the one after its last."""


class Batches:
    """One client's batches in one round. Each loop over them is the next of its local epochs or steps."""

    def __init__(
        self,
        engine: Engine,
        stretch: Callable[[int], Stretch],
        dataset: Callable[[], Dataset],
        is_edited: Callable[[], bool],
    ) -> None:
        """`is_edited` tells whether what was prefetched before a loop may be out of date."""
        self._engine, self._stretch, self._dataset = engine, functools.lru_cache(1)(stretch), dataset
        self._is_edited, self._passes = is_edited, 0

    def __len__(self) -> int:
        _, first, stop = self._stretch(max(self._passes - 1, 0))
        return stop - first

    def __iter__(self) -> Iterator[Any]:
        self._passes += 1
        schedule, first, stop = self._stretch(self._passes - 1)
        if self._engine.pipeline.can_change and self._is_edited():
            schedule = schedule.apart_until(stop)
        yield from self._engine.batches(schedule, first, stop)

    @property
    def dataset(self) -> Dataset:
        """The client's rows, as for `len(batches.dataset)`."""
        return self._dataset()


class Cohort(Mapping[Id, Batches]):
    """Maps the id of each client in a round to its batches. A client that was drawn twice is listed twice."""

    def __init__(
        self,
        engine: Engine,
        clients: Clients,
        members: Members,
        schedule: Callable[[Members | None, bool], CohortSchedule],
    ) -> None:
        """`schedule` gives the stacked or the plain one, of other members or, for None, of these."""
        self._engine, self._clients, self._members, self._schedule = engine, clients, members, schedule
        self.ids = Ids(clients.ids[position] for position in members.positions.tolist())
        self.sizes = clients.sizes[members.positions]
        """The number of rows of each of `ids`: the weights of federated averaging."""
        self._plain = functools.cache(functools.partial(schedule, None, False))
        self._edits = functools.cache(functools.partial(_edits_from_now, engine, clients, members))
        self._batches: dict[int, Batches] = {}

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
        if member not in self._batches:
            stretch = functools.partial(_client_pass, self._members, member, self._plain, self._schedule)
            dataset = functools.cache(functools.partial(self._clients.__getitem__, self.ids[member]))
            edits = self._edits
            self._batches[member] = Batches(self._engine, stretch, dataset, lambda: edits().may_reach(member))
        return self._batches[member]

    def __repr__(self) -> str:
        return f"Cohort({len(self):,} clients, {self.sizes.sum():,} rows)"

    def stacked(self) -> Batches:
        """Take one batch of every client at each step, until the longest client ends.

        Returns
        -------
        Batches
            Shaped (clients, batch, ...), in the order of `ids`. Places without a sample are zero, and False in
            the last field, `valid`.

        Examples
        --------
        >>> clients = fl.partition.iid(fl.from_arrays(x=np.arange(12)), 3)
        >>> [batch.x.shape for batch in fl.Rounds(clients, per_round=2, batch_size=3)[0].stacked()]
        [(2, 3), (2, 3)]
        """
        self._engine.check_padding(stacked=True)
        members, clients, make = self._members, self._clients, self._schedule

        def stretch(passes: int) -> Stretch:
            times = Counter(members.positions.tolist())
            earlier = passes * np.array(
                [times[position] for position in members.positions.tolist()], np.int64
            )
            schedule = make(replace(members, passes=members.passes + earlier) if passes else None, True)
            return schedule, 0, schedule.steps

        def dataset() -> Dataset:
            return clients.dataset.subset(clients.rows[runs(clients.offsets[members.positions], self.sizes)])

        return Batches(self._engine, stretch, dataset, is_edited=lambda: True)


def _edits_from_now(engine: Engine, clients: Clients, members: Members) -> Edits:
    bounds = clients.offsets
    return Edits(engine, [clients.rows[bounds[own] : bounds[own + 1]] for own in members.positions.tolist()])


def _client_pass(
    members: Members,
    member: int,
    plain: Callable[[], CohortSchedule],
    schedule: Callable[[Members, bool], CohortSchedule],
    passes: int,
) -> Stretch:
    """The cohort's own schedule has a pass for each time that the client was drawn. Later ones stand alone."""
    for place in np.flatnonzero(members.positions == members.positions[member])[passes : passes + 1]:
        return plain(), int(plain().offsets[place]), int(plain().offsets[place + 1])
    alone = schedule(members.alone(member, passes), False)
    return alone, 0, alone.steps
