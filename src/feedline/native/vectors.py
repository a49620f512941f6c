"""Portable SIMD for kernels: moving and rearranging vectors. LLVM maps them onto AVX-512, AVX2 or NEON."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from feedline.native.spans import pointer_into

Vector: TypeAlias = Any

LANES = 16
_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


@intrinsic
def load(_: Any, span: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return read_lanes(context, builder, arguments[0], arguments[1], LANES)

    return VectorType(span.dtype)(span, types.intp), generate


@intrinsic
def load_every(_: Any, span: Any, index: Any, step: Any, phase: Any) -> Any:
    """Elements `phase`, `phase + step`, ... of the LANES * `step` from `index` on. Both must be literals."""
    if not (isinstance(step, types.IntegerLiteral) and isinstance(phase, types.IntegerLiteral)):
        return None
    count = LANES * step.literal_value

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide = read_lanes(context, builder, arguments[0], arguments[1], count)
        return shuffle(builder, wide, wide, range(phase.literal_value, count, step.literal_value))

    return VectorType(span.dtype)(span, types.intp, step, phase), generate


@intrinsic
def store(_: Any, span: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        write_lanes(context, builder, *arguments)

    return (types.none(span, types.intp, vector), generate) if vector.dtype == span.dtype else None


@intrinsic
def copy_lanes(_: Any, source: Any, start: Any, target: Any, place: Any, count: Any) -> Any:
    """Copy `count` elements, a literal, as one vector."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = read_lanes(context, builder, arguments[0], arguments[1], count.literal_value)
        write_lanes(context, builder, arguments[2], arguments[3], vector)

    return types.none(source, types.intp, target, types.intp, count), generate


@intrinsic
def store_pixels(_: Any, span: Any, index: Any, channels: Any, past_cache: Any) -> Any:
    """Store a tuple of vectors interleaved. With `past_cache`, the place must be aligned to one vector."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[2])
        parts = _woven(builder, vectors, span.dtype.bitwidth)
        places = [
            builder.add(arguments[1], cgutils.intp_t(i * part.type.count)) for i, part in enumerate(parts)
        ]
        with builder.if_else(arguments[3]) as (streaming, cached):
            with streaming:
                for place, part in zip(places, parts, strict=True):
                    instruction = write_lanes(context, builder, arguments[0], place, part)
                    instruction.align = min(part.type.count, LANES) * span.dtype.bitwidth // 8
                    instruction.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))
                # LLVM would otherwise merge the two branches into one ordinary store.
                builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
            with cached:
                for place, part in zip(places, parts, strict=True):
                    write_lanes(context, builder, arguments[0], place, part)

    return types.none(span, types.intp, channels, types.boolean), generate


def _woven(builder: Any, vectors: list[Any], bits: int) -> list[Any]:
    """Up to four vectors interleaved, in parts that follow each other."""
    count = len(vectors)
    if count != 3 or bits == 8:
        first, second, third, fourth = (vectors * 4)[:4]
        front = shuffle(builder, first, second, range(2 * LANES))
        back = shuffle(builder, third, fourth, range(2 * LANES))
        return [shuffle(builder, front, back, (i % count * LANES + i // count for i in range(count * LANES)))]
    # LLVM does this case badly. Eight pixels fill three parts, in which no channel is twice in the same lane.
    # So one shuffle puts a channel in place for all three, and each part is then a blend.
    parts = []
    for start in range(0, LANES, 8):
        # For each place, the pixel whose channel goes there: 3 is its own inverse modulo 8.
        pixels = [[3 * (place - channel) % 8 for place in range(8)] for channel in range(3)]
        red, green, blue = (
            shuffle(builder, vector, vector, (start + pixel for pixel in order))
            for vector, order in zip(vectors, pixels, strict=True)
        )
        for part in range(3):
            channels = [(8 * part + lane) % 3 for lane in range(8)]
            two = shuffle(builder, red, green, (lane + 8 * (channels[lane] == 1) for lane in range(8)))
            parts.append(shuffle(builder, two, blue, (lane + 8 * (channels[lane] == 2) for lane in range(8))))
    return parts


@intrinsic
def finish_stores(_: Any) -> Any:
    """Make stores that went past the cache visible to other threads."""

    def generate(_context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("seq_cst")

    return types.none(), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """A hint to bring a cache line in. Any address is safe."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(arguments[0], cgutils.voidptr_t), *map(_INT32, (0, 3, 1))])

    return types.none(types.intp), generate


@intrinsic
def mirrored(_: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return shuffle(builder, arguments[0], arguments[0], reversed(range(vector.lanes)))

    return vector(vector), generate


@intrinsic
def transpose_blocks(
    _: Any, source: Any, start: Any, pitch: Any, target: Any, place: Any, target_pitch: Any, blocks: Any
) -> Any:
    """Transpose LANES columns of `blocks` * LANES rows, where `blocks` is the literal 1 or 2.

    It takes four rounds of zipping row i with row i + 8. Two blocks go through them side by side.
    """
    if not isinstance(blocks, types.IntegerLiteral):
        return None
    height, half = blocks.literal_value * LANES, LANES // 2

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def row_starts(first: Any, step: Any, count: int) -> list[Any]:
            return [builder.add(first, builder.mul(step, cgutils.intp_t(row))) for row in range(count)]

        starts = row_starts(arguments[1], arguments[2], height)
        rows = [read_lanes(context, builder, arguments[0], at, LANES) for at in starts]
        rows = [shuffle(builder, rows[i], rows[i - LANES], range(height)) for i in range(LANES)]
        zips = [
            [base + i // LANES * LANES + i % LANES // 2 + i % 2 * height for i in range(height)]
            for base in (0, half)
        ]
        for _round in range(4):
            rows = [shuffle(builder, rows[i], rows[i + half], lanes) for i in range(half) for lanes in zips]
        for at, row in zip(row_starts(arguments[4], arguments[5], LANES), rows, strict=True):
            write_lanes(context, builder, arguments[3], at, row)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp, blocks), generate


def read_lanes(context: Any, builder: Any, span: Any, index: Any, lanes: int) -> Any:
    pointer = pointer_into(context, builder, span, index, lanes)
    return builder.load(
        builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, lanes).as_pointer()), align=1
    )


def write_lanes(context: Any, builder: Any, span: Any, index: Any, vector: Any) -> Any:
    pointer = pointer_into(context, builder, span, index, vector.type.count)
    return builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    picks = [_INT32(lane) for lane in lanes]
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(picks))(picks))


def spread(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT32(0))
    return shuffle(builder, single, single, [0] * lanes)
