"""Span: a pointer with a length, for kernels.

Unlike an array it has no reference count and no negative indices, either of which stops LLVM from
vectorising a loop. Under NUMBA_BOUNDSCHECK=1 every access is checked, vector ones too.
"""

import operator
from typing import Any, TypeAlias

from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Span: TypeAlias = Any


class SpanType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Span({dtype})")


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.dtype)), ("length", types.intp)])


@intrinsic
def span_at(_: Any, address: Any, length: Any, like: Any) -> Any:
    """`length` elements at `address`, of the dtype of `like`: an array, a span or a type such as np.int32."""
    kind = SpanType(like.dtype)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        span = cgutils.create_struct_proxy(kind)(context, builder)
        span.data = builder.inttoptr(arguments[0], span.data.type)
        span.length = arguments[1]
        return span._getvalue()

    return kind(types.intp, types.intp, like), generate


@intrinsic
def address_of(_: Any, span: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        element = builder.gep(builder.extract_value(arguments[0], 0), [arguments[1]])
        return builder.ptrtoint(element, cgutils.intp_t)

    return types.intp(span, types.intp), generate


def _constant_of_dtype(value: Any) -> Any:
    @intrinsic
    def constant(_: Any, like: Any) -> Any:
        return types.intp(like), lambda *_: cgutils.intp_t(int(value(like.dtype)))

    return constant


# Both are known when a kernel is compiled, so a branch on them costs nothing.
item_size = _constant_of_dtype(lambda dtype: dtype.bitwidth // 8)
holds_bytes = _constant_of_dtype(lambda dtype: dtype == types.uint8)


def pointer_into(context: Any, builder: Any, span: Any, index: Any, count: int = 1) -> Any:
    """For intrinsics: the LLVM pointer to `count` elements from `index` on."""
    if config.BOUNDSCHECK:
        for end in (index, builder.add(index, cgutils.intp_t(count - 1))):
            cgutils.do_boundscheck(context, builder, end, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    return lambda span, index: span.dtype if isinstance(span, SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.load(pointer_into(context, builder, arguments[0], index), align=1)


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda span, index, value: types.none if isinstance(span, SpanType) else None


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Number)
def _setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    span, index_type, value_type = signature.args
    index = context.cast(builder, arguments[1], index_type, types.intp)
    value = context.cast(builder, arguments[2], value_type, span.dtype)
    builder.store(value, pointer_into(context, builder, arguments[0], index), align=1)
    return context.get_dummy_value()
