"""Paddle, through DLPack, which keeps strides."""

from typing import Any

import numpy as np
import paddle

from feedline.aliases import Array
from feedline.frameworks.adapter import Adapter, Convert


class FrameworkAdapter(Adapter):
    def for_numbers(self) -> Convert:
        return _wrap

    def for_bfloat16(self) -> Convert:
        # Only this constructor reads uint16 as the bits of bfloat16. It copies an array that is not contiguous.
        return lambda bits: paddle.Tensor(value=bits.view(np.uint16), place=paddle.CPUPlace(), zero_copy=True)


def _wrap(array: Array) -> Any:
    # Paddle has next to no kernels for uint16, and in places takes it for bfloat16.
    return paddle.from_dlpack(array.astype(np.int32) if array.dtype.char == "H" else array)
