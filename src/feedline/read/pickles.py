"""An unpickler for plain values and arrays of numbers, which runs nothing that the file names.

Even NumPy's constructors are kept out of reach: given raw bytes and the object dtype, they forge pointers.
"""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError


def unpickle_dictionary(name: str, content: bytes) -> dict[str, Any]:
    """A pickled dictionary, with `str` keys also where Python 2 wrote it. Errors call it `name`."""
    try:
        _check_claims(content)
        loaded = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        if not isinstance(loaded, dict):
            raise DataError(f"holds a {type(loaded).__name__}, not a dictionary")
        return {
            as_text(key): value.array if isinstance(value, _ArrayState) else value
            for key, value in loaded.items()
        }
    except DataError as error:
        raise DataError(f"{name} {error}") from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise DataError(f"{name} is truncated, damaged or not a pickle ({error!r:.200})") from None


def as_text(value: Any) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else str(value)


def _check_claims(content: bytes) -> None:
    """Python's unpickler allocates whatever a length or a memo slot claims. `genops` only reads what is there."""
    for count, (opcode, slot, _) in enumerate(pickletools.genops(content)):
        if opcode.name.endswith("PUT") and (slot or 0) > count:
            raise ValueError(f"memo slot {slot} is out of turn")


class _DtypeState:
    def __init__(self, code: Any, *_: Any) -> None:
        self.code = as_text(code)

    def __setstate__(self, state: Any) -> None:
        self.code = as_text(state[1]) + self.code


class _ArrayState:
    array: Array

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        self.array = _from_buffer(content, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(content: Any, dtype: _DtypeState, shape: Any, order: Any) -> Array:
    if not re.fullmatch(r"[<>|=]?[biuf]\d", dtype.code):
        raise DataError(f"holds an array of dtype {dtype.code!r}, but only numbers are unpickled")
    return np.frombuffer(content, dtype.code).reshape(shape, order=order)


_STAND_INS = {
    ("numpy", "dtype"): _DtypeState,
    ("numpy", "ndarray"): _ArrayState,
    ("numpy.core.multiarray", "_reconstruct"): _ArrayState,
    ("numpy.core.multiarray", "scalar"): lambda dtype, content: _from_buffer(content, dtype, (), "C").item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    # How Python 3 writes bytes in protocol 2.
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("__builtin__", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))
        if stand_in is None:
            raise DataError(
                f"is a pickle that names the global {module}.{name}. It is refused, as it could run "
                "code: only plain values and arrays of numbers are read."
            )
        # A fresh wrapper, since a pickle can set attributes on whatever it is handed.
        return lambda *arguments: stand_in(*arguments)  # type: ignore[operator]
