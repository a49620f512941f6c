"""Users' pictures as a column, and columns of where they came from."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from feedline.aliases import Array, PathLike
from feedline.codecs import pillow
from feedline.codecs.modes import UINT8
from feedline.columns.coerce import as_column
from feedline.columns.column import Column, ColumnOver
from feedline.columns.encoded import EncodedImages
from feedline.columns.objects import files_at
from feedline.columns.results import is_pil
from feedline.errors import one_of
from feedline.io.blobs import Blobs, InMemory

_BYTES = bytes | bytearray | memoryview


def Images(
    sources: Iterable[Any] | Blobs,
    root: PathLike | None = None,
    follows: bool = False,
    *,
    mode: Literal["auto", "rgb", "stored"] = "auto",
    dtype: DTypeLike | None = None,
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Column:
    """Make a column of pictures, for `from_arrays` or `with_column`.

    Parameters
    ----------
    sources : iterable or array
        One picture a row: paths, addresses such as ``s3://bucket/1.jpg``, encoded bytes, PIL images, or
        arrays of shape (H, W) or (H, W, bands). Files may be of any format that Pillow reads, TIFFs of any
        depth and bands, or ``.npy``. They are read when their rows are.
    root : path or address, optional
        The folder that relative paths start from. By default, the working folder.
    follows : bool
        Whether this is a second picture of each row, such as a target or another scale, that shares the
        crops, flips and warps of the column ``image``.
    mode : {"auto", "rgb", "stored"}
        "rgb" gives 8-bit colour, as a viewer shows it. "stored" keeps each file's own levels and bands, so
        grey has one and alpha stays. "auto" is "stored" where most files are deeper than 8 bits or have
        bands besides colour and alpha, and otherwise "rgb". Arrays always stay as they are.
    dtype : dtype, optional
        The dtype of files that are read as stored. By default, the widest among a sample of them.
    truncated : bool
        Whether to accept files that end early.
    as_stored : bool
        Whether to ignore EXIF orientation, and to drop alpha instead of laying the picture over white.
    storage_options : dict, optional
        Credentials and other settings of the store behind addresses, as fsspec takes them.

    Returns
    -------
    Column
        Of the kind "image", or with `follows` "paired".

    Examples
    --------
    >>> from PIL import Image
    >>> Image.new("RGB", (6, 4)).save("a.png")
    >>> fl.from_arrays(image=fl.Images(["a.png"]))[0].image.shape
    (4, 6, 3)
    """
    one_of("mode", mode, ("auto", "rgb", "stored"))

    def to_array(image: Any) -> Array:
        keeps_levels = mode == "stored" or (mode == "auto" and pillow.bands_and_dtype(image)[1] != UINT8)
        return _array_of(image, keeps_levels, truncated, as_stored)

    found = gathered("Images", sources, root, storage_options, to_array)
    if isinstance(found, Blobs):
        mode = "stored" if mode == "auto" and dtype is not None else mode
        column: Column = EncodedImages(found, truncated, as_stored, mode, dtype=dtype)
    else:
        column = as_column("image", found)
    return column.changed(kind="paired" if follows else "image")


def gathered(
    caller: str,
    sources: Any,
    root: PathLike | None,
    storage_options: Mapping[str, Any] | None,
    to_array: Callable[[Any], Array],
) -> Any:
    """Users' pictures as Blobs if they are encoded, else as arrays. `to_array` takes a PIL image."""
    if isinstance(sources, Blobs | Column):
        return sources
    if isinstance(sources, str | os.PathLike | _BYTES) or is_pil(sources):
        raise TypeError(
            f"fl.{caller} takes one picture a row, not a single {type(sources).__name__}: pass a list, "
            "such as sorted(Path(folder).glob('*.png'))"
        )
    if len(getattr(sources, "shape", ())) > 1:
        return sources
    items = sources.to_pylist() if hasattr(sources, "to_pylist") else list(sources)
    if items and all(isinstance(item, Mapping) for item in items):  # As Hugging Face stores them.
        names = [item.get("path") for item in items]
        if any(item.get("bytes") for item in items):
            return InMemory([item.get("bytes") for item in items], names)
        items = names
    kinds = set(map(type, items))
    if all(issubclass(kind, str | os.PathLike) for kind in kinds):
        return files_at(list(map(os.fspath, items)), root, storage_options)
    if all(issubclass(kind, _BYTES | None) for kind in kinds):
        return InMemory(items)
    arrays = [to_array(item) if is_pil(item) else item for item in items]
    if not all(np.ndim(array) > 1 for array in arrays):
        [(usual, _)] = Counter(map(type, items)).most_common(1)
        row = next((row for row, item in enumerate(items) if type(item) is not usual), 0)
        raise TypeError(
            f"fl.{caller} takes all paths, all bytes, or all arrays and PIL images, but row {row} is "
            f"{items[row]!r:.60}"
        )
    return arrays


def _array_of(image: Any, keeps_levels: bool, truncated: bool, as_stored: bool) -> Array:
    from PIL import ImageOps

    image = image.copy() if as_stored else ImageOps.exif_transpose(image)
    if keeps_levels:
        return pillow.samples(image, truncated, indices=False)
    pixels = pillow.as_shown(image, truncated, over_white=not as_stored)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


class ImagePaths(ColumnOver):
    """Where each picture of a column lies: its path or address, and for a shard its member or cell too."""

    shape, dtype = (), np.dtype(object)

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.kind, self.editable = "values", False

    def take(self, rows: Array) -> Array:
        return np.array([self.column.describe(row) for row in rows.tolist()], object)

    def prefetch(self, rows: Array) -> None:
        pass


class ImageSizes(ColumnOver):
    """The height and width of each picture of a column, upright, before any resizing or transform."""

    shape, dtype = (2,), np.dtype(np.int64)

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.kind = "values"

    def take(self, rows: Array) -> Array:
        return np.array(self.column.stored_sizes(rows) if len(rows) else np.empty((0, 2)), np.int64)
