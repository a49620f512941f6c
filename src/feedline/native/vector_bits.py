"""Portable SIMD on whole numbers, for decoders: any width, table look-ups, bit windows and transposes.

A vector may have any number of lanes here. Nothing is particular to one processor, but for the low half of
a number coming first in memory, as it does wherever Numba runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.native.features import avx2, has_feature
from feedline.native.jit import helper
from feedline.native.spans import pointer_into
from feedline.native.vectors import Vector, VectorType, read_lanes, shuffle, spread

_INT8, _INT16, _INT32, _INT64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _constant(vector: Any, value: int) -> Any:
    return vector.type([value] * vector.type.count)


def _resized(builder: Any, instruction: str, vector: Any, element: Any) -> Any:
    return getattr(builder, instruction)(vector, ir.VectorType(element, vector.type.count))


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic of a vector and either a vector of the same type or a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            first, second = arguments
            if right != left:
                second = spread(builder, context.cast(builder, second, right, left.dtype), left.lanes)
            return emit(builder, first, second)

        return left(left, right), generate

    return operation


def _least(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed("<", left, right), left, right)


def _greatest(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed(">", left, right), left, right)


def _high_product(builder: Any, left: Any, right: Any) -> Any:
    product = builder.mul(*(_resized(builder, "sext", each, _INT32) for each in (left, right)))
    return _resized(builder, "trunc", builder.lshr(product, _constant(product, 16)), _INT16)


least = _binary(_least)
greatest = _binary(_greatest)
least_unsigned = _binary(lambda builder, a, b: builder.select(builder.icmp_unsigned("<", a, b), a, b))
greatest_unsigned = _binary(lambda builder, a, b: builder.select(builder.icmp_unsigned(">", a, b), a, b))
excess = _binary(
    lambda builder, a, b: builder.select(builder.icmp_unsigned(">", a, b), builder.sub(a, b), a.type(None))
)
"""By how much one unsigned number is above another, or 0."""
shift_down = _binary(lambda builder, a, b: builder.lshr(a, b))
"""Shift right, with zeros coming in."""
high_product = _binary(_high_product)
"""The upper halves of the products of int16s."""


@intrinsic(prefer_literal=True)
def load_lanes(_: Any, span: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements, a literal, from `index` on."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return read_lanes(context, builder, arguments[0], arguments[1], lanes.literal_value)

    return VectorType(span.dtype, lanes.literal_value)(span, types.intp, lanes), generate


@intrinsic
def viewed(_: Any, vector: Any, like: Any) -> Any:
    """The same bits as a vector of the dtype of `like`."""
    result = VectorType(like.dtype, vector.lanes * vector.dtype.bitwidth // like.dtype.bitwidth)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(vector, like), generate


@intrinsic
def weighed_pairs(_: Any, pairs: Any, first: Any, second: Any) -> Any:
    """For each two int16s, one times `first` plus the other times `second`, as an int32."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide, weights = (
            _resized(builder, "sext", arguments[0], _INT32),
            [builder.trunc(x, _INT32) for x in arguments[1:]],
        )
        products = builder.mul(wide, _vector_of(builder, weights * (pairs.lanes // 2)))
        return builder.add(*(shuffle(builder, products, products, range(i, pairs.lanes, 2)) for i in (0, 1)))

    return VectorType(types.int32, pairs.lanes // 2)(pairs, types.intp, types.intp), generate


@intrinsic
def look_up(_: Any, table: Any, places: Any, first: Any, like: Any) -> Any:
    """`table` at every other one of the places from `places[first]` on, as a vector of the type of `like`.

    The places come from memory, since plain loads are quicker than most processors' gathers.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        found = _places(context, builder, arguments[1], arguments[2], range(0, 2 * like.lanes, 2))
        pointers = [pointer_into(context, builder, arguments[0], place) for place in found]
        return _vector_of(builder, [builder.load(pointer) for pointer in pointers])

    return like(table, places, types.intp, like), generate


@intrinsic
def words_at(_: Any, stream: Any, places: Any, first: Any, like: Any) -> Any:
    """For each bit from `places[first]` on, the eight bytes that begin with its own: two big-endian int32s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = _places(context, builder, arguments[1], arguments[2], range(like.lanes))
        offsets = [builder.lshr(bit, bit.type(3)) for bit in found]
        pointers = [pointer_into(context, builder, arguments[0], offset, 8) for offset in offsets]
        loaded = [builder.load(builder.bitcast(each, _INT64.as_pointer()), align=1) for each in pointers]
        octets = builder.bitcast(_vector_of(builder, loaded), ir.VectorType(_INT8, 8 * like.lanes))
        picks = [half + 8 * lane - byte for half in (3, 7) for lane in range(like.lanes) for byte in range(4)]
        both = builder.bitcast(shuffle(builder, octets, octets, picks), ir.VectorType(_INT32, 2 * like.lanes))
        halves = [shuffle(builder, both, both, range(at, at + like.lanes)) for at in (0, like.lanes)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(like, 2)(stream, places, types.intp, like), generate


@intrinsic
def word_at(_: Any, stream: Any, offset: Any) -> Any:
    """Eight bytes as one big-endian number."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(
            pointer_into(context, builder, arguments[0], arguments[1], 8), _INT64.as_pointer()
        )
        return builder.bswap(builder.load(pointer, align=1))

    return types.uint64(stream, types.intp), generate


def _places(context: Any, builder: Any, places: Any, first: Any, lanes: range) -> list[Any]:
    indices = (builder.add(first, first.type(lane)) for lane in lanes)
    found = (builder.load(pointer_into(context, builder, places, index)) for index in indices)
    return [builder.zext(place, cgutils.intp_t) for place in found]


def _vector_of(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT32(lane))
    return vector


@intrinsic
def flag_bits(_: Any, flags: Any) -> Any:
    """Up to 64 flags as the bits of a number, the first lowest."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(flags.lanes)), _INT64)

    return types.int64(flags), generate


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The place of the lowest bit that is set, or 64."""
    return types.int64(types.int64), lambda _, builder, __, given: builder.cttz(given[0], cgutils.false_bit)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, which wraps round as they do."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type.element, [arguments[0].type])
        name = f"llvm.vector.reduce.add.v{vector.lanes}i{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return vector.dtype(vector), generate


@intrinsic
def joined(_: Any, front: Any, back: Any) -> Any:
    """Two vectors end to end."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return shuffle(builder, arguments[0], arguments[1], range(2 * front.lanes))

    return VectorType(front.dtype, 2 * front.lanes)(front, front), generate


@intrinsic
def zipped(_: Any, one: Any, other: Any) -> Any:
    """Lanes of the two in turn: of the first half of every 16 bytes, and of the second half.

    Processors shuffle cheaply only within 16 bytes.
    """
    lanes, side = one.lanes, 128 // one.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        picks = [i - i % side + i % side // 2 + i % 2 * lanes for i in range(lanes)]
        halves = [
            shuffle(builder, arguments[0], arguments[1], (pick + at for pick in picks))
            for at in (0, side // 2)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(one, 2)(one, one), generate


@intrinsic
def packed(_: Any, one: Any, other: Any) -> Any:
    """Two vectors as one, 16 bytes of each in turn: int32s held to int16s, or int16s to levels 0..255.

    It restores the order of numbers that `zipped` has widened.
    """
    dtype, limits = (types.int16, (-32768, 32767)) if one.dtype == types.int32 else (types.uint8, (0, 255))
    lanes, side = one.lanes, 128 // one.dtype.bitwidth

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if lanes == 2 * side and has_feature(context, "avx2"):
            name = "packssdw" if dtype == types.int16 else "packuswb"
            return avx2(builder, name, context.get_value_type(VectorType(dtype, 2 * lanes)), *arguments)
        starts = [start + which for start in range(0, lanes, side) for which in (0, lanes)]
        both = shuffle(
            builder, arguments[0], arguments[1], (start + i for start in starts for i in range(side))
        )
        held = _least(
            builder, _greatest(builder, both, _constant(both, limits[0])), _constant(both, limits[1])
        )
        return _resized(builder, "trunc", held, context.get_value_type(dtype))

    return VectorType(dtype, 2 * lanes)(one, one), generate


@intrinsic
def transposed(_: Any, rows: Any) -> Any:
    """Eight vectors of eight int32s. Squares of 16 bytes are transposed first, and then change places."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[0])
        zips = [[i - i % 4 + at + i % 4 // 2 + i % 2 * 8 for i in range(8)] for at in (0, 2)]
        for _round in range(2):
            vectors = [
                shuffle(builder, vectors[i], vectors[i + 2], each) for i in (0, 1, 4, 5) for each in zips
            ]
        swaps = [[at + i % 4 + i // 4 * 8 for i in range(8)] for at in (0, 4)]
        vectors = [shuffle(builder, vectors[i], vectors[i + 4], each) for each in swaps for i in range(4)]
        return context.make_tuple(builder, signature.return_type, vectors)

    return rows(rows), generate


@helper
def low_halves(one: Vector, other: Vector) -> Vector:
    """The low 16 bits of the int32s of the two, in turn."""
    return viewed((one & 0xFFFF) | (other << 16), np.int16)


@helper
def high_halves(one: Vector, other: Vector) -> Vector:
    return viewed(shift_down(one, 16) | (other & -0x10000), np.int16)
