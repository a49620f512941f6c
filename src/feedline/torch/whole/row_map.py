"""Subsets and concatenations undone: for each row of a loader's data set, its holder and its row there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.order.steps import offsets_of
from feedline.torch.stock import attribute, origin, whole_numbers, wrapped
from feedline.torch.whole.holders import HOLDERS, Holder, InMemory
from feedline.torch.whole.watching import Watch, looks_at
from feedline.transforms.translation_rules import Untranslatable

_SUBSET, _CONCAT = "torch.utils.data.dataset.Subset.", "torch.utils.data.dataset.ConcatDataset."

Found = tuple[Any, Array, Array]
"""A data set that holds samples, some rows of it, and their places in the outermost data set."""


class RowMap:
    holders: list[Holder]
    rows: Array
    owners: Array | None
    """Each row's place in `holders`. None where there is only one."""

    def __init__(self, dataset: Any, is_lasting: bool) -> None:
        """It keeps the data set as workers would, for one pass or, with `is_lasting`, for all."""
        _getter(dataset)
        self.dataset, everything = dataset, np.arange(len(dataset))
        groups: dict[int, list[Found]] = {}
        for found in _walk(dataset, everything, everything):
            groups.setdefault(id(found[0]), []).append(found)
        self.holders, self.rows, self._held = [], np.empty_like(everything), list[Array]()
        self.owners = np.empty_like(everything) if len(groups) > 1 else None
        for group in groups.values():
            (inner, *_), *pieces = zip(*group, strict=True)
            rows, places = map(np.concatenate, pieces)
            holder = HOLDERS[_getter(inner)](inner)
            self.rows[places] = rows = holder.fork(rows, is_lasting)
            if self.owners is not None:
                self.owners[places] = len(self.holders)
            self.holders.append(holder)
            self._held.append(rows)
        if len({holder.kind for holder in self.holders}) != 1:
            raise Untranslatable("the data set is empty, or its parts give different kinds of tensor")

    def begin_pass(self, pin_memory: bool) -> None:
        for holder, rows in zip(self.holders, self._held, strict=True):
            holder.begin_pass(rows, pin_memory)


class Nested:
    """The one holder inside any number of Subsets, whose rows are looked up anew for each batch."""

    def __init__(self, dataset: Any, needs_samples: bool) -> None:
        """Raises Untranslatable unless it can give batches, or what a `collate_fn` takes."""
        self._indices, looks = [], []
        while (getter := _getter(dataset)).startswith(_SUBSET):
            self._indices.append(attribute(dataset, "indices"))
            looks += looks_at(dataset, "__getitem__")
            dataset = attribute(dataset, "dataset")
        holder = HOLDERS[getter](dataset) if getter in HOLDERS else None
        if not isinstance(holder, InMemory) or (needs_samples and not holder.gives_samples):
            raise Untranslatable("its batches cannot be made one at a time in bulk")
        self.holder = holder
        self.is_current = Watch(
            [*looks, *looks_at(dataset, "__getitem__"), *self.holder.looks()]
        ).sees_no_change

    def locate(self, rows: Array) -> Array:
        """In the holder. Raises IndexError for what it leaves to the data set."""
        for indices in self._indices:
            if (inner := whole_numbers(indices, rows)) is None:
                raise IndexError
            rows = inner
        return rows


def grouped(owners: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct owner, with the rising places at which it occurs."""
    # On 16 bits, a stable sort is a radix sort.
    order = (owners.astype(np.uint16) if owners.max(initial=0) < 1 << 16 else owners).argsort(kind="stable")
    bounds = offsets_of(np.bincount(owners))
    for owner in np.flatnonzero(np.diff(bounds)).tolist():
        yield owner, order[bounds[owner] : bounds[owner + 1]]


def _walk(dataset: Any, rows: Array, places: Array) -> Iterator[Found]:
    getter, name = _getter(dataset), type(dataset).__name__
    if not len(rows):
        return
    if getter in HOLDERS:
        yield dataset, rows, places
    elif getter.startswith(_SUBSET):
        indices, inner = attribute(dataset, "indices"), attribute(dataset, "dataset")
        _getter(inner)
        chosen = whole_numbers(indices, rows) if len(indices) == len(dataset) else None
        if chosen is None or (chosen := wrapped(chosen, len(inner))) is None:
            raise Untranslatable(f"{name}.indices are not all rows of its data set")
        yield from _walk(inner, chosen, places)
    else:
        parts = attribute(dataset, "datasets")
        bounds = offsets_of(np.array([len(part) for part in parts]))
        if bounds[1:].tolist() != attribute(dataset, "cumulative_sizes") or bounds[-1] != len(dataset):
            raise Untranslatable(f"the parts of {name} no longer add up to its length")
        for part, at in grouped(bounds.searchsorted(rows, "right") - 1):
            yield from _walk(parts[part], rows[at] - bounds[part], places[at])


def _getter(dataset: Any) -> str:
    """The origin of the data set's `__getitem__`, which must be one that we know."""
    kind = type(dataset)
    getter, many = origin(getattr(kind, "__getitem__", None)), getattr(dataset, "__getitems__", None)
    if getter not in (*HOLDERS, _SUBSET + "__getitem__", _CONCAT + "__getitem__"):
        raise Untranslatable(f"the data set, {kind.__name__}, has a __getitem__ that Feedline does not know")
    if many and origin(many) != _SUBSET + "__getitems__":
        raise Untranslatable(f"the data set, {kind.__name__}, has a __getitems__ of its own")
    return getter
