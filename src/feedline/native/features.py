"""What the processor that a kernel is being compiled for can do."""

from typing import Any


def has_feature(context: Any, name: str) -> bool:
    """`name` is LLVM's, such as "avx2"."""
    _triple, _processor, features = context.codegen().magic_tuple()
    return f"+{name}" in features.split(",")


def is_arm(context: Any) -> bool:
    return bool(context.codegen().magic_tuple()[0].startswith(("aarch64", "arm64")))
