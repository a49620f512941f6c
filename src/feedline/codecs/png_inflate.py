"""libdeflate, from the `deflate` package, for kernels to call."""

import ctypes
import functools

from llvmlite import binding
from numba import types

_ADDRESS = types.intp
new_inflater = types.ExternalFunction("libdeflate_alloc_decompressor", _ADDRESS())
free_inflater = types.ExternalFunction("libdeflate_free_decompressor", types.void(_ADDRESS))
inflate = types.ExternalFunction(
    "libdeflate_zlib_decompress", types.intc(_ADDRESS, _ADDRESS, types.intp, _ADDRESS, types.intp, _ADDRESS)
)
"""(inflater, stream, its length, result, its length, 0): gives 0 for a sound stream of just that much."""
checksum = types.ExternalFunction("libdeflate_crc32", types.uint32(types.uint32, _ADDRESS, types.intp))


@functools.cache
def has_libdeflate() -> bool:
    """Whether this build of the package exports the functions. Ask before any kernel that calls them."""
    from deflate import _deflate

    library = ctypes.CDLL(_deflate.__file__)
    for function in (new_inflater, free_inflater, inflate, checksum):
        try:
            address = ctypes.cast(library[function.symbol], ctypes.c_void_p).value
        except AttributeError:
            return False
        binding.add_symbol(function.symbol, address)
    return True
