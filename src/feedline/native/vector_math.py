"""Arithmetic on vectors, so that a kernel can treat LANES pixels as it would treat one.

Importing this gives vectors the usual operators. A number beside a vector takes the vector's type. Nothing
is fused or reordered, so each lane gets what the same formula gives one number, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from feedline.native.spans import pointer_into
from feedline.native.vectors import LANES, VectorType, read_lanes, spread, write_lanes

_INT32 = ir.IntType(32)
# The instruction for floats, and that for signed whole numbers and flags.
_INSTRUCTIONS = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", ""),
    operator.and_: ("", "and_"),
    operator.or_: ("", "or_"),
    operator.xor: ("", "xor"),
    operator.lshift: ("", "shl"),
    operator.rshift: ("", "ashr"),
}
_COMPARISONS = {operator.lt: "<", operator.gt: ">", operator.eq: "=="}


def _vector_among(*kinds: Any) -> VectorType | None:
    """The one type of vector that these have, if any."""
    vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any, vector: Any) -> list[Any]:
    return [
        value
        if kind == vector
        else spread(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _define(function: Callable[..., Any]) -> None:
    @type_callable(function)
    def _type(_: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            vector = _vector_among(left, right)
            return VectorType(types.boolean, vector.lanes) if vector and function in _COMPARISONS else vector

        return result

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    @lower_builtin(function, types.Number, VectorType)
    def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector: Any = _vector_among(*signature.args)
        operands = _as_vectors(context, builder, signature.args, arguments, vector)
        is_float = isinstance(vector.dtype, types.Float)
        if function in _INSTRUCTIONS:
            return getattr(builder, _INSTRUCTIONS[function][not is_float])(*operands)
        return (builder.fcmp_ordered if is_float else builder.icmp_signed)(_COMPARISONS[function], *operands)


for _function in (*_INSTRUCTIONS, *_COMPARISONS):
    _define(_function)


@intrinsic
def where(_: Any, flags: Any, chosen: Any, otherwise: Any) -> Any:
    """Two numbers give int32."""
    vector = _vector_among(chosen, otherwise) or VectorType(types.int32, flags.lanes)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(
            arguments[0], *_as_vectors(context, builder, (chosen, otherwise), arguments[1:], vector)
        )

    return vector(flags, chosen, otherwise), generate


@intrinsic
def cast(_: Any, value: Any, like: Any) -> Any:
    """A vector or a number, as a vector of the dtype of `like`. Floats that become whole must fit, and are cut."""
    result = VectorType(like.dtype, value.lanes if isinstance(value, VectorType) else LANES)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if value == result or not isinstance(value, VectorType):
            return _as_vectors(context, builder, [value], arguments[:1], result)[0]
        source, target = value.dtype, result.dtype
        widens = target.bitwidth > source.bitwidth
        if isinstance(source, types.Float):
            name = ("fpext" if widens else "fptrunc") if isinstance(target, types.Float) else "fptosi"
        elif isinstance(target, types.Float):
            name = "sitofp" if source.signed else "uitofp"
        else:
            name = ("sext" if source.signed else "zext") if widens else "trunc"
        return getattr(builder, name)(arguments[0], context.get_value_type(result))

    return result(value, like), generate


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _call(builder, f"floor.v{LANES}f{vector.dtype.bitwidth}", arguments[0].type, *arguments)

    return vector(vector), generate


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def load_before(_: Any, span: Any, index: Any, stop: Any) -> Any:
    """The LANES elements from `index` on, with zeros for those from `stop` on."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = context.get_value_type(VectorType(span.dtype))
        result = cgutils.alloca_once(builder, kind)
        count = builder.sub(arguments[2], arguments[1])
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as (whole, part):
            with whole:
                builder.store(read_lanes(context, builder, arguments[0], arguments[1], LANES), result)
            with part:
                place = _masked_place(context, builder, *arguments)
                builder.store(
                    _call(builder, f"masked.load.{_code(span)}.p0", kind, *place, kind(None)), result
                )
        return builder.load(result)

    return VectorType(span.dtype)(span, types.intp, types.intp), generate


@intrinsic
def store_before(_: Any, span: Any, index: Any, stop: Any, vector: Any) -> Any:
    """Store from `index` on, and leave the elements from `stop` on as they are."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        count = builder.sub(arguments[2], arguments[1])
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as (whole, part):
            with whole:
                write_lanes(context, builder, arguments[0], arguments[1], arguments[3])
            with part:
                place = _masked_place(context, builder, *arguments[:3])
                _call(builder, f"masked.store.{_code(span)}.p0", ir.VoidType(), arguments[3], *place)

    return (
        (types.none(span, types.intp, types.intp, vector), generate) if vector.dtype == span.dtype else None
    )


def _masked_place(context: Any, builder: Any, span: Any, index: Any, stop: Any) -> tuple[Any, Any, Any]:
    """The pointer, alignment and flags that LLVM's masked loads and stores take."""
    pointer_into(context, builder, span, builder.sub(stop, stop.type(1)))  # For the bounds check.
    numbers = ir.VectorType(_INT32, LANES)([_INT32(number) for number in range(LANES)])
    count = spread(builder, builder.trunc(builder.sub(stop, index), _INT32), LANES)
    return pointer_into(context, builder, span, index), _INT32(1), builder.icmp_signed("<", numbers, count)


def _code(span: Any) -> str:
    return f"v{LANES}{'f' if isinstance(span.dtype, types.Float) else 'i'}{span.dtype.bitwidth}"


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)
