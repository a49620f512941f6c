"""Clients: a data set divided among ids."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.partition.ids import Id, Ids, listed
from feedline.partition.recipe import Recipe


class Clients(Mapping[Id, Dataset]):
    """Maps each client's id to a view of `dataset`. The functions of `fl.partition` make them."""

    def __init__(
        self, dataset: Dataset, rows: Array, offsets: Array, recipe: Recipe, ids: Iterable[Id] | None = None
    ) -> None:
        self.dataset, self.recipe = dataset, recipe
        self.ids = ids if isinstance(ids, Ids) else Ids(range(len(offsets) - 1) if ids is None else ids)
        self.rows, self.offsets, self.sizes = rows, offsets, np.diff(offsets)
        for array in (self.rows, self.offsets, self.sizes):
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Id]:
        return iter(self.ids)

    def __getitem__(self, client: Id) -> Dataset:
        return self.dataset.subset(self.indices(client))

    def __reduce__(self) -> Any:
        return Clients, (self.dataset, self.rows, self.offsets, self.recipe, self.ids)

    def position(self, client: Id) -> int:
        position = self.ids.find(client)
        if position < 0:
            raise KeyError(f"no client {client!r}: the ids are {listed(self.ids, len(self))}")
        return position

    def indices(self, client: Id) -> Array:
        position = self.position(client)
        return self.rows[self.offsets[position] : self.offsets[position + 1]]
