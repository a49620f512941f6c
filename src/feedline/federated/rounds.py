"""Rounds: federated training's cohorts and local batches, addressed by number."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.engine.engine import Engine
from feedline.engine.facade import EngineFacade
from feedline.engine.options import Options
from feedline.errors import one_of, whole_number
from feedline.federated.cohort import Cohort
from feedline.federated.local import CohortBatches, CohortSchedule, LocalTraining
from feedline.federated.selection import Selection
from feedline.order import streams
from feedline.order.steps import LAST_MODES
from feedline.partition.clients import Clients
from feedline.partition.ids import Id
from feedline.transforms.chain import Chain


class Rounds(EngineFacade):
    """`rounds[r]` maps each client drawn for round r to its batches. It depends only on `seed` and r.

    `per_round` is a number of clients or a share of them, and `sampling` is "uniform", "size" or "poisson".
    Empty clients are never drawn. `client_transform(id)` gives transforms that run before `transform` for
    that client. The other options are the Loader's.
    """

    def __init__(
        self,
        clients: Clients,
        *,
        per_round: float,
        batch_size: int,
        local_epochs: int = 1,
        local_steps: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        sampling: str = "uniform",
        transform: Any = None,
        client_transform: Callable[[Id], Any] | None = None,
        last: str = "keep",
        columns: Sequence[str] | None = None,
        masks: Sequence[str] = (),
        framework: str = "numpy",
        device: Any = "cpu",
        pin_memory: bool = False,
        dtype: Any = "float32",
        layout: str = "chw",
        threads: int | None = None,
        cache: str | bool | int = "auto",
        decode: str = "auto",
        on_error: str = "raise",
    ) -> None:
        if not isinstance(clients, Clients):
            raise TypeError(
                f"Rounds takes Clients, not {type(clients).__name__}: use a function of fl.partition"
            )
        if client_transform is not None and not callable(client_transform):
            raise TypeError("client_transform must be a function from a client's id to its transforms")
        self.clients, self.seed = clients, whole_number("seed", seed)
        self._selection = Selection(clients.sizes, per_round, sampling)
        self._training = LocalTraining(
            whole_number("batch_size", batch_size, 1),
            whole_number("local_epochs", local_epochs, 1),
            None if local_steps is None else whole_number("local_steps", local_steps, 1),
            one_of("shuffle", shuffle, (True, False)),
            one_of("last", last, LAST_MODES),
        )
        self._transform, self._client_transform = transform, client_transform
        # The engine sizes its work by one chain: that of the first client with rows will do.
        typical = self._transforms_of(clients.ids[int(np.flatnonzero(clients.sizes)[0])])
        options = Options(
            typical,
            columns,
            masks,
            framework,
            device,
            pin_memory,
            dtype,
            layout,
            threads,
            cache,
            decode,
            on_error,
            chains_differ=client_transform is not None,
        )
        self._engine = Engine(clients.dataset, options)

    def __getitem__(self, round: int) -> Cohort:
        round = whole_number("a round's number", round)
        return self._cohort(round, self._drawn(round), drawn=True)

    def __iter__(self) -> Iterator[Cohort]:
        """Rounds 0, 1, 2 and so on, without end."""
        round = 0
        while True:
            yield self[round]
            round += 1

    def __repr__(self) -> str:
        return (
            f"Rounds({len(self.clients):,} clients, batch_size={self._training.batch_size}, seed={self.seed})"
        )

    def cohort(self, round: int, ids: Iterable[Id]) -> Cohort:
        """The clients that the caller chose, in that order. Each has the batches that it would have if drawn."""
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise TypeError(f"ids must be a list of clients, as in rounds.cohort({round}, [{ids!r}])")
        positions = np.array([self.clients.position(client) for client in ids], np.int64)
        if len(np.unique(positions)) < len(positions):
            raise ValueError("a cohort cannot have the same client twice")
        if empty := [
            self.clients.ids[position] for position in positions[self.clients.sizes[positions] == 0]
        ]:
            raise ValueError(
                f"clients {empty} are empty, and would train on nothing: leave them out of the cohort"
            )
        return self._cohort(whole_number("a round's number", round), positions, drawn=False)

    def _drawn(self, round: int) -> Array:
        return self._selection.draw(streams.stream(self.seed, "cohort", round))

    def _cohort(self, round: int, positions: Array, drawn: bool) -> Cohort:
        batches = CohortBatches(self.clients, positions, self._training, self.seed, round)
        schedule = functools.partial(self._schedule, round, batches, drawn)
        return Cohort(self._engine, batches, functools.cache(schedule))

    def _schedule(self, round: int, batches: CohortBatches, drawn: bool, stacked: bool) -> CohortSchedule:
        @functools.cache
        def following() -> CohortSchedule | None:
            if not drawn:
                return None
            later = CohortBatches(self.clients, self._drawn(round + 1), self._training, self.seed, round + 1)
            return self._schedule(round + 1, later, False, stacked)

        chains = (
            None if self._client_transform is None else [self._chain_of(client) for client in batches.ids]
        )
        return CohortSchedule(batches, stacked, chains, following)

    def _transforms_of(self, client: Id) -> Any:
        return [self._client_transform and self._client_transform(client), self._transform]

    def _chain_of(self, client: Id) -> Chain:
        chain, usual = Chain(self._transforms_of(client)), self._engine.pipeline.chain
        if (chain.views, chain.per_batch) != (usual.views, usual.per_batch):
            raise ValueError("Views and batch transforms go in transform=, not in client_transform")
        if chain.per_image and not self._engine.pipeline.feeds:
            raise ValueError('client_transform applies to the column "image", which the batch lacks')
        return chain
