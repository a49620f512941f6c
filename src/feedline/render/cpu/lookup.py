"""Sending bytes through a table of 256, which some processors do 64 at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.native.features import has_feature
from feedline.native.jit import routine
from feedline.native.spans import Span
from feedline.native.vectors import read_lanes, write_lanes

_BLOCK = 64
_BYTES = ir.VectorType(ir.IntType(8), _BLOCK)


@routine
def look_up(data: Span, length: int, table: Span) -> None:
    """Replace each byte of `data` with its entry in `table`."""
    whole = length & -_BLOCK if looks_up_blocks() else 0
    for i in range(0, whole, _BLOCK):
        _look_up_block(data, i, table)
    for i in range(whole, length):
        data[i] = table[int(data[i])]


@intrinsic
def looks_up_blocks(_: Any) -> Any:
    """Whether `look_up` is faster than arithmetic. It is known when a kernel is compiled."""
    return types.boolean(), lambda context, *_: ir.IntType(1)(_permutes_bytes(context))


@intrinsic
def _look_up_block(_: Any, data: Any, index: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if not (_permutes_bytes(context) and data.dtype == types.uint8):
            return
        kind = ir.FunctionType(_BYTES, [_BYTES] * 3)
        permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.qi.512")
        levels = read_lanes(context, builder, arguments[0], arguments[1], _BLOCK)
        starts = map(cgutils.intp_t, range(0, 256, _BLOCK))
        parts = [read_lanes(context, builder, arguments[2], start, _BLOCK) for start in starts]
        dark, light = (builder.call(permute, [parts[at], levels, parts[at + 1]]) for at in (0, 2))
        is_light = builder.icmp_signed("<", levels, _BYTES(None))
        write_lanes(context, builder, arguments[0], arguments[1], builder.select(is_light, light, dark))

    return types.none(data, types.intp, table), generate


def _permutes_bytes(context: Any) -> bool:
    return has_feature(context, "avx512vbmi")
