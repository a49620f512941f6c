"""Runs of bytes as vectors of int32s and back, for arithmetic in fixed point.

Which lane holds which byte is left open, so only work that treats all lanes alike may use them. AVX2 is slow
to move anything between the halves of a register, and gets an order that spares it that.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from feedline.native.features import avx2, has_feature
from feedline.native.vectors import VectorType, read_lanes, shuffle, write_lanes

RUN = 32
"""The bytes that are taken at once."""
FRACTION_BITS = 22
"""As in Pillow's resizing. Twice a level still fits."""

_BYTES, _WORDS = ir.VectorType(ir.IntType(8), RUN), ir.VectorType(ir.IntType(32), RUN)


@intrinsic
def load_levels(_: Any, span: Any, index: Any) -> Any:
    """RUN bytes from `index` on, as int32s."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return as_words(context, builder, read_lanes(context, builder, arguments[0], arguments[1], RUN))

    return VectorType(types.int32, RUN)(span, types.intp), generate


@intrinsic
def store_levels(_: Any, span: Any, index: Any, fixed: Any) -> Any:
    """The reverse of `load_levels` for numbers in fixed point, which lose their fractions and are clamped."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        write_lanes(context, builder, arguments[0], arguments[1], as_bytes(context, builder, arguments[2]))

    return types.none(span, types.intp, fixed), generate


def as_words(context: Any, builder: Any, run: Any) -> Any:
    """For intrinsics: what `load_levels` makes of its bytes."""
    if not _keeps_halves_apart(context):
        return builder.zext(run, _WORDS)
    quarters = []
    for first in range(0, 16, 4):
        picks = [pick for place in range(first, first + 4) for pick in (place, -1, -1, -1)] * 2
        quarter = avx2(builder, "pshuf.b", _BYTES, run, _BYTES(picks))
        quarters.append(builder.bitcast(quarter, ir.VectorType(_WORDS.element, 8)))
    front, back = (shuffle(builder, quarters[at], quarters[at + 1], range(16)) for at in (0, 2))
    return shuffle(builder, front, back, range(RUN))


def as_bytes(context: Any, builder: Any, fixed: Any) -> Any:
    """For intrinsics: the bytes that `store_levels` stores."""
    levels = builder.ashr(fixed, _WORDS(FRACTION_BITS))
    if not _keeps_halves_apart(context):
        for beyond, limit in (("<", _WORDS(0)), (">", _WORDS(255))):
            levels = builder.select(builder.icmp_signed(beyond, levels, limit), limit, levels)
        return builder.trunc(levels, _BYTES)
    quarters = [shuffle(builder, levels, levels, range(at, at + 8)) for at in range(0, RUN, 8)]
    shorts = ir.VectorType(ir.IntType(16), 16)
    front, back = (avx2(builder, "packssdw", shorts, *quarters[at : at + 2]) for at in (0, 2))
    return avx2(builder, "packuswb", _BYTES, front, back)


def _keeps_halves_apart(context: Any) -> bool:
    return has_feature(context, "avx2") and not has_feature(context, "avx512f")
