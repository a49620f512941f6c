"""What the processor that a kernel is being compiled for can do."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils


def has_feature(context: Any, name: str) -> bool:
    """`name` is LLVM's, such as "avx2"."""
    _triple, _processor, features = context.codegen().magic_tuple()
    return f"+{name}" in features.split(",")


def is_arm(context: Any) -> bool:
    return bool(context.codegen().magic_tuple()[0].startswith(("aarch64", "arm64")))


def avx2(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit one of AVX2's instructions, where LLVM would not choose it."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}")
    return builder.call(function, arguments)
