"""One file of any format, decoded whole: what the fast decoders of JPEG and PNG leave. Failures raise."""

import io
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pillow, png
from feedline.codecs.ids import class_ids
from feedline.codecs.modes import MOST_PIXELS, UINT8, Decoding

if TYPE_CHECKING:
    from PIL.Image import Image

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NUMPY_MAGIC = b"\x93NUMPY"
_MOST_SAMPLES = 4 * MOST_PIXELS


class ImageFile(ABC):
    """A file whose header has been read."""

    size: tuple[int, int]
    """The height and width as stored."""
    bands: int
    dtype: np.dtype[Any]
    has_palette = False

    @property
    def is_deep(self) -> bool:
        """Whether 8-bit RGB would lose levels or bands of it."""
        return self.dtype != UINT8 or self.bands not in (1, 3)

    def orientation(self) -> int:
        """The EXIF orientation still to be applied, from 1 to 8."""
        return 1

    def decode(self, decoding: Decoding) -> Array:
        """(H, W, C) in the stored orientation. Grey that is shown as RGB has one channel."""
        decoding.check_size(*self.size)
        if decoding.is_rgb:
            return self._rgb(decoding)
        if decoding.mode == "ids":
            return decoding.fitted(class_ids(self._samples(decoding), decoding.colors))
        return decoding.fitted(self._samples(decoding))

    @abstractmethod
    def _samples(self, decoding: Decoding) -> Array:
        """(H, W, C) values as stored."""

    def _rgb(self, decoding: Decoding) -> Array:
        if self.is_deep:
            raise ValueError(
                f"it has {self.bands} band(s) of {self.dtype}, which 8-bit RGB cannot hold: "
                "read such files apart, with fl.Images"
            )
        return self._samples(decoding)


def open_file(file: Array, decoding: Decoding) -> ImageFile:
    """Read the header alone. The format is told by content."""
    start = file[:6].tobytes()
    if decoding.mode == "pillow":
        return PillowFile(file, pillow.open_image(file))
    if start == _NUMPY_MAGIC:
        return _NumpyFile(file)
    if start.startswith(_TIFF_MAGIC) and pillow.tiff_bands(file) > 4:
        return _TiffFile(file)
    try:
        image = pillow.open_image(file)
    except ValueError:
        if start.startswith(_TIFF_MAGIC):
            return _TiffFile(file)
        raise
    if image.format == "TIFF" and pillow.misreads_tiff(image) and not decoding.is_rgb:
        return _TiffFile(file)
    return PillowFile(file, image)


class PillowFile(ImageFile):
    def __init__(self, file: Array, image: "Image") -> None:
        self.image, self.size = image, (image.height, image.width)
        self.has_palette = image.mode in ("1", "P", "PA")
        self.bands, self.dtype = pillow.bands_and_dtype(image)
        # Pillow keeps only the high bytes of these.
        self._deep_png = file if image.format == "PNG" and png.deep_bands(file) > 1 else None
        if self._deep_png is not None:
            self.bands, self.dtype = png.deep_bands(file), np.dtype(np.uint16)

    @property
    def is_deep(self) -> bool:
        # A second or fourth band is alpha or black ink.
        return self.dtype != UINT8

    def orientation(self) -> int:
        return pillow.orientation_of(self.image)

    def draft(self, height: int, width: int) -> tuple[float, ...] | None:
        """Have a JPEG decoded at a half, a quarter or an eighth, but no less than this. Gives the box it fills."""
        _, box = self.image.draft(None, (width, height)) or (None, None)
        return box

    def _samples(self, decoding: Decoding) -> Array:
        if self._deep_png is not None:
            return png.deep_samples(self._deep_png)
        indices = decoding.mode == "ids" and decoding.colors is None
        return pillow.samples(self.image, decoding.truncated, indices)

    def _rgb(self, decoding: Decoding) -> Array:
        if decoding.mode == "pillow":
            return np.asarray(self.image if self.image.mode == "RGB" else self.image.convert("RGB"))
        return pillow.as_shown(self.image, decoding.truncated, decoding.over_white)


class _ArrayFile(ImageFile):
    """A format that holds an array, whose bands may come first."""

    def _lay_out(self, shape: tuple[int, ...], dtype: np.dtype[Any], bands_first: bool | None = None) -> None:
        if len(shape) not in (2, 3) or dtype.kind not in "buif":
            raise ValueError(f"it holds {dtype} of shape {shape}, and an image has numbers in 2 or 3 axes")
        if math.prod(shape) > _MOST_SAMPLES:
            raise ValueError(
                f"its header claims the shape {shape}, and the limit is {_MOST_SAMPLES:,} values"
            )
        if bands_first is None:
            bands_first = len(shape) == 3 and (shape[0] < min(shape[1:]) or shape[0] != shape[1] == shape[2])
        self._bands_first = bands_first
        height, width, self.bands = (*shape[1:], shape[0]) if bands_first else (*shape, 1)[:3]
        self.size, self.dtype = (height, width), UINT8 if dtype.kind == "b" else dtype.newbyteorder("=")

    def _samples(self, decoding: Decoding) -> Array:
        array = self._array().astype(self.dtype, copy=False)
        return np.moveaxis(array, 0, 2) if self._bands_first else np.atleast_3d(array)

    @abstractmethod
    def _array(self) -> Array: ...


class _NumpyFile(_ArrayFile):
    def __init__(self, file: Array) -> None:
        self._source, npy = io.BytesIO(file.data), np.lib.format
        is_old = npy.read_magic(self._source) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(self._source)
        self._lay_out(shape, dtype)

    def _array(self) -> Array:
        self._source.seek(0)
        return np.lib.format.read_array(self._source, allow_pickle=False)


class _TiffFile(_ArrayFile):
    def __init__(self, file: Array) -> None:
        import tifffile

        self._file = tifffile.TiffFile(io.BytesIO(file.data))
        if not self._file.series:
            raise ValueError("its TIFF header is damaged")
        series = self._file.series[0]
        # Pages without a stated meaning may be bands, or the rows of an array whose bands come last.
        self._lay_out(series.shape, series.dtype, None if "Q" in series.axes else series.axes[0] != "Y")

    def _array(self) -> Array:
        return self._file.asarray(maxworkers=1)
