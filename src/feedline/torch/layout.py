"""Subsets and concatenations undone: for each row of a loader's data set, its source and its row there."""

import copy
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.order.steps import offsets_of
from feedline.torch.sources import SOURCES, Source
from feedline.torch.stock import attribute, origin, whole_numbers, wrapped
from feedline.transforms.translation_rules import Untranslatable

_SUBSET, _CONCAT = "torch.utils.data.dataset.Subset.", "torch.utils.data.dataset.ConcatDataset."
_LISTS = ("targets", "labels", "samples", "indices")
_READ = (
    *_LISTS,
    "data",
    "tensors",
    "transform",
    "target_transform",
    "loader",
    "compat",
    "dataset",
    "datasets",
)

Found = tuple[Any, Array, Array]
"""A data set that holds samples, some rows of it, and their places in the outermost data set."""


class Layout:
    sources: list[Source]
    rows: Array
    owners: Array | None
    """Each row's place in `sources`. None where there is only one."""

    def __init__(self, dataset: Any, pin_memory: bool) -> None:
        _getter(dataset)
        self.dataset, everything = dataset, np.arange(len(dataset))
        visited: dict[int, Any] = {}
        groups: dict[int, list[Found]] = {}
        for found in _walk(dataset, everything, everything, visited):
            groups.setdefault(id(found[0]), []).append(found)
        self.sources, self.rows = [], np.empty_like(everything)
        self.owners = np.empty_like(everything) if len(groups) > 1 else None
        for group in groups.values():
            (holder, *_), *pieces = zip(*group, strict=True)
            rows, places = map(np.concatenate, pieces)
            self.rows[places] = rows
            if self.owners is not None:
                self.owners[places] = len(self.sources)
            self.sources.append(SOURCES[_getter(holder)](holder, rows, pin_memory))
        if len({source.kind for source in self.sources}) > 1:
            raise Untranslatable("the parts of the ConcatDataset give different kinds of tensor")
        read = [(vars(each), name) for each in visited.values() for name in _READ if name in vars(each)]
        self._attributes, self._names = [pair[0] for pair in read], [pair[1] for pair in read]
        self._values = [attributes[name] for attributes, name in read]

    def is_current(self) -> bool:
        """Whether no attribute that it was made from has been replaced. Cheap enough to ask for each batch."""
        return all(map(operator.is_, map(dict.get, self._attributes, self._names), self._values))


def as_forked(dataset: Any, twins: dict[int, Any]) -> Any:
    """A copy that later changes do not reach, as a worker has. Only pixels and tensors are still shared."""
    if id(dataset) not in twins:
        twins[id(dataset)] = twin = object.__new__(type(dataset))
        for name, value in vars(dataset).items():
            if name in _LISTS and not (isinstance(value, torch.Tensor) and value.is_shared()):
                value = value.clone() if isinstance(value, torch.Tensor) else copy.copy(value)
            elif name == "transform":
                value = copy.deepcopy(value)
            elif name == "dataset" and isinstance(dataset, torch.utils.data.Subset):
                value = as_forked(value, twins)
            elif name == "datasets" and isinstance(dataset, torch.utils.data.ConcatDataset):
                value = [as_forked(part, twins) if len(part) else part for part in value]
            vars(twin)[name] = value
    return twins[id(dataset)]


def grouped(owners: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct owner, with the rising places at which it occurs."""
    # On 16 bits, a stable sort is a radix sort.
    order = (owners.astype(np.uint16) if owners.max(initial=0) < 1 << 16 else owners).argsort(kind="stable")
    bounds = offsets_of(np.bincount(owners))
    for owner in np.flatnonzero(np.diff(bounds)).tolist():
        yield owner, order[bounds[owner] : bounds[owner + 1]]


def _walk(dataset: Any, rows: Array, places: Array, visited: dict[int, Any]) -> Iterator[Found]:
    getter, name = _getter(dataset), type(dataset).__name__
    if not len(rows):
        return
    visited[id(dataset)] = dataset
    if getter in SOURCES:
        yield dataset, rows, places
    elif getter.startswith(_SUBSET):
        indices, inner = attribute(dataset, "indices"), attribute(dataset, "dataset")
        _getter(inner)
        chosen = whole_numbers(indices, rows) if len(indices) == len(dataset) else None
        if chosen is None or (chosen := wrapped(chosen, len(inner))) is None:
            raise Untranslatable(f"{name}.indices are not all rows of its data set")
        yield from _walk(inner, chosen, places, visited)
    else:
        parts = attribute(dataset, "datasets")
        bounds = offsets_of(np.array([len(part) for part in parts]))
        if bounds[1:].tolist() != attribute(dataset, "cumulative_sizes") or bounds[-1] != len(dataset):
            raise Untranslatable(f"the parts of {name} no longer add up to its length")
        for part, at in grouped(bounds.searchsorted(rows, "right") - 1):
            yield from _walk(parts[part], rows[at] - bounds[part], places[at], visited)


def _getter(dataset: Any) -> str:
    """The origin of the data set's `__getitem__`, which must be one that we know."""
    kind = type(dataset)
    getter, many = origin(getattr(kind, "__getitem__", None)), getattr(dataset, "__getitems__", None)
    if getter not in (*SOURCES, _SUBSET + "__getitem__", _CONCAT + "__getitem__"):
        raise Untranslatable(f"the data set, {kind.__name__}, has a __getitem__ that Feedline does not know")
    if many and origin(many) != _SUBSET + "__getitems__":
        raise Untranslatable(f"the data set, {kind.__name__}, has a __getitems__ of its own")
    return getter
