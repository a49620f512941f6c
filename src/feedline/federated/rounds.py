"""Rounds: federated training's cohorts and local batches, addressed by number."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
import numpy.typing as npt

from feedline.aliases import Array
from feedline.engine.options import (
    Cache,
    Collate,
    Decode,
    Framework,
    ImageLayout,
    OnError,
    Options,
    Transforms,
)
from feedline.errors import whole_number
from feedline.federated.cohort import Cohort
from feedline.federated.local import BatchSize, Count, LocalTraining, Members
from feedline.federated.schedule import CohortSchedule
from feedline.federated.selection import Selection
from feedline.loader.buckets import for_each_bucket, has_buckets
from feedline.loader.columns import engine_for
from feedline.loader.facade import EngineFacade
from feedline.loader.rows import DatasetRows
from feedline.order import streams
from feedline.order.steps import Last
from feedline.partition.clients import Clients
from feedline.partition.ids import Id
from feedline.transforms.chain import Chain


class Rounds(EngineFacade):
    """Federated training's rounds: `rounds[r]` maps each client drawn for round r to its batches.

    What a round holds depends only on `seed` and r. Empty clients are never drawn.

    Parameters
    ----------
    clients : Clients
        From a function of `fl.partition`.
    per_round : int or float
        A number of clients, or a share of them.
    batch_size : int, "full", ByLength, Buckets, Poisson or callable
        "full", or None, is all of a client's rows. A function is called with a client's id and the round.
    local_epochs : int or callable
        The passes over its rows that one loop over a client's batches makes, or a function as for `batch_size`.
    local_steps : int or callable, optional
        In place of `local_epochs`: exactly this many batches, going on into further epochs as needed.
    shuffle : bool
        Whether each local epoch has an order of its own.
    seed : int
        Of the cohorts, the orders and the transforms' draws.
    sampling : {"uniform", "size", "poisson"}, or a weight for each client
        How a cohort is drawn. With "poisson", each client takes part independently, with the probability
        `per_round`, or `per_round / len(clients)`. Weights are in the order of `clients.ids`, or a dict by id.
    replacement : bool
        Whether a client can be drawn more than once in a round. It then has other batches each time.
    transform : list of transforms, optional
        As for `Loader`.
    client_transform : callable, optional
        From a client's id to the transforms that run before `transform` for that client.
    last : {"keep", "drop", "pad"}
        What becomes of the short last batch of each local epoch. A client's only batch is never dropped.
    columns, masks, collate, pad, framework, device, pin_memory, dtype, layout
        What a batch holds, and in what form: as for `Loader`.
    threads, workers, cache, decode, on_error
        How batches are made: as for `Loader`.

    Examples
    --------
    >>> clients = fl.partition.iid(fl.from_arrays(x=np.zeros((100, 3)), label=np.arange(100) % 2), 10)
    >>> rounds = fl.Rounds(clients, per_round=2, batch_size=4)
    >>> [[len(labels) for x, labels in batches] for client, batches in rounds[0].items()]
    [[4, 4, 2], [4, 4, 2]]
    """

    def __init__(
        self,
        clients: Clients,
        *,
        per_round: float,
        batch_size: BatchSize,
        local_epochs: Count = 1,
        local_steps: Count | None = None,
        shuffle: bool = True,
        seed: int = 0,
        sampling: Literal["uniform", "size", "poisson"] | npt.ArrayLike | Mapping[Id, float] = "uniform",
        replacement: bool = False,
        transform: Transforms = None,
        client_transform: Callable[[Id], Transforms] | None = None,
        last: Last = "keep",
        columns: Sequence[str] | None = None,
        masks: Sequence[str] = (),
        collate: Collate = None,
        pad: Mapping[str, float] | None = None,
        framework: Framework = "numpy",
        device: object = "cpu",
        pin_memory: bool = False,
        dtype: npt.DTypeLike = "float32",
        layout: ImageLayout = "chw",
        threads: int | None = None,
        workers: int = 0,
        cache: Cache = "auto",
        decode: Decode = "auto",
        on_error: OnError = "raise",
    ) -> None:
        if not isinstance(clients, Clients):
            raise TypeError(
                f"Rounds takes Clients, not {type(clients).__name__}: use a function of fl.partition"
            )
        if client_transform is not None and not callable(client_transform):
            raise TypeError("client_transform must be a function from a client's id to its transforms")
        self._selection = Selection(clients, per_round, sampling, replacement)
        rows, seed = DatasetRows(clients.dataset), whole_number("seed", seed)
        self._training = LocalTraining(
            clients, rows, seed, batch_size, local_epochs, local_steps, shuffle, last
        )
        self._transform, self._client_transform = transform, client_transform
        options = Options(
            # The engine sizes its work by one chain: that of the first client with rows will do.
            transform=self._transforms_of(clients.ids[int(np.flatnonzero(clients.sizes)[0])])[0],
            collate=collate,
            pad=pad,
            framework=framework,
            device=device,
            pin_memory=pin_memory,
            dtype=dtype,
            layout=layout,
            threads=threads,
            workers=workers,
            cache=cache,
            decode=decode,
            on_error=on_error,
            chains_differ=client_transform is not None or has_buckets(batch_size),
        )
        self._engine = engine_for(clients.dataset, columns, masks, options)
        if last == "pad":
            self._engine.check_padding()

    def __getitem__(self, round: int) -> Cohort:
        round = whole_number("a round's number", round)
        return self._cohort(round, self._drawn(round), is_drawn=True)

    def __iter__(self) -> Iterator[Cohort]:
        """Rounds 0, 1, 2 and so on, without end."""
        return map(self.__getitem__, itertools.count())

    def __repr__(self) -> str:
        return (
            f"Rounds({len(self.clients):,} clients, batch_size={self._training.batch_size}, seed={self.seed})"
        )

    @property
    def clients(self) -> Clients:
        """As given."""
        return self._training.clients

    @property
    def seed(self) -> int:
        """As given."""
        return self._training.seed

    def cohort(self, round: int, ids: Iterable[Id]) -> Cohort:
        """Choose a round's clients yourself. Each has the batches that it would have if it were drawn.

        Parameters
        ----------
        round : int
            The round's number.
        ids : iterable of int or str
            The clients, in order. One that comes again has its next local epochs then.

        Returns
        -------
        Cohort
            A mapping from each id to its batches.

        Examples
        --------
        >>> rounds = fl.Rounds(fl.partition.iid(fl.from_arrays(x=np.arange(12)), 3), per_round=1, batch_size=2)
        >>> {client: len(batches) for client, batches in rounds.cohort(5, [2, 0]).items()}
        {2: 2, 0: 2}
        """
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise TypeError(f"ids must be a list of clients, as in rounds.cohort({round}, [{ids!r}])")
        clients = self.clients
        positions = np.array([clients.position(client) for client in ids], np.int64)
        if empty := [clients.ids[position] for position in positions[clients.sizes[positions] == 0]]:
            raise ValueError(
                f"clients {empty} are empty, and would train on nothing: leave them out of the cohort"
            )
        return self._cohort(whole_number("a round's number", round), positions, is_drawn=False)

    def _drawn(self, round: int) -> Array:
        return self._selection.draw(streams.stream(self.seed, "cohort", round))

    def _cohort(self, round: int, positions: Array, is_drawn: bool) -> Cohort:
        members = self._training.members(positions, round)
        runs_on = is_drawn and not self._training.asks_user and self._client_transform is None

        def schedule(others: Members | None, stacked: bool) -> CohortSchedule:
            return self._schedule(round, others or members, stacked, runs_on and others is None)

        return Cohort(self._engine, self.clients, members, schedule)

    def _schedule(self, round: int, members: Members, stacked: bool, runs_on: bool) -> CohortSchedule:
        @functools.cache
        def following() -> CohortSchedule:
            later = self._training.members(self._drawn(round + 1), round + 1)
            return self._schedule(round + 1, later, stacked, runs_on=False)

        chains = None
        if self._engine.options.chains_differ:
            chains = [self._chains_of(self.clients.ids[position]) for position in members.positions.tolist()]
        schedule = CohortSchedule(
            self._training.batches(members), round, stacked, chains, following if runs_on else None
        )
        # What an earlier look at this round prefetched may be out of date.
        return schedule.apart_until(schedule.steps) if self._engine.pipeline.can_change else schedule

    def _transforms_of(self, client: Id) -> list[Transforms]:
        """For each bucket, or else just one list."""
        own = self._client_transform and self._client_transform(client)
        return for_each_bucket(self._training.batch_size, [own, self._transform])

    def _chains_of(self, client: Id) -> list[Chain]:
        chains, pipeline = list(map(Chain, self._transforms_of(client))), self._engine.pipeline
        if (chains[0].views, chains[0].per_batch) != (pipeline.chain.views, pipeline.chain.per_batch):
            raise ValueError("Views and batch transforms go in transform=, not in client_transform")
        if chains[0].per_image and pipeline.leader is None:
            raise ValueError("client_transform applies to images, which the batch lacks")
        return chains
