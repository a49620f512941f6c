"""TensorFlow, through DLPack."""

from typing import Any

import numpy as np
import tensorflow as tf

from feedline.aliases import Array
from feedline.frameworks.adapter import Adapter, Convert

_from_dlpack = tf.experimental.dlpack.from_dlpack


class FrameworkAdapter(Adapter):
    def for_numbers(self) -> Convert:
        return _wrap

    def for_bfloat16(self) -> Convert:
        return lambda bits: tf.bitcast(_wrap(bits), tf.bfloat16)


def _wrap(array: Array) -> Any:
    # TensorFlow accepts an unaligned buffer, but its kernels then abort the process.
    if not array.flags.c_contiguous or array.ctypes.data % 64:
        array = _aligned_copy(array)
    return _from_dlpack(array.__dlpack__())


def _aligned_copy(array: Array) -> Array:
    """Several times quicker than `tf.constant` on a batch of labels."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % 64)
    copy[...] = array
    return copy
