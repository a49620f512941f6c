"""What the files of a column are decoded to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from feedline.aliases import Array

UINT8, FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)
MOST_PIXELS = 2**28
"""Above the 200 megapixels of the largest camera sensors. A larger header is refused before decoding."""

Mode = Literal["rgb", "pillow", "stored", "ids"]
Colors = Mapping[tuple[int, int, int], int]


@dataclass(frozen=True)
class Decoding:
    """The settings that every format's decoder obeys.

    The modes:

    - "rgb": 8-bit RGB as a viewer shows it, turned by its EXIF and laid over white, unless `as_stored`.
    - "pillow": exactly `Image.open(file).convert("RGB")`, under Pillow's own global switches.
    - "stored": the file's own levels and bands.
    - "ids": one class id a pixel, never turned.
    """

    mode: Mode = "rgb"
    truncated: bool = False
    as_stored: bool = False
    dtype: np.dtype[Any] = UINT8
    channels: int = 3
    colors: Colors | None = None
    """For "ids": the id of each colour."""

    @property
    def is_rgb(self) -> bool:
        return self.mode in ("rgb", "pillow")

    @property
    def turns(self) -> bool:
        """Whether EXIF orientation is applied."""
        return self.mode in ("rgb", "stored") and not self.as_stored

    @property
    def over_white(self) -> bool:
        """Whether transparent pixels are laid over white. Otherwise RGB just drops alpha."""
        return self.mode == "rgb" and not self.as_stored

    @property
    def most_pixels(self) -> int:
        if self.mode != "pillow":
            return MOST_PIXELS
        from PIL import Image

        # Pillow warns above its limit, and refuses above twice that.
        return min(2 * (Image.MAX_IMAGE_PIXELS or MOST_PIXELS), MOST_PIXELS)

    def check_size(self, height: int, width: int) -> None:
        if not 0 < height * width <= self.most_pixels:
            raise ValueError(
                f"its header claims {width:,} x {height:,} pixels, and the limit is {self.most_pixels:,}"
            )

    def fitted(self, samples: Array) -> Array:
        """(H, W, C) samples in this dtype. Raises ValueError where that would change them."""
        if samples.shape[2] != self.channels:
            raise ValueError(
                f"it has {samples.shape[2]} band(s) and the column's other files have {self.channels}: "
                "read them apart, or as 8-bit colour with fl.Images(..., mode='rgb')"
            )
        with np.errstate(invalid="ignore"):
            fitted = samples.astype(self.dtype, copy=False)
        may_round = self.dtype.kind == "f" and self.mode != "ids"
        if may_round or np.can_cast(samples.dtype, self.dtype) or np.array_equal(fitted, samples):
            return fitted
        if self.dtype.kind == "f":
            raise ValueError(
                f"its ids reach {samples.max()}, but transforms hold whole numbers only up to 2**24: "
                "number the classes from 0"
            )
        raise ValueError(
            f"its values run from {samples.min()} to {samples.max()}, and the column's other files are "
            f"{self.dtype}: pass dtype={samples.dtype.name!r} to fl.Images or fl.Masks"
        )
