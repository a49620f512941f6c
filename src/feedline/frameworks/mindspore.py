"""MindSpore. It shares the memory of a contiguous array, and copies any other."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import mindspore
import numpy as np

from feedline.frameworks.adapter import Adapter, Convert


class FrameworkAdapter(Adapter):
    def for_numbers(self) -> Convert:
        return mindspore.Tensor.from_numpy

    def for_bfloat16(self) -> Convert:
        if np.lib.NumpyVersion(np.__version__).major >= 2:
            # MindSpore's bfloat16 views are built against NumPy 1. The way through float32 is exact.
            return lambda bits: mindspore.Tensor(
                (bits.astype(np.int32) << 16).view(np.float32), mindspore.bfloat16
            )
        return lambda bits: mindspore.Tensor.from_numpy(bits).view(mindspore.bfloat16)


def as_dataset(loader: Any, columns: Sequence[str] = ("image", "label")) -> Any:
    """Present a Loader as a MindSpore data set, for `Model.train` and `Model.eval`.

    Parameters
    ----------
    loader : Loader
        With `framework="mindspore"` or "numpy".
    columns : sequence of str
        Names for the fields of its batches.

    Returns
    -------
    mindspore.dataset.GeneratorDataset
        Already in batches.

    Examples
    --------
    >>> from feedline.frameworks.mindspore import as_dataset
    >>> dataset = as_dataset(fl.Loader(fl.from_arrays(x=np.arange(10)), 4), ["x"])
    >>> dataset.get_dataset_size(), dataset.get_batch_size()
    (3, 4)
    """
    return _Dataset(_Source(loader), list(columns), shuffle=False)


class _Source:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        # A generator, since MindSpore calls `iter()` to check a source, and that must not use up an epoch.
        yield from self.loader


class _Dataset(mindspore.dataset.GeneratorDataset):
    def get_batch_size(self) -> int:
        """-1 where the batches differ in size, as for MindSpore's own."""
        size = self.source.loader.batch_size
        return size if isinstance(size, int) else -1

    def create_tuple_iterator(
        self, columns: Any = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Any:
        """Bypasses MindSpore's queue, which copies each batch and would carry `state_dict()` ahead of training."""
        if columns is not None or output_numpy:
            return super().create_tuple_iterator(columns, num_epochs, output_numpy, do_copy)
        return _Epochs(self.source)


class _Epochs:
    """Like MindSpore's own iterators, it stops at the end of each epoch and then goes on with the next."""

    def __init__(self, source: _Source) -> None:
        self._source, self._batches = source, iter(source)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> list[Any]:
        if (batch := next(self._batches, None)) is None:
            self._batches = iter(self._source)
            raise StopIteration
        return [
            mindspore.Tensor.from_numpy(field) if isinstance(field, np.ndarray) else field for field in batch
        ]
