"""Calling users' functions on images, and checking what comes back."""

from collections.abc import Callable

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.transforms.lambdas import call_lambda
from feedline.transforms.planner import Call


def call_on_images(
    call: Call,
    images: list[Array | None],
    name: Callable[[int], str],
    check: Callable[[], None],
    followed: bool,
) -> Pixels:
    """`images` has None for those that could not be read. `check` raises once the work is not wanted."""
    results = list(images)
    for sample, image in enumerate(images):
        if image is not None and call.active[sample]:
            check()
            try:
                results[sample] = call_lambda(
                    call.function, image, call.seeds[sample], followed and not call.aligned
                )
            except Exception as error:
                error.add_note(f"Raised by a Lambda on {name(sample)}")
                raise
    kinds = {(image.dtype.name, image.shape[2]) for image in results if image is not None}
    if len(kinds) > 1:
        raise ValueError(
            f"a Lambda must give all images one dtype and channel count, but gave {sorted(kinds)}"
        )
    dtype, channels = kinds.pop()
    return Pixels.of_images(results, np.dtype(dtype), channels)
