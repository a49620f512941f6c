"""Which rows each client of a cohort takes at each step of its local training."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.order import streams
from feedline.order.batching import Batching, Groups
from feedline.order.samplers import Rows
from feedline.order.schedule import Picks
from feedline.order.steps import LAST_MODES, offsets_of, runs
from feedline.partition.clients import Clients
from feedline.partition.ids import Id

Count: TypeAlias = int | Callable[[Id, int], int]
BatchSize: TypeAlias = int | Literal["full"] | Batching | Callable[[Id, int], int | Literal["full"]] | None


@dataclass(frozen=True)
class LocalTraining:
    clients: Clients
    rows: Rows
    seed: int
    batch_size: BatchSize
    epochs: Count
    steps: Count | None
    shuffle: bool
    last: str

    def __post_init__(self) -> None:
        one_of("shuffle", self.shuffle, (True, False))
        one_of("last", self.last, LAST_MODES)
        if not (callable(self.batch_size) or isinstance(self.batch_size, Batching)):
            _batch_size(self.batch_size)
        for name, count in (("local_epochs", self.epochs), ("local_steps", self.steps)):
            if not (callable(count) or (count is None and name == "local_steps")):
                whole_number(name, count, 1)

    @property
    def asks_user(self) -> bool:
        """Users' functions may depend on the training so far, so they are never asked ahead."""
        return any(map(callable, (self.batch_size, self.epochs, self.steps)))

    def members(self, positions: Array, round: int) -> "Members":
        ids = [self.clients.ids[position] for position in positions.tolist()]

        def each(setting: Any, check: Callable[[Any], int]) -> Array:
            if not callable(setting):
                return np.full(len(ids), check(setting))
            values = {client: check(setting(client, round)) for client in dict.fromkeys(ids)}
            return np.array([values[client] for client in ids], np.int64)

        name, length = ("local_epochs", self.epochs) if self.steps is None else ("local_steps", self.steps)
        lengths = each(length, lambda value: whole_number(name, value, 1))
        batch_sizes = each(1 if isinstance(self.batch_size, Batching) else self.batch_size, _batch_size)
        batch_sizes = np.where(batch_sizes > 0, batch_sizes, self.clients.sizes[positions])
        # Keyed by id, so that a client's batches do not depend on who else takes part.
        keys = np.array([streams.stream(self.seed, "local", round, str(client)) for client in ids], np.uint64)
        return Members(positions, keys, batch_sizes, lengths, _earlier_occurrences(positions))

    def batches(self, members: "Members") -> "LocalBatches":
        return (GroupedBatches if isinstance(self.batch_size, Batching) else EvenBatches)(self, members)


@dataclass(frozen=True)
class Members:
    """The places in a cohort, of which a client may have several. Each array has a value for each."""

    positions: Array
    """Among the clients."""
    keys: Array
    batch_sizes: Array
    lengths: Array
    """The local epochs, or the local steps, of one pass."""
    passes: Array
    """How many passes over its rows the client has made before this one, in this round."""

    def alone(self, member: int, passes: int) -> "Members":
        own = [
            array[member : member + 1]
            for array in (self.positions, self.keys, self.batch_sizes, self.lengths)
        ]
        return Members(*own, np.array([passes]))  # type: ignore[call-arg]


class LocalBatches(ABC):
    steps: Array
    """Of each member."""
    largest: int
    """The rows of the largest batch."""

    def __init__(self, training: LocalTraining, members: Members) -> None:
        self.training, self.members = training, members
        self._sizes = training.clients.sizes[members.positions]
        self._starts = training.clients.offsets[members.positions]

    @abstractmethod
    def picks(self, members: Array, steps: Array) -> Picks:
        """The batches that `members` take at `steps`. `chains` has each sample's bucket, if there are any."""

    def _epoch_keys(self, members: Any, epochs: Array) -> tuple[Array, Array]:
        """For the order of each of those local epochs, and for its draws."""
        keys = self.members.keys[members]
        return streams.keys_each(keys, 2 * epochs), streams.keys_each(keys, 2 * epochs + 1)


