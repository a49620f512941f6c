"""Half floats for intrinsics, one or a vector at a time.

Numba has no such types, so their bits stand in for them: uint16 for float16, and int16 for bfloat16.
"""

from typing import Any

from llvmlite import ir
from numba import types

from feedline.native.features import has_feature, is_arm

_FLOAT, _HALF, _WORD, _SHORT = ir.FloatType(), ir.HalfType(), ir.IntType(32), ir.IntType(16)
_INFINITY = 0x7F800000
_EXPONENT_GAP = 127 - 15  # Between the biases of float32 and float16.


def narrowed(context: Any, builder: Any, value: Any, stored: Any) -> Any:
    """The bits of the half float nearest to the float32 `value`; ties go to the even one."""
    shorts, words = _like(value, _SHORT), _like(value, _WORD)
    if stored == types.uint16 and _has_float16(context):
        return builder.bitcast(builder.fptrunc(value, _like(value, _HALF)), shorts)
    word, is_nan = builder.bitcast(value, words), builder.fcmp_unordered("uno", value, value)
    if stored == types.int16:
        return builder.trunc(builder.select(is_nan, words(0x7FC0), _rounded_off(builder, word, 16)), shorts)
    size = builder.and_(word, words(0x7FFFFFFF))
    normal = _rounded_off(builder, builder.sub(size, words(_EXPONENT_GAP << 23)), 13)
    # Adding a half leaves a subnormal's bits, rounded, at the low end.
    shifted = builder.fadd(builder.bitcast(size, value.type), value.type(0.5))
    subnormal = builder.sub(builder.bitcast(shifted, words), words(0x3F000000))
    half = builder.select(builder.icmp_signed("<", size, words(_EXPONENT_GAP + 1 << 23)), subnormal, normal)
    half = builder.select(builder.icmp_signed(">", half, words(0x7C00)), words(0x7C00), half)
    sign = builder.and_(builder.lshr(word, words(16)), words(0x8000))
    return builder.trunc(builder.or_(builder.select(is_nan, words(0x7E00), half), sign), shorts)


def widened(context: Any, builder: Any, bits: Any, stored: Any) -> Any:
    """The float32 that the bits of a half float stand for."""
    floats, words = _like(bits, _FLOAT), _like(bits, _WORD)
    if stored == types.uint16 and _has_float16(context):
        return builder.fpext(builder.bitcast(bits, _like(bits, _HALF)), floats)
    high = builder.shl(builder.zext(bits, words), words(16))
    if stored == types.int16:
        return builder.bitcast(high, floats)
    size = builder.lshr(builder.and_(high, words(0x7FFFFFFF)), words(3))
    finite = builder.bitcast(builder.fmul(builder.bitcast(size, floats), floats(2.0**_EXPONENT_GAP)), words)
    is_finite = builder.icmp_signed("<", size, words(0x7C00 << 13))
    size = builder.select(is_finite, finite, builder.or_(size, words(_INFINITY)))
    return builder.bitcast(builder.or_(size, builder.and_(high, words(-1 << 31))), floats)


def _has_float16(context: Any) -> bool:
    """Elsewhere LLVM would call a library that Numba does not link, and abort the process."""
    return is_arm(context) or has_feature(context, "f16c")


def _like(value: Any, element: Any) -> Any:
    """The type `element`, or a vector of it if `value` is one. Calling it gives a constant."""
    return ir.VectorType(element, value.type.count) if isinstance(value.type, ir.VectorType) else element


def _rounded_off(builder: Any, word: Any, bits: int) -> Any:
    words = word.type
    is_odd = builder.and_(builder.lshr(word, words(bits)), words(1))
    return builder.lshr(builder.add(word, builder.add(is_odd, words((1 << bits - 1) - 1))), words(bits))
