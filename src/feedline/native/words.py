"""What Numba lacks for parsing bytes: wide loads and stores at any offset. They honour NUMBA_BOUNDSCHECK."""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.aliases import Array
from feedline.native.jit import helper

SPAN = 64
"""How many bytes `copy_span` moves."""
_WORD = ir.IntType(64)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, target: Any, size: int) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for byte in (offset, builder.add(offset, offset.type(size - 1))):
            cgutils.do_boundscheck(context, builder, byte, fields.nitems)
    return builder.bitcast(builder.gep(fields.data, [offset]), target.as_pointer())


def _big_endian(builder: Any, word: Any) -> Any:
    return builder.bswap(word) if sys.byteorder == "little" else word


@intrinsic
def load_word(_: Any, data: Any, offset: Any) -> Any:
    """The eight bytes at `offset` of a uint8 array, the first of them highest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, data, values[0], values[1], _WORD, 8)
        return _big_endian(builder, builder.load(pointer, align=1))

    return types.uint64(data, types.int64), generate


@intrinsic
def store_word(_: Any, data: Any, offset: Any, word: Any) -> Any:
    """The reverse of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, data, values[0], values[1], _WORD, 8)
        builder.store(_big_endian(builder, values[2]), pointer, align=1)

    return types.void(data, types.int64, types.uint64), generate


@intrinsic
def copy_span(_: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
    """Copy SPAN bytes, and return how many of them come before the first 0xFF."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), SPAN)
        span = builder.load(_pointer(context, builder, source, values[0], values[1], vector, SPAN), align=1)
        builder.store(span, _pointer(context, builder, target, values[2], values[3], vector, SPAN), align=1)
        found = builder.bitcast(builder.icmp_unsigned("==", span, vector([255] * SPAN)), _WORD)
        return (builder.cttz if sys.byteorder == "little" else builder.ctlz)(found, cgutils.false_bit)

    return types.int64(source, types.int64, target, types.int64), generate


@intrinsic
def borrow(_: Any, array: Any) -> Any:
    """An argument of a kernel without its reference count, which helpers would otherwise update in loops."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_array(array)(context, builder, values[0])
        fields.meminfo = cgutils.get_null_value(fields.meminfo.type)
        return fields._getvalue()

    return array(array), generate


@intrinsic
def pointer_to(_: Any, address: Any) -> Any:
    """An address as a pointer to bytes, for `numba.carray` and the C library."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.uint8)(types.int64), generate


@helper
def bits_at(stream: Array, position: int) -> np.uint64:
    """At least 57 bits from a bit position, the first of them highest."""
    return load_word(stream, position >> 3) << np.uint64(position & 7)


@helper
def leading(word: np.uint64, count: int) -> int:
    """The highest `count` bits, from 0 to 63 of them."""
    return np.int64((word >> np.uint64(1)) >> np.uint64(63 - count))  # type: ignore[return-value]


@helper
def digest(data: Array, start: int, stop: int) -> np.uint64:
    """64 bits that change with any accidental change to `data[start:stop]`, at the speed of a copy."""
    total, key = np.uint64(stop - start), np.uint64(0x2545F4914F6CDD1D)
    for index in range((stop - start) >> 3):
        word = load_word(data, start + 8 * index)
        key += np.uint64(0x9E3779B97F4A7C15)
        mixed = word ^ key
        total += (mixed >> np.uint64(32)) * (mixed & np.uint64(0xFFFFFFFF)) + word
    for index in range(stop - ((stop - start) & 7), stop):
        total = (total ^ np.uint64(data[index])) * np.uint64(0x100000001B3)
    return total
