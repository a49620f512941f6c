"""What a suite is made of: rows, and the measurements that they compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Measure:
    """A call to a module-level function, made in a process of its own.

    The function returns a number, or a dict of them from which `measure["key"]` picks one. Arguments are
    JSON values, or functions of no arguments that make an input file and return its path.
    """

    function: Callable[..., Any]
    arguments: Sequence[Any] = ()
    name: str = "feedline"
    needs: Sequence[str] = ()  # Top-level modules. The first interpreter that has them all makes the call.
    slow: bool = False  # A peer known to lose, run only with --all-peers.
    repeat: int = 1  # The best of this many processes.
    key: str | None = None

    def __getitem__(self, key: str) -> "Measure":
        return replace(self, key=key)


@dataclass(frozen=True)
class Row:
    """A line of the table. More is better if the unit ends in "/s"; otherwise less is.

    With peers, `target` is how many times better than the best of them `ours` should be. Without, it is a
    limit on the figure itself.
    """

    name: str
    ours: Measure
    peers: Sequence[Measure] = ()
    target: float | None = None
    unit: str = "samples/s"
    note: str = ""
    beside: Sequence[Measure] = ()  # More figures of ours in the same unit, which are only shown.

    @property
    def more_is_better(self) -> bool:
        return self.unit.endswith("/s")


class Skip(Exception):
    """Raised by a measurement that this machine cannot make, with the reason."""
