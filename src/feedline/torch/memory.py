"""Tensors in memory that has been used before. Fresh pages cost more than decoding a photograph into them."""

import math
import sys
import threading
from dataclasses import dataclass
from typing import Any

import torch

SMALL_BYTES = 64 << 10
"""Up to this size, the C library reuses memory by itself."""
_BATCHES_WAITED_FOR = 4


def size_class(length: int) -> int:
    """`length` rounded up by at most an eighth, so that tensors of similar sizes can follow each other."""
    step = 1 << max(length.bit_length() - 4, 0)
    return -(-length // step) * step


def is_ordinary(tensor: Any) -> bool:
    """Whether its values, shape and dtype are all that there is to it."""
    if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.layout != torch.strided:
        return False
    return not (tensor.requires_grad or tensor.is_nested or tensor.is_quantized)


@dataclass(slots=True)
class _Loan:
    storage: torch.UntypedStorage
    length: int
    batch: int = 0
    holders_when_free: tuple[int, int] = (0, 0)

    def holders(self) -> tuple[int, int]:
        """How many tensors use the storage, and how many names refer to it."""
        return torch._C._storage_Use_Count(self.storage._cdata), sys.getrefcount(self.storage)

    def is_as_lent(self) -> bool:
        storage = self.storage
        return storage.nbytes() == self.length and storage.resizable() and not storage.is_shared()


class TensorPool:
    """Its tensors own ordinary storages, which can be resized and shared, unlike those made from arrays."""

    def __init__(self) -> None:
        self._lent: list[_Loan] = []
        self._free: dict[int, list[_Loan]] = {}
        self._batch = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TensorPool, ()

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        length = math.prod(shape) * dtype.itemsize
        if length <= SMALL_BYTES:
            return torch.empty(shape, dtype=dtype, device="cpu")
        length = size_class(length)
        with self._lock:
            if free := self._free.get(length):
                loan = free.pop()
            else:
                loan = _Loan(torch.UntypedStorage(length, device="cpu"), length)
                loan.holders_when_free = loan.holders()
            loan.batch = self._batch
            tensor = torch.empty(0, dtype=dtype, device="cpu").set_(loan.storage, 0, shape)
            self._lent.append(loan)
        return tensor

    def begin_batch(self) -> None:
        """Take back what nobody uses any more, and forget what is held or idle for long."""
        if not self._lent and not self._free:
            return
        with self._lock:
            self._batch += 1
            oldest = self._batch - _BATCHES_WAITED_FOR
            loans = [*(loan for free in self._free.values() for loan in free), *self._lent]
            self._lent, self._free = [], {}
            for loan in loans:
                if loan.batch < oldest:
                    continue
                if loan.holders() != loan.holders_when_free:
                    self._lent.append(loan)
                elif loan.is_as_lent():
                    self._free.setdefault(loan.length, []).append(loan)
