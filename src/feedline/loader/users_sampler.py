"""Samplers that are the user's own code: functions of the epoch, and objects such as PyTorch's."""

import base64
import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import checked_rows


class Draw(NamedTuple):
    """What a sampler gave for one epoch."""

    rows: Array
    counts: Array | None
    """Of each batch, from a batch sampler."""
    generator: Array | None
    """The state in which that left its PyTorch generator, if it has one."""

    def encoded(self) -> dict[str, Any]:
        return {name: None if array is None else _encoded(array) for name, array in self._asdict().items()}

    @classmethod
    def decoded(cls, stored: dict[str, Any]) -> "Draw":
        rows, counts, generator = (stored[name] and _decoded(*stored[name]) for name in cls._fields)
        return cls(rows, counts, generator)


class UsersSampler:
    """It may depend on the training so far, so it is asked once an epoch, and never ahead."""

    def __init__(self, sampler: Any, length: int, gives_batches: bool = False) -> None:
        self._sampler, self._length, self._gives_batches = sampler, length, gives_batches
        # A batch sampler leaves the epoch and the generator to the sampler inside it.
        inner = getattr(sampler, "sampler", sampler)
        self.inner = inner if gives_batches and not hasattr(sampler, "set_epoch") else sampler
        self.follows_epoch = hasattr(self.inner, "set_epoch")
        """Whether it is told the epoch, and so gives the same rows again for the same number."""
        self._epoch_left = self._own_epoch()
        self._script_sets_epoch = any(self._epoch_left)
        self._held: tuple[int, Draw] | None = None

    @property
    def is_function(self) -> bool:
        return callable(self._sampler)

    def draw(self, epoch: int) -> Draw:
        if self._own_epoch() != self._epoch_left:
            self._script_sets_epoch, self._held = True, None
        if self._held is None or self._held[0] != epoch:
            if not self._script_sets_epoch:
                self.set_epoch(epoch)
            self._held = epoch, self._ask(epoch)
            self._epoch_left = self._own_epoch()
        return self._held[1]

    def set_epoch(self, epoch: int) -> None:
        if self.follows_epoch:
            self.inner.set_epoch(epoch)
            self._epoch_left, self._held = self._own_epoch(), None

    def hold(self, epoch: int, draw: Draw | None) -> None:
        """Give `draw` if `epoch` is asked for next. With None, the sampler is asked anew."""
        self._held = None if draw is None else (epoch, draw)

    @contextlib.contextmanager
    def holding(self, epoch: int, draw: Draw | None) -> Iterator[None]:
        """`hold`, within the block alone."""
        held = self._held
        self.hold(epoch, draw)
        try:
            yield
        finally:
            self._held = held

    def restore(self, epoch: int, draw: Draw) -> None:
        checked_rows("the state's sampler", draw.rows, self._length)
        self.hold(epoch, draw)
        if draw.generator is not None and (generator := self._generator()) is not None:
            generator.set_state(sys.modules["torch"].from_numpy(draw.generator.astype(np.uint8)))

    def _ask(self, epoch: int) -> Draw:
        rows, counts = self._sampler(epoch) if self.is_function else list(self._sampler), None
        if self._gives_batches:
            batches = [checked_rows("each batch of a batch sampler", batch, self._length) for batch in rows]
            rows = np.concatenate([np.zeros(0, np.int64), *batches])
            counts = np.array(list(map(len, batches)), np.int64)
        generator = self._generator()
        state = None if generator is None else generator.get_state().numpy()
        return Draw(checked_rows("sampler", rows, self._length), counts, state)

    def _generator(self) -> Any:
        generator, torch = getattr(self.inner, "generator", None), sys.modules.get("torch")
        return generator if torch is not None and isinstance(generator, torch.Generator) else None

    def _own_epoch(self) -> list[int]:
        """The epoch that the sampler believes it is in. A change that we did not make is the script's."""
        attributes = getattr(self.inner, "__dict__", {}) if self.follows_epoch else {}
        return [attributes[name] for name in ("epoch", "_epoch", "current_epoch") if name in attributes]


def is_users_sampler(sampler: Any) -> bool:
    """A function, or an object that gives new rows each time that it is iterated."""
    return callable(sampler) or (
        hasattr(sampler, "__iter__")
        and not hasattr(sampler, "__getitem__")
        and not hasattr(sampler, "__next__")
    )


def _encoded(numbers: Array) -> list[str]:
    dtype = np.min_scalar_type(numbers.max(initial=0)).newbyteorder("<")
    return [dtype.str, base64.b64encode(numbers.astype(dtype).tobytes()).decode()]


def _decoded(dtype: str, text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), dtype).astype(np.int64)
