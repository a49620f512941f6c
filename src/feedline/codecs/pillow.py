"""Any image that Pillow reads, decoded whole: as a viewer shows it, or as stored. Failures are ValueErrors."""

import io
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.aliases import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION_TAG, _BITS_TAG, _DESCRIPTION_TAG, _SAMPLES_TAG, _FORMAT_TAG = 0x112, 0x102, 0x10E, 0x115, 0x153
_PACKED_GREY = {"L;2": 85, "L;4": 17}  # By how much Pillow stretches these to fill 0..255.
_FEWEST_LEVELS = 16
# Pillow would hand PostScript, which is a program, to Ghostscript.
_NEVER = ("EPS", "WMF")


def open_image(file: Array) -> "Image":
    """Read the header alone. The format is told by content."""
    from PIL import Image

    if not len(file):
        raise ValueError("the file is empty")
    # Image.open would apply a pixel limit of its own, which can only be changed for the whole process.
    source, prefix, reason = _Source(file.tobytes()), file[:16].tobytes(), ""
    for register in (Image.preinit, Image.init):
        register()
        for name in Image.ID:
            factory, accept = Image.OPEN[name]
            try:
                accepted = name not in _NEVER and (accept is None or accept(prefix))
                if accepted is True or (accepted and not isinstance(accepted, str)):
                    source.seek(0)
                    return factory(source, "")
            except (SyntaxError, IndexError, TypeError, struct.error) as error:
                reason = reason or (
                    f"its {name} header is damaged or unsupported ({error})" if accept else ""
                )
    raise ValueError(reason or f"it is in no image format that Pillow knows, and begins {prefix!r}")


def bands_and_dtype(image: "Image") -> tuple[int, np.dtype[Any]]:
    """Of the values that `samples` gives, unless it is asked for indices."""
    from PIL import ImageMode

    if image.mode == "I" and getattr(image, "tag_v2", {}).get(_BITS_TAG) == (16,):
        return 1, np.dtype(np.int16)
    mode = ImageMode.getmode(_plain_mode(image))
    return len(mode.bands), np.dtype(mode.typestr).newbyteorder("=")


def tiff_bands(file: Array) -> int:
    """Of a TIFF's first page, or 0 if its header is damaged. Pillow logs an error if it opens one with many."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    try:
        source = io.BytesIO(file.data)
        tags = ImageFileDirectory_v2(source.read(16 if b"+" in file[2:4].tobytes() else 8))
        source.seek(tags.next)
        tags.load(source)
        return int(tags.get(_SAMPLES_TAG, 1))
    except Exception:
        return 0


def misreads_tiff(image: Any) -> bool:
    """Whether Pillow would drop bands or bits of this TIFF, or take its numbers for another kind."""
    tags = image.tag_v2
    bands, bits = tags.get(_SAMPLES_TAG, 1), tags.get(_BITS_TAG, (1,))[0]
    is_stack = str(tags.get(_DESCRIPTION_TAG)).startswith(('{"shape"', "ImageJ=")) and image.is_animated
    is_signed = tags.get(_FORMAT_TAG, (1,))[0] == 2
    wrong_sign = (bits == 8 and is_signed) or (bits == 32 and image.mode == "I" and not is_signed)
    return bool(is_stack or wrong_sign or bands > len(image.getbands()) or (bits > 8 and bands > 1))


def orientation_of(image: "Image") -> int:
    """The EXIF orientation still to be applied, from 1 to 8. Damaged metadata counts as none."""
    from PIL import Image

    if not image.info or image.format == "TIFF":  # Pillow turns a TIFF itself.
        return 1
    try:
        # A PNG's own method decodes the image, to look for metadata where viewers do not.
        orientation: Any = Image.Image.getexif(image).get(_ORIENTATION_TAG)
        return int(orientation) if orientation in range(1, 9) else 1
    except Exception:
        return 1


def as_shown(image: "Image", truncated: bool, over_white: bool) -> Array:
    """(H, W, 3) or, for grey, (H, W, 1) uint8, in the stored orientation."""
    from PIL import Image

    _load(image, truncated)
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data and over_white:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.info.pop("transparency", None)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def samples(image: Any, truncated: bool, indices: bool) -> Array:
    """(H, W, C) values as stored. With `indices`, a palette is ignored and 1 to 4 bits are not stretched."""
    packing = image.tile[0][3] if indices and getattr(image, "tile", None) else ""
    packing = packing[0] if isinstance(packing, tuple) and packing else packing
    _load(image, truncated)
    if not indices and image.mode != _plain_mode(image):
        image = image.convert(_plain_mode(image))
    values = np.atleast_3d(np.asarray(image))
    if image.mode == "1":
        return np.minimum(values.view(np.uint8), 1)
    if stretch := _PACKED_GREY.get(str(packing)[:3]):
        return values // np.uint8(stretch)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def resize(image: Array, height: int, width: int, box: Any = None, nearest: bool = False) -> Array:
    """An (H, W, C) uint8 or float32 image, or a box of it, shrunk by Pillow's bicubic or nearest filter."""
    from PIL import Image

    # Pillow has no float colour, and would take a fourth channel for alpha.
    planes = [image] if image.dtype == np.uint8 and image.shape[2] == 3 else np.moveaxis(image, 2, 0)
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BICUBIC
    return np.dstack(
        [np.asarray(Image.fromarray(plane).resize((width, height), method, box)) for plane in planes]
    )


