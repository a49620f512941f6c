"""Noticing, in a few microseconds, that a data set or its transforms have been edited between two batches."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

Look = Callable[[], Iterable[Any]]
"""A built-in call that gives the objects which something now refers to."""

_END = (object(),)


class Watch:
    def __init__(self, looks: Iterable[Look]) -> None:
        self._looks = [*looks, _END.__iter__]  # The end marks any change of length.
        self._seen = list(self._objects())

    def sees_no_change(self) -> bool:
        return all(map(operator.is_, self._objects(), self._seen))

    def _objects(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(map(operator.call, self._looks))


def looks_at(thing: Any, method: str) -> list[Look]:
    """At an object's own attributes, its class, and one of that class's methods."""
    return [vars(thing).values, functools.partial(_class_and(method), thing)]


def looks_into(value: Any) -> Iterator[Look]:
    """At the contents of a small setting, which may be edited in place."""
    if isinstance(value, np.ndarray | torch.Tensor):
        yield lambda: [object()]  # It counts as changed every time.
    elif isinstance(value, list | tuple | dict):
        look = value.values if isinstance(value, dict) else value.__iter__
        if not isinstance(value, tuple):
            yield look
        for part in look():
            yield from looks_into(part)


@functools.cache
def _class_and(method: str) -> Callable[[Any], Any]:
    return operator.attrgetter("__class__", f"__class__.{method}")
