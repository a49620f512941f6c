"""Users' segmentation masks as a column, and telling masks from pictures."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.aliases import Array, PathLike
from feedline.codecs import pillow
from feedline.codecs.ids import class_ids
from feedline.codecs.modes import Colors, Decoding
from feedline.columns.coerce import as_column
from feedline.columns.column import Column
from feedline.columns.encoded import EncodedImages
from feedline.columns.images import gathered
from feedline.errors import DataError
from feedline.io.blobs import Blobs

_MOST_GREY_IDS = 64  # In one picture. Photographs have far more levels.
_GREY_FILES_TRIED = 4
_PICTURED = ((1,), (3,))  # Arrays with other channels are stacks of masks, and stay as they are.


def Masks(
    sources: Iterable[Any] | Blobs,
    root: PathLike | None = None,
    *,
    colors: Mapping[tuple[int, int, int], int] | None = None,
    dtype: DTypeLike | None = None,
    truncated: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Column:
    """Make a column of segmentation masks, which move with their image and whose ids are never blended.

    Parameters
    ----------
    sources : iterable or array
        One mask a row: paths, addresses, encoded bytes, PIL images or arrays. The ids are exactly what is
        stored: palette indices, grey levels of 1 to 32 bits, or the one level of equal colour channels.
    root : path or address, optional
        The folder that relative paths start from. By default, the working folder.
    colors : dict, optional
        For colour-coded masks, the class id of each (red, green, blue). Any other colour is an error.
    dtype : dtype, optional
        The dtype of the ids in files. By default, the widest among a sample of them.
    truncated : bool
        Whether to accept files that end early.
    storage_options : dict, optional
        Credentials and other settings of the store behind addresses, as fsspec takes them.

    Returns
    -------
    Column
        Of the kind "mask", with rows of shape (H, W).

    Examples
    --------
    >>> from PIL import Image
    >>> Image.new("RGB", (3, 1), (128, 0, 0)).save("a.png")
    >>> masks = fl.Masks(["a.png"], colors={(0, 0, 0): 0, (128, 0, 0): 7})
    >>> fl.from_arrays(mask=masks)[0].mask
    array([[7, 7, 7]], dtype=uint8)
    """
    colors = None if colors is None else _checked(colors)

    def to_array(image: Any) -> Array:
        samples = pillow.samples(image, truncated, indices=not colors)
        return samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]

    found = gathered("Masks", sources, root, storage_options, to_array)
    if isinstance(found, EncodedImages):
        found = found.blobs
    if isinstance(found, Blobs):
        column: Column = EncodedImages(found, truncated, mode="ids", colors=colors, dtype=dtype)
    elif isinstance(found, Column):
        if colors:
            raise TypeError("colors= takes files or arrays, not a column that was made from them")
        column = found.as_masks()
    else:
        # The rows of one array all have the first one's shape.
        examined = found if isinstance(found, list) else found[:1]
        if colors or any(np.shape(mask)[2:] in _PICTURED for mask in examined):
            found = [_ids_of(row, np.asarray(mask), colors) for row, mask in enumerate(found)]
        column = as_column("image", found)
    return column.changed(kind="mask", is_always_loaded=True)


def holds_ids(column: EncodedImages) -> bool:
    """Whether a sample of the files are masks: palette or 1-bit pictures, deep grey, or grey of few levels."""
    files = column.sample()
    grey = [file for file in files if not file.has_palette]
    if not files or any(file.bands != 1 or file.dtype.kind == "f" for file in grey):
        return False
    for file in [file for file in grey if not file.is_deep][:_GREY_FILES_TRIED]:
        with contextlib.suppress(Exception):  # The row reports it when it is read.
            if len(np.unique(file.decode(Decoding("ids", channels=1)))) > _MOST_GREY_IDS:
                return False
    return True


def _checked(colors: Colors) -> Colors:
    for colour, number in dict(colors).items():
        is_colour = np.shape(colour) == (3,) and np.asarray(colour).dtype.kind in "iu"
        if not is_colour or not isinstance(number, int | np.integer):
            raise TypeError(f"colors maps (red, green, blue) to a class id, not {colour!r} to {number!r}")
    if not colors:
        raise ValueError("colors is empty: give the class id of each (red, green, blue)")
    return dict(colors)


def _ids_of(row: int, samples: Array, colors: Colors | None) -> Array:
    try:
        return class_ids(np.atleast_3d(samples), colors)[..., 0]
    except ValueError as error:
        raise DataError(f"row {row} is no mask of class ids: {error}") from None
