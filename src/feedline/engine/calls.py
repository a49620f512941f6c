"""Calling users' functions on images, and checking what comes back."""

from collections.abc import Callable

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import renderable
from feedline.transforms.planner import Call


def call_on_images(
    call: Call, images: list[Array | None], name: Callable[[int], str], check: Callable[[], None]
) -> Pixels:
    """`images` has None for those that could not be read. `check` raises once the work is not wanted."""
    results = list(images)
    for sample, image in enumerate(images):
        if image is not None and call.active[sample]:
            check()
            try:
                results[sample] = _as_image(
                    call.function(image, np.random.default_rng(int(call.seeds[sample])))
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


def _as_image(result: object) -> Array:
    image = np.asarray(result)
    if image.ndim not in (2, 3) or not image.size or image.shape[2:] > (4,):
        found = f"shape {image.shape}" if image.ndim else repr(result)
        raise ValueError(f"a Lambda must return an (H, W, C) image with 1 to 4 channels, not {found}")
    if image.dtype != np.uint8 and image.dtype.kind != "f":
        raise TypeError(
            f"a Lambda must return uint8 or floats, not {image.dtype}: end with .astype(image.dtype)"
        )
    # A copy, since the function may reuse its result's memory for the next image.
    return renderable(np.array(image)[None])[0]
