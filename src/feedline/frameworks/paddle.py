"""Paddle: through its own constructor, which is the quicker, or else DLPack, which keeps strides."""

from typing import Any

import numpy as np
import paddle

from feedline.aliases import Array
from feedline.frameworks.adapter import Adapter, Convert

_HOST = paddle.CPUPlace()
_USUAL = frozenset(map(np.dtype, ("float32", "float16", "uint8", "int32", "int64", "bool")))


class FrameworkAdapter(Adapter):
    def for_numbers(self) -> Convert:
        return _wrap

    def for_bfloat16(self) -> Convert:
        return lambda bits: _construct(bits.view(np.uint16))


def _construct(array: Array) -> Any:
    """Reads uint16 as the bits of bfloat16, and copies an array that is not contiguous."""
    return paddle.Tensor(value=array, place=_HOST, zero_copy=True)


def _wrap(array: Array) -> Any:
    if array.dtype in _USUAL and array.flags.c_contiguous:
        return _construct(array)
    # Paddle has next to no kernels for uint16, and in places takes it for bfloat16.
    return paddle.from_dlpack(array.astype(np.int32) if array.dtype.char == "H" else array)
