"""The one way that a Triton kernel is launched."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import JITFunction

from feedline.aliases import Array
from feedline.native.jit import source_stamp

INTERPRETED = not isinstance(tl.sum, JITFunction)
"""Whether TRITON_INTERPRET=1 was set when Triton was imported: kernels then run in NumPy, on host memory."""

# bfloat16 is written as its bits, which the interpreter would not round as a GPU does.
TYPES = {"uint8": tl.uint8, "float32": tl.float32, "float16": tl.float16, "bfloat16": tl.int16}

_LARGEST_INTERPRETED_BLOCK = 1 << 13
_MOST_TILES = 65535


_noted = threading.local()


@contextlib.contextmanager
def noting_variants() -> Iterator[set[object]]:
    """Gets one entry for each way in which a kernel is compiled for this thread's launches in the block."""
    variants = _noted.variants = set[object]()
    try:
        yield variants
    finally:
        del _noted.variants


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: Any) -> None:
    if (variants := vars(_noted).get("variants")) is not None:
        variants.add((kernel.fn, *map(_specialisation, arguments), *settings.items()))
    # Fusing a multiplication with an addition would round otherwise than Pillow does.
    kernel[grid](*arguments, **settings, STAMP=_stamp_of(kernel.fn), enable_fp_fusion=False)


def _specialisation(argument: Any) -> object:
    """What Triton compiles into a kernel of an argument that is not a setting."""
    if isinstance(argument, int):
        return argument == 1, argument % 16 == 0, argument >= 1 << 31
    return argument.dtype if isinstance(argument, torch.Tensor) else type(argument)


@functools.cache
def _stamp_of(function: Any) -> str:
    """Triton's disk cache overlooks constants of other modules, so each kernel takes a STAMP of them."""
    return source_stamp(Path(inspect.getfile(function)))


def block_of(usual: int, work: int) -> int:
    """The elements that a program takes at once. The interpreter pays by the step, so it takes many."""
    return min(1 << (work - 1).bit_length(), _LARGEST_INTERPRETED_BLOCK) if INTERPRETED else usual


def tiling(sizes: Array, usual: int) -> tuple[tuple[int, int], int]:
    """The grid and block for images of these heights and widths. Programs loop over the larger ones."""
    mean = int(np.ceil((sizes[:, 0] * sizes[:, 1]).mean()))
    block = block_of(usual, mean)
    return (len(sizes), min(-(-mean // block), _MOST_TILES)), block
