"""DataLoader: PyTorch's own class, with the pixel work of its passes done by Feedline."""

import abc
import warnings
from typing import Any, ClassVar, TypeVar

import torch
from torch.utils.data import DataLoader as PyTorchsLoader

from feedline.torch.iterators import Passes

Sample = TypeVar("Sample", covariant=True)


class FallbackWarning(UserWarning):
    """A DataLoader has left all its work to PyTorch. The batches are right, and come at PyTorch's speed.

    Examples
    --------
    >>> import warnings
    >>> from feedline.torch import FallbackWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", FallbackWarning)  # A fallback in this block is an error.
    """


class DataLoader(PyTorchsLoader[Sample], metaclass=abc.ABCMeta):
    """PyTorch's DataLoader, giving the same batches from the same seeds, sooner.

    The data set's own code runs as written, with its own random draws. What it asks of Pillow and
    torchvision is recorded, and rendered a batch at a time by Feedline's decoder and kernels.

    Parameters
    ----------
    dataset : torch.utils.data.Dataset
        Any data set, map-style or iterable.
    batch_size, shuffle, sampler, batch_sampler, drop_last, generator, collate_fn : optional
        As in PyTorch.
    num_workers, worker_init_fn, multiprocessing_context, prefetch_factor, persistent_workers : optional
        As in PyTorch.
    timeout, in_order, pin_memory, pin_memory_device : optional
        As in PyTorch.

    Examples
    --------
    >>> import torch
    >>> from feedline.torch import DataLoader
    >>> loader = DataLoader(torch.utils.data.TensorDataset(torch.arange(6)), batch_size=4)
    >>> [rows.tolist() for rows, in loader]
    [[0, 1, 2, 3], [4, 5]]
    """

    _is_installed: ClassVar[bool] = False
    _passes: Passes | None = None

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        # Once this class has PyTorch's name, Accelerate would not shard an older loader that failed `isinstance`.
        if cls is DataLoader and cls._is_installed and PyTorchsLoader in other.__mro__:
            return True
        return NotImplemented

    def explain(self) -> str:
        """Say how this loader's batches are made: what is deferred, and each line that forces pixels early.

        It reports on the passes so far. Before the first, it tries a few samples in a worker process.

        Returns
        -------
        str
            A few lines of text.

        Examples
        --------
        >>> import torch
        >>> from feedline.torch import DataLoader
        >>> print(DataLoader(torch.utils.data.TensorDataset(torch.arange(6)), batch_size=4).explain())
        Feedline's engine, reading the whole data set
        1 tensor(s), gathered a batch or more at a time
        """
        if reason := self._fallback_reason():
            return f"PyTorch's loader, because {reason}"
        return "\n".join(self._own_passes().explain(self))

    def __iter__(self) -> Any:
        if reason := self._fallback_reason():
            message = f"feedline.torch.DataLoader is using PyTorch's loader, because {reason}"
            warnings.warn(message, FallbackWarning, stacklevel=2)
        return super().__iter__()

    def _get_iterator(self) -> Any:
        return super()._get_iterator() if self._fallback_reason() else self._own_passes().start(self)

    def _fallback_reason(self) -> str | None:
        for kind in type(self).__mro__:
            if "_get_iterator" in vars(kind) and kind not in (DataLoader, PyTorchsLoader):
                return f"{kind.__name__} has its own _get_iterator"
        if isinstance(self.dataset, torch.utils.data.IterDataPipe | torch.utils.data.MapDataPipe):
            return "the data set is a DataPipe"
        return None

    def _own_passes(self) -> Passes:
        if self._passes is None:
            self._passes = Passes()
        return self._passes


def take_over(loader: PyTorchsLoader[Sample]) -> PyTorchsLoader[Sample]:
    """Turn one loader that another library made, such as Accelerate's `prepare`, into a drop-in.

    After `install`, and under `feedline run`, every loader is one already.

    Parameters
    ----------
    loader : torch.utils.data.DataLoader
        PyTorch's own loader, or one that Accelerate has prepared.

    Returns
    -------
    torch.utils.data.DataLoader
        The same object.

    Examples
    --------
    >>> import torch
    >>> from feedline.torch import DataLoader, take_over
    >>> isinstance(take_over(torch.utils.data.DataLoader(range(4))), DataLoader)
    True
    """
    inner = getattr(loader, "base_dataloader", loader)
    if type(inner) is PyTorchsLoader:
        inner.__class__ = DataLoader
    elif DataLoader not in type(inner).__mro__:
        raise TypeError(
            f"take_over needs PyTorch's own DataLoader or one that Accelerate prepared, not {type(inner).__name__}"
        )
    return loader
