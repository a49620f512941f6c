"""JAX. Arrays go to its default device uncommitted, so that they follow the model's placement or sharding."""

from collections import Counter
from typing import Any

import jax
import numpy as np

from feedline.aliases import Array
from feedline.frameworks.adapter import Adapter, Convert

# `device_put` spends longer in Python than a compiled call takes to copy this many bytes.
_SMALL = 256 << 10
# Compiling costs about as much as this many calls save, so the rare shapes of ragged batches never compile.
_COMMON = 256

_compiled_put = jax.jit(lambda array: array)


class FrameworkAdapter(Adapter):
    def for_numbers(self) -> Convert:
        seen: Counter[tuple[int, ...]] = Counter()

        def put(array: Array) -> Any:
            if array.itemsize == 8 and array.dtype.kind in "iu" and not jax.config.jax_enable_x64:
                array = _narrowed(array)
            if array.nbytes <= _SMALL:
                if seen[array.shape] >= _COMMON:
                    return _compiled_put(array)
                seen[array.shape] += 1
            return jax.device_put(array)

        return put


def _narrowed(array: Array) -> Array:
    """JAX would do the same, but let large values wrap around."""
    narrow = array.astype(np.int32 if array.dtype.kind == "i" else np.uint32)
    if np.count_nonzero(wrapped := narrow != array):
        raise OverflowError(
            f"a batch holds {array[wrapped][0]}, which does not fit JAX's {narrow.dtype}: call "
            'jax.config.update("jax_enable_x64", True), or leave that column out with columns='
        )
    return narrow
