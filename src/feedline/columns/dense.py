"""Columns whose rows have one shape: arrays, memory maps and anything indexed like them."""

import mmap
from typing import Any, SupportsIndex

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import Column, DecodedImages, OpenImages, renderable
from feedline.errors import DataError


class DenseColumn(Column):
    """A NumPy array with any strides. It is neither copied nor written to."""

    def __init__(self, array: Array, classes: list[str] | None = None) -> None:
        self._mapped = _memory_map_behind(array)
        self.array = np.asarray(array).view()
        self.array.flags.writeable = False
        self.classes = classes
        self.resident = array.dtype in (np.uint8, np.float32)

    def __len__(self) -> int:
        return len(self.array)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype.newbyteorder("=") if not self.array.dtype.isnative else self.array.dtype

    def take(self, rows: Array) -> Array:
        self.check()
        # `take` is the faster, but first copies the whole of an array that is strided or unaligned.
        flags = self.array.flags
        values = self.array.take(rows, axis=0) if flags.c_contiguous and flags.aligned else self.array[rows]
        return values.astype(self.dtype, order="C", copy=False)

    def whole(self) -> Array:
        self.check()
        return self.array.astype(self.dtype, copy=False)

    def lengths(self, rows: Array) -> Array:
        return np.full(len(rows), self.shape[0])

    def check(self) -> None:
        # Reading a mapped page past the end of a file kills the process with a bus error.
        if self._mapped is not None:
            mapping: Any = self._mapped.base
            if mapping.size() < self._mapped.offset + self._mapped.nbytes:
                raise DataError(f"{self._mapped.filename} has been shortened since it was opened")

    def open_images(self, rows: Array) -> OpenImages:
        if not self.resident:
            return super().open_images(rows)
        self.check()
        pixels = Pixels.of_stack(renderable(self.array), rows)
        # The table has the sizes too, but a cache line apart.
        sizes = np.array([self.shape[:2]]).repeat(len(rows), axis=0)
        return DecodedImages(sizes, pixels.dtype, pixels.channels, pixels)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        mapped, array = self._mapped, self.array
        state = {"kind": self.kind, "padding": self.padding}
        if self.origin is not None or self._changed_from is not None:
            return super().__reduce_ex__(protocol)
        if mapped is None or mapped.filename is None or mapped.mode == "c":
            return DenseColumn, (array, self.classes), state
        offset = mapped.offset + array.ctypes.data - mapped.ctypes.data
        return (
            _remap,
            (str(mapped.filename), array.shape, array.dtype, offset, array.strides, self.classes),
            state,
        )


class IndexedColumn(Column):
    """An array that is read on demand, such as an h5py or Zarr one."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __len__(self) -> int:
        return int(self._source.shape[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._source.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._source.dtype).newbyteorder("=")

    def take(self, rows: Array) -> Array:
        if not self.shape:
            # Such libraries want rising, distinct indices.
            distinct, places = np.unique(rows, return_inverse=True)
            return np.asarray(self._source[distinct], self.dtype)[places]
        values = np.empty((len(rows), *self.shape), self.dtype)
        for place, row in enumerate(rows.tolist()):
            values[place] = self._source[row]
        return values


def _memory_map_behind(array: Any) -> "np.memmap[Any, Any] | None":
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def _remap(
    path: str, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...], classes: Any
) -> DenseColumn:
    try:
        return DenseColumn(np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides), classes)
    except (TypeError, ValueError) as error:
        raise DataError(f"{path} is shorter than when the data set was pickled") from error
