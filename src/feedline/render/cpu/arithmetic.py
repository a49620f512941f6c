"""The vector arithmetic of the two hottest loops: weighing filter taps, and converting for output.

Each rounds exactly as Pillow or torchvision does, so results are the same on every processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.native.halves import narrowed
from feedline.native.spans import pointer_into
from feedline.native.vectors import LANES, VectorType, read_lanes, spread
from feedline.render.cpu.fixed_point import FRACTION_BITS, RUN, as_bytes, as_words

TAP_LANES, WEIGHT_BITS = RUN, FRACTION_BITS

_INT32, _FLOAT = ir.IntType(32), ir.FloatType()
# 1/255 in two parts: their fused sum is x / 255, correctly rounded, for every byte x.
_LEVEL = float(np.float32(1 / 255))
_LEVEL_REST = 1 / 255 - _LEVEL


@intrinsic
def weigh_taps(_: Any, source: Any, start: Any, pitch: Any, weights: Any, first: Any, taps: Any) -> Any:
    """The sum over `taps` rows of TAP_LANES elements, each times its weight.

    `weights` is int32: fixed point for bytes, and the bits of a float32 for floats.
    """
    is_bytes = source.dtype == types.uint8
    sums = ir.VectorType(_INT32 if is_bytes else _FLOAT, TAP_LANES)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, start, pitch, weights, first, taps = arguments
        total = cgutils.alloca_once(builder, sums)
        builder.store(_all(sums, 1 << (WEIGHT_BITS - 1) if is_bytes else 0), total)
        with cgutils.for_range(builder, taps) as tap:
            row = read_lanes(
                context, builder, source, builder.add(start, builder.mul(tap.index, pitch)), TAP_LANES
            )
            weight = builder.load(pointer_into(context, builder, weights, builder.add(first, tap.index)))
            weight = builder.bitcast(spread(builder, weight, TAP_LANES), sums)
            if is_bytes:
                wide = as_words(context, builder, row)
                builder.store(builder.add(builder.load(total), builder.mul(wide, weight)), total)
            else:
                builder.store(_fused(builder, row, weight, builder.load(total)), total)
        return as_bytes(context, builder, builder.load(total)) if is_bytes else builder.load(total)

    index = types.intp
    return VectorType(source.dtype, TAP_LANES)(source, index, index, weights, index, index), generate


@intrinsic
def converted(_: Any, vector: Any, scaling: Any, target: Any) -> Any:
    """`vector` as the span `target` holds it: bytes as they are; otherwise (x / 255 or x, - mean) / std.

    `scaling` is (mean, std, 1 / std) in float32. A 16-bit target holds half floats, as `native.halves` says.
    """
    floats = ir.VectorType(_FLOAT, LANES)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        if target.dtype == types.uint8:
            return value
        mean, std, inverse = (
            spread(builder, part, LANES) for part in cgutils.unpack_tuple(builder, arguments[1])
        )
        if vector.dtype == types.uint8:
            value = builder.uitofp(value, floats)
            value = _fused(
                builder, value, _all(floats, _LEVEL), builder.fmul(value, _all(floats, _LEVEL_REST))
            )
            # Markstein's correction gives the quotient that dividing would, several times sooner.
            value = builder.fsub(value, mean)
            guess = builder.fmul(value, inverse)
            value = _fused(builder, _fused(builder, builder.fneg(guess), std, value), inverse, guess)
        else:
            value = builder.fdiv(builder.fsub(value, mean), std)
        return narrowed(context, builder, value, target.dtype) if target.dtype.bitwidth == 16 else value

    return VectorType(target.dtype)(vector, scaling, target), generate


def _all(kind: Any, value: float) -> Any:
    return kind([kind.element(value)] * kind.count)


def _fused(builder: Any, factor: Any, other: Any, addend: Any) -> Any:
    kind = ir.FunctionType(factor.type, [factor.type] * 3)
    fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{factor.type.count}f32")
    return builder.call(fma, [factor, other, addend])
