"""Any image that Pillow reads, decoded whole and as a viewer shows it."""

import io

import numpy as np

from feedline.aliases import Array


def decode(file: Array, truncated: bool, as_stored: bool) -> Array:
    """(H, W, 3) uint8."""
    from PIL import Image, ImageOps

    image = Image.open(io.BytesIO(file.data))
    return np.asarray((image if as_stored else ImageOps.exif_transpose(image)).convert("RGB"))
