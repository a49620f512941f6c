"""Where a renderer puts its results."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.aliases import Array

# How each output dtype is held in NumPy, which has no bfloat16.
STORAGE: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(np.int16),
    "uint8": np.dtype(np.uint8),
}


@dataclass(frozen=True, slots=True)
class Target:
    addresses: Array
    """(samples,) int64: where each compact image begins."""
    dtype: str
    """A key of STORAGE."""
    interleaved: bool
    """(H, W, C) rather than (C, H, W)."""
    past_cache: bool = False
    """Whether the output is too large to stay in the processor's cache, and is best written around it."""

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(self.addresses[samples], self.dtype, self.interleaved, self.past_cache)