class EvenBatches(LocalBatches):
    """Each client's batches are of one size, so any of them is worked out alone."""

    def __init__(self, training: LocalTraining, members: Members) -> None:
        super().__init__(training, members)
        whole, rest = np.divmod(self._sizes, members.batch_sizes)
        # A client smaller than a batch keeps its one short batch, so that it never trains on nothing.
        self._per_epoch = np.maximum(whole, 1) if training.last == "drop" else whole + (rest > 0)
        self.steps = members.lengths * (self._per_epoch if training.steps is None else 1)
        self.largest = int(members.batch_sizes.max(initial=1))

    def picks(self, members: Array, steps: Array) -> Picks:
        earlier = (self.members.passes * self.steps)[members]
        epochs, step_in_epoch = np.divmod(earlier + steps, self._per_epoch[members])
        sizes, batch_sizes = self._sizes[members], self.members.batch_sizes[members]
        starts = step_in_epoch * batch_sizes
        counts = np.minimum(sizes - starts, batch_sizes)
        places = positions = runs(starts, counts)
        order_keys, draw_keys = (keys.repeat(counts) for keys in self._epoch_keys(members, epochs))
        if self.training.shuffle:
            places = streams.shuffled_each(order_keys, sizes.repeat(counts), positions)
        rows = self.training.clients.rows[self._starts[members].repeat(counts) + places]
        return Picks(rows, streams.keys_each(draw_keys, positions), counts)


class GroupedBatches(LocalBatches):
    """Batches of unequal size, which are all listed beforehand."""

    def __init__(self, training: LocalTraining, members: Members) -> None:
        super().__init__(training, members)
        each = [self._one_pass(member) for member in range(len(members.keys))]
        nothing = [np.zeros(0, dtype) for dtype in (np.int64, np.uint64, np.int64, np.int64)]
        self._rows, self._keys, self._counts, self._buckets = map(
            np.concatenate, zip(nothing, *each, strict=True)
        )
        self.steps = np.array([len(counts) for _, _, counts, _ in each], np.int64)
        self._first_batch, self._bounds = offsets_of(self.steps), offsets_of(self._counts)
        self.largest = self._batching.largest or int(self._counts.max(initial=1))

    def picks(self, members: Array, steps: Array) -> Picks:
        batches = self._first_batch[members] + steps
        places = runs(self._bounds[batches], self._counts[batches])
        buckets = self._buckets[places] if self._batching.image_sizes else None
        return Picks(self._rows[places], self._keys[places], self._counts[batches], None, buckets)

    @property
    def _batching(self) -> Batching:
        assert isinstance(self.training.batch_size, Batching)
        return self.training.batch_size

    def _one_pass(self, member: int) -> tuple[Array, Array, Array, Array]:
        """The rows, keys, counts and buckets of a member's batches."""
        length, passes = int(self.members.lengths[member]), int(self.members.passes[member])
        if self.training.steps is None:
            epochs = [self._epoch(member, epoch) for epoch in range(passes * length, (passes + 1) * length)]
            first, stop = 0, None
        else:
            epochs, first, stop = [], passes * length, (passes + 1) * length
            while sum(len(counts) for _, _, counts, _ in epochs) < stop:
                epochs.append(self._epoch(member, len(epochs)))
        rows, keys, counts, buckets = map(np.concatenate, zip(*epochs, strict=True))
        part = slice(counts[:first].sum(), counts[:stop].sum())
        return rows[part], keys[part], counts[first:stop], buckets[part]

    def _epoch(self, member: int, epoch: int) -> tuple[Array, Array, Array, Array]:
        training, size = self.training, int(self._sizes[member])
        (order_key,), (draw_key,) = self._epoch_keys([member], np.array([epoch]))
        places = streams.shuffled(order_key, size) if training.shuffle else np.arange(size)
        rows, key = (
            training.clients.rows[self._starts[member] + places],
            streams.stream(int(order_key), "batches"),
        )
        groups: Groups = self._batching.group(
            training.rows, rows, key, training.shuffle, training.last == "drop"
        )
        if not len(groups.counts):  # A client never trains on nothing.
            groups = self._batching.group(training.rows, rows, key, training.shuffle, False)
        buckets = np.zeros(len(groups.rows), np.int64) if groups.buckets is None else groups.buckets
        return groups.rows, streams.keys_at(draw_key, np.arange(len(groups.rows))), groups.counts, buckets


def _batch_size(value: Any) -> int:
    """0 stands for all of a client's rows."""
    return 0 if value in (None, "full", math.inf) else whole_number("batch_size", value, 1)


def _earlier_occurrences(values: Array) -> Array:
    order = values.argsort(kind="stable")
    earlier = np.empty(len(values), np.int64)
    earlier[order] = np.arange(len(values)) - values[order].searchsorted(values[order])
    return earlier
