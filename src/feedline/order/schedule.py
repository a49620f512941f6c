"""What the engine is asked to load: a sequence of batches, of which it can be told any run."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

from feedline.aliases import Array


class Span(NamedTuple):
    """The samples of consecutive batches."""

    rows: Array
    keys: Array
    """The uint64 that each sample's random draws come from."""
    counts: Array
    """The number of samples in each batch."""
    places: Array | None = None
    """Each sample's place in its padded batch. By default they fill it from the front."""
    owners: Array | None = None
    """Each sample's client, where clients have transforms of their own."""


class Schedule(ABC):
    identity: Hashable
    """Equal for schedules of the same batches, so that what was prefetched is found again."""
    steps: int
    batch_shape: tuple[int, ...]
    """Of a full batch: (batch size,), or (clients, batch size)."""
    padded: bool
    """Whether every batch has that shape, and a field `valid`."""

    @abstractmethod
    def span(self, first: int, stop: int) -> Span:
        """Batches first..stop-1."""

    @abstractmethod
    def following(self) -> "Schedule | None":
        """What will probably be asked for next."""

    def chain_of(self, owner: int) -> Any:
        """The transforms of one of `Span.owners`."""
        raise NotImplementedError
