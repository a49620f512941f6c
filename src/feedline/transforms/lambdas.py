"""Calling a Lambda on one image, and noticing when it moves the image away from its masks, boxes or keypoints.

A function cannot be asked what it does, so it is watched. A result that plainly has its edges where the image
had them passes. For any other, the function is called again, with the same draws, on a pattern of dots: a
change of colour, a blur or noise leaves a trace of each dot in its place, and a move does not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import renderable
from feedline.order import streams
from feedline.order.generators import generator_for

_PLAINLY_ALIKE = 0.9
_ROWS_COMPARED = 16
_DOTTED_SHARE = 0.2
_DOTS = streams.stream("lambda dots")


def call_lambda(function: Callable[..., Any], image: Array, seed: int, watched: bool) -> Array:
    """What `function` makes of an (H, W, C) image, in new memory, as uint8 or float32.

    Where the image is `watched`, since targets follow it, a function that moves or resizes it is refused.
    """
    if not watched:
        return _result(function, image, seed)
    result = _result(function, image.copy(), seed)
    if result.shape[:2] != image.shape[:2]:
        _refuse(f"turned an image of {list(image.shape[:2])} into one of {list(result.shape[:2])}")
    if _correlation(_edges(image), _edges(result)) < _PLAINLY_ALIKE and _moves_dots(function, image, seed):
        _refuse("moves the pixels of its image")
    return result


def _result(function: Callable[..., Any], given: Array, seed: int) -> Array:
    result, most = function(given, generator_for(seed)), max(given.shape[2], 4)
    image = np.asarray(result)
    if image.ndim not in (2, 3) or not image.size or image.shape[2:] > (most,):
        found = f"shape {image.shape}" if image.ndim else repr(result)
        raise ValueError(f"a Lambda must return an (H, W, C) image with 1 to {most} channels, not {found}")
    if image.dtype not in (np.uint8, np.uint16) and image.dtype.kind != "f":
        raise TypeError(
            f"a Lambda must return uint8 or floats, not {image.dtype}: end with .astype(image.dtype)"
        )
    # A copy, since the function may reuse its result's memory for the next image.
    return renderable(np.array(image)[None])[0]


def _refuse(what: str) -> None:
    raise ValueError(
        f"a Lambda {what}, which would leave its masks, boxes, keypoints or paired images behind. Move images "
        "with Feedline's transforms, which move these too. If the result does show the same scene, edge to edge, "
        "say so with T.Lambda(function, aligned=True)"
    )


def _edges(image: Array) -> Array:
    """The steps to the right and downwards, in some of the rows."""
    step = max(len(image) // _ROWS_COMPARED, 1)
    rows, below = (part.sum(axis=2, dtype=np.float32) for part in (image[:-1:step], image[1::step]))
    across = np.diff(rows if len(rows) else image.sum(axis=2, dtype=np.float32), axis=1)
    return np.concatenate([across.ravel(), (below - rows).ravel()])


def _correlation(first: Array, second: Array) -> float:
    """Their correlation, which is 0 where either is flat."""
    if not first.size:
        return 0.0
    first, second = (values.ravel() - values.mean(dtype=np.float64) for values in (first, second))
    scale = np.sqrt(np.square(first).sum() * np.square(second).sum())
    return float((first * second).sum() / scale) if scale > 0 else 0.0


def _moves_dots(function: Callable[..., Any], image: Array, seed: int) -> bool:
    height, width = image.shape[:2]
    dots = (streams.uniforms_at(_DOTS, np.arange(height * width)) < _DOTTED_SHARE).reshape(height, width)
    dark, light = (32, 208) if image.dtype == np.uint8 else (0.125, 0.8125)
    pattern = np.where(dots, light, dark).astype(image.dtype)[..., None].repeat(image.shape[2], axis=2)
    result = _result(function, pattern, seed)
    if result.shape[:2] != dots.shape:
        return True
    planes = [plane for plane in np.moveaxis(result, 2, 0) if np.isfinite(plane).all() and np.ptp(plane) > 0]
    # Unrelated patterns correlate by about one over the root of their size.
    by_chance = min(4 / np.sqrt(dots.size), _PLAINLY_ALIKE)
    return bool(planes and dots.any() and max(abs(_correlation(dots, plane)) for plane in planes) < by_chance)
