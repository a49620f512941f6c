"""What Numba lacks for handling raw memory."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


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
