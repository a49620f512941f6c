"""MindSpore's samplers as ours. Its built-in ones only describe a draw, which its C++ engine then makes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import checked_rows
from feedline.order import samplers, streams
from feedline.order.samplers import Order, Rows, Sampler, Weighted


def from_mindspore(sampler: Any, length: int) -> Any:
    """What stands for `sampler`, if it is MindSpore's; otherwise `sampler` itself."""
    names = [kind.__name__ for kind in type(sampler).__mro__ if kind.__module__.startswith("mindspore.")]
    if not names:
        return sampler
    if "Sampler" not in names:
        return BuiltIn(sampler, names[0])
    if sampler.child_sampler is not None:
        raise ValueError("a MindSpore Sampler of your own cannot have a child here: give the loader a subset")
    return _Own(sampler, length)


class _Own:
    """A subclass of `mindspore.dataset.Sampler`, which expects to be told the data set's size."""

    def __init__(self, sampler: Any, length: int) -> None:
        self._sampler, sampler.dataset_size = sampler, length

    def __iter__(self) -> Iterator[int]:
        rows = self._sampler.get_indices().tolist()
        self._sampler.batch_sizes.clear()
        self._sampler.reset()
        return iter(rows)


class BuiltIn(Sampler):
    """The same rows with the same chances, from our random streams."""

    def __init__(self, sampler: Any, name: str) -> None:
        self._name, self._options = name, dict(vars(sampler))
        self._shuffles = bool(sampler.is_shuffled())
        child = self._options.pop("child_sampler")
        self._child = None if child is None else from_mindspore(child, 0)
        if not isinstance(self._child, BuiltIn | None) or (self._child and name == "PKSampler"):
            raise ValueError(
                f"{name} cannot have the child {type(child).__name__} here: give the loader a subset"
            )
        self.num_replicas: int = self._options.get("num_shards", 1) * getattr(self._child, "num_replicas", 1)

    def order(self, rows: Rows, seed: int, epoch: int) -> Order:
        below = (
            samplers.in_order(len(rows)) if self._child is None else self._child.order(rows, seed + 1, epoch)
        )
        # The ranks of a DistributedSampler agree through its own seed.
        key = streams.stream(self._options.get("seed", seed), "order", epoch)
        own = self._places(rows, below.length, key)
        wanted = self._options["num_samples"] or own.length
        length = wanted if self._options.get("replacement") else min(wanted, own.length)
        return Order(length, lambda positions: below.rows_at(own.rows_at(positions)))

    def identity(self) -> list[Array]:
        options = {name: value for name, value in self._options.items() if name != "shard_id"}
        described = np.frombuffer(repr((self._name, sorted(options.items()))).encode(), np.uint8)
        return [described, *([] if self._child is None else self._child.identity())]

    def _places(self, rows: Rows, length: int, key: np.uint64) -> Order:
        options, order = self._options, samplers.in_order(length)
        if self._name == "WeightedRandomSampler" or options.get("replacement"):
            weights = options.get("weights", np.ones(length))
            checked_rows("the sampler's weights", [len(weights) - 1], length)
            return Weighted(weights, length if options["replacement"] else None, options["replacement"]).draw(
                key
            )
        if self._name == "PKSampler":
            return samplers.listed(self._of_each_class(rows, key))
        if self._name == "SequentialSampler":
            order = samplers.listed(np.arange(options["start_index"] or 0, length))
        elif self._name in ("SubsetSampler", "SubsetRandomSampler"):
            order = samplers.listed(checked_rows("sampler", options["indices"], length))
        order = samplers.shuffled(order, key) if self._shuffles else order
        if self._name != "DistributedSampler":
            return order
        shards, own = options["num_shards"], options["shard_id"]
        return Order(
            -(-length // shards), lambda positions: order.rows_at((positions * shards + own) % length)
        )

    def _of_each_class(self, rows: Rows, key: np.uint64) -> Array:
        """Class after class, rows drawn with replacement. PKSampler's `shuffle` only orders the classes."""
        classes = list(filter(len, rows.groups(self._options["class_column"]).values()))
        turns = streams.shuffled(key, len(classes)).tolist() if self._shuffles else range(len(classes))
        draws, chosen = np.arange(self._options["num_val"]), []
        for number in turns:
            places = streams.uniforms_at(streams.stream(int(key), number), draws) * len(classes[number])
            chosen.append(np.asarray(classes[number])[places.astype(np.int64)])
        return np.concatenate(chosen)
