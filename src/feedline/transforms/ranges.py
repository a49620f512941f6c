"""Refusing images whose values are not on the scale that a chain takes them to have."""

from collections.abc import Iterable

import numpy as np

from feedline.aliases import Array
from feedline.transforms.planner import Planner

# Reflectances and the like pass 1 here and there. Levels of 8 or 16 bits pass it by far, and nearly everywhere.
_BRIGHTEST_UNIT_MEAN = 4


def check_ranges(planner: Planner, images: Iterable[Array]) -> None:
    """Raise ValueError unless `images`, a few of those that `planner` began with, suit its transforms.

    They are only read if a transform takes floats to lie in 0..1.
    """
    if not (planner.needs_unit_range or planner.normalizes_unit_range):
        return
    for image in images:
        values = image[np.isfinite(image)]
        if not values.size:
            continue
        low, high = values.min(), values.max()
        found = f"but these {image.dtype} images range over {low:g}..{high:g}"
        if planner.needs_unit_range and (low < -0.5 or high > 1.5):
            raise ValueError(
                f"{planner.needs_unit_range} clamps float images to 0..1, {found}. Scale them to 0..1 first, "
                "as T.Normalize(0, white) does, or convert them to uint8"
            )
        if planner.normalizes_unit_range and np.abs(values, dtype=np.float64).mean() > _BRIGHTEST_UNIT_MEAN:
            raise ValueError(
                f"Normalize has a mean and std that are meant for 0..1, {found}, and only uint8 is scaled. "
                "Give the mean and std in the images' own levels, or scale them first with T.Normalize(0, white)"
            )