def _plain_mode(image: "Image") -> str:
    """The mode in which each pixel holds its own levels."""
    return {"1": "L", "P": "RGB", "PA": "RGBA"}.get(image.mode, image.mode)


class _Source(io.BytesIO):
    """Notes whether the decoder asked for more than there is."""

    starved = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.starved |= not data and self.tell() >= len(self.getvalue())
        return data


def _load(image: Any, truncated: bool) -> None:
    """Pillow's switch for truncated files is global, so it is neither set here nor obeyed."""
    from PIL import ImageFile

    if not hasattr(image, "load_prepare"):  # It was made in memory.
        return
    source, canvases, prepare = image.fp, [], image.load_prepare
    if isinstance(source, _Source):
        source.starved = False
        if truncated and image.format in ("JPEG", "MPO"):
            source.seek(0, io.SEEK_END)
            source.write(b"\xff\xd9")  # With an end, libjpeg finishes the picture from what it has.

    def prepare_and_remember() -> None:
        prepare()
        canvases.append(image.im)

    # Some versions of Pillow drop what they have decoded when they fail.
    image.load_prepare = prepare_and_remember
    try:
        image.load()
    except OSError as error:
        if "truncated" not in str(error).lower():
            raise
        if not truncated:
            raise ValueError(f"{error}: pass truncated=True to accept such files") from error
        if not canvases:
            raise
        image.im, image.tile = canvases[0], []  # The rest is black.
    finally:
        del image.load_prepare
    if ImageFile.LOAD_TRUNCATED_IMAGES and not truncated and getattr(source, "starved", False):
        raise ValueError("image file is truncated: pass truncated=True to accept such files")


def _eight_bit(image: Any) -> "Image":
    """Deep grey among 8-bit pictures, which Pillow's conversion would clip. Deep colour it gives as high bytes."""
    from PIL import Image

    values = np.asarray(image)
    bits = 12 if getattr(image, "tag_v2", {}).get(_BITS_TAG) == (12,) else 16
    white = 1 if image.mode == "F" else 2**bits - 1
    advice = "read deep files apart from 8-bit ones, with fl.Images(..., mode='stored')"
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"its values run from {values.min()} to {values.max()}, where a picture's lie in 0..{white}: {advice}"
        )
    grey = (np.rint(values * 255) if image.mode == "F" else values >> (bits - 8)).astype(np.uint8)
    if grey.max() < _FEWEST_LEVELS and len(np.unique(values)) > len(np.unique(grey)):
        raise ValueError(f"its values reach only {values.max()} of {white}, so it would be black: {advice}")
    if "transparency" not in image.info:
        return Image.fromarray(grey)
    alpha = np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)
    return Image.fromarray(np.dstack([grey, alpha]))
