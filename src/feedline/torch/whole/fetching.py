"""Without workers: each batch is made when it is asked for, from the data set and generator as they then are."""

from typing import Any

import numpy as np

from feedline.torch.memory import TensorPool
from feedline.torch.stock import whole_numbers
from feedline.torch.whole import draws
from feedline.torch.whole.row_map import holder_of
from feedline.transforms.translation_rules import Untranslatable

# For fewer samples, looking at the data set costs more than calling it.
_FEWEST_SAMPLES = 4


class WholeFetcher:
    """It takes the place of a fetcher in PyTorch's iterator, so the sampler is asked exactly as ever."""

    def __init__(self, dataset: Any, otherwise: Any, pool: TensorPool) -> None:
        self._dataset, self._otherwise, self._pool = dataset, otherwise, pool
        self._is_stock = True

    def fetch(self, indices: Any) -> Any:
        if self._is_stock and (rows := whole_numbers(indices)) is not None and len(rows) >= _FEWEST_SAMPLES:
            try:
                return self._batch(rows)
            except Untranslatable:
                self._is_stock = False
        return self._otherwise.fetch(indices)

    def _batch(self, asked: Any) -> list[Any]:
        holder, rows = holder_of(self._dataset, asked)
        keys = np.zeros(len(rows), np.uint64)
        if holder.draws:
            drawn = draws.words(len(rows) * len(holder.draws), holder.draws[-1].modulus)
            keys = draws.keys_of(holder.draws, drawn.reshape(len(rows), -1))
        self._pool.begin_batch()
        return holder.batch(rows, keys, self._pool)
