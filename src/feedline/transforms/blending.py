"""MixUp's arithmetic, in place on a batch of any output dtype and layout."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from feedline.aliases import Array
from feedline.native import halves
from feedline.native.jit import helper, kernel

_FLOAT = ir.FloatType()


def blend_with_previous(images: Array, kept: float) -> None:
    """Each of (B, C, H, W) `images` becomes `kept` of itself and the rest of the one before.

    Bytes are rounded. An int16 array holds bfloat16.
    """
    in_memory_order = images.transpose(0, 2, 3, 1) if images.strides[1] < images.strides[3] else images
    compact = np.ascontiguousarray(in_memory_order)
    rows = compact.reshape(len(images), -1)
    # Numba has no half floats, so their bits stand in for them.
    rows = rows.view(np.uint16) if rows.dtype == np.float16 else rows
    _blend_rows(rows, rows[-1].copy(), np.float32(kept), np.float32(1 - kept))
    if compact is not in_memory_order:
        in_memory_order[:] = compact


@kernel
def _blend_rows(rows: Array, last: Array, own: np.float32, other: np.float32) -> None:
    for row in range(len(rows) - 1, 0, -1):
        _blend(rows[row], rows[row - 1], own, other)
    _blend(rows[0], last, own, other)


@helper
def _blend(values: Array, previous: Array, own: np.float32, other: np.float32) -> None:
    for i in range(len(values)):
        values[i] = _narrowed(_widened(previous[i]) * other + _widened(values[i]) * own, values[i])


@intrinsic
def _widened(_: Any, stored: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if stored.bitwidth == 16:
            return halves.widened(context, builder, arguments[0], stored)
        return builder.uitofp(arguments[0], _FLOAT) if stored == types.uint8 else arguments[0]

    return types.float32(stored), generate


@intrinsic
def _narrowed(_: Any, value: Any, like: Any) -> Any:
    """The nearest value of the type of `like`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        if like.bitwidth == 16:
            return halves.narrowed(context, builder, value, like)
        return (
            builder.fptoui(builder.fadd(value, _FLOAT(0.5)), ir.IntType(8)) if like == types.uint8 else value
        )

    return like(types.float32, like), generate
