"""The matrices of warps. Each sends a place in the result to the place in the source that it shows.

As in Pillow, (a, b, c, d, e, f) sends (x, y) to (ax + by + c, dx + ey + f), and two more, (g, h), divide
that by gx + hy + 1. Every entry is an array with a value for each sample.
"""

from typing import Any

import numpy as np

from feedline.aliases import Array

Matrix = tuple[Array, ...]
Linear = tuple[Array, Array, Array, Array]
"""The entries a, b, d and e."""

_IDENTITY = np.array([1, 0, 0, 0, 1, 0, 0, 0])


def turning(degrees: Array) -> Linear:
    """Anticlockwise. The rounding makes quarter turns exact."""
    radians = np.radians(degrees % 360)
    cosine, sine = _to_15_places(np.stack([np.cos(radians), np.sin(radians)]))
    return cosine, -sine, sine, cosine


def skewing(degrees: Array, scale: Array, shear_x: Array, shear_y: Array) -> Linear:
    """The inverse of shearing along x, then along y, then scaling and turning clockwise."""
    turn, lean, slope = np.radians(degrees), np.radians(shear_y), np.tan(np.radians(shear_x))
    along, up = np.cos(turn - lean) / np.cos(lean), np.sin(turn - lean) / np.cos(lean)
    return (
        (np.cos(turn) - up * slope) / scale,
        (along * slope + np.sin(turn)) / scale,
        -up / scale,
        along / scale,
    )


def about(linear: Linear, centre: Any, shift: Any = (0, 0)) -> Matrix:
    """`linear` with `centre` kept still, and the result then moved by `shift`. Both are (x, y)."""
    a, b, d, e = linear
    x, y = -centre[0] - shift[0], -centre[1] - shift[1]
    return a, b, a * x + b * y + centre[0], d, e, d * x + e * y + centre[1]


def about_as_v2(linear: Linear, centre: Any, shift: Any) -> Matrix:
    """`about`, added up in the order of torchvision's v2. At quarter turns the last bit decides whole levels."""
    a, b, d, e = linear
    x, y = centre[0] + shift[0], centre[1] + shift[1]
    return a, b, centre[0] - a * x - b * y, d, e, centre[1] - d * x - e * y


def expanded(
    matrix: Matrix, heights: Array, widths: Array, square_turns: Array
) -> tuple[Matrix, Array, Array]:
    """A rotation onto a canvas that holds all of the image, and that canvas's heights and widths."""
    a, b, c, d, e, f = matrix
    xs, ys = widths * np.array([[0], [1], [1], [0]]), heights * np.array([[0], [0], [1], [1]])

    def extent(corners: Array) -> Array:
        low, high = corners.min(axis=0), corners.max(axis=0)
        return np.where(square_turns, np.rint(high - low), np.ceil(high) - np.floor(low)).astype(np.int64)

    new_widths, new_heights = extent(a * xs + b * ys + c), extent(d * xs + e * ys + f)
    x, y = (widths - new_widths) / 2, (heights - new_heights) / 2
    return (a, b, a * x + b * y + c, d, e, d * x + e * y + f), new_heights, new_widths


def from_corners(xs: Array, ys: Array, heights: Array, widths: Array) -> Matrix:
    """The perspective that shows the corner pixels at these (4, samples) places, clockwise from the top left.

    Where three of the places lie on one line there is none, and the image is left as it is.
    """
    points = np.stack([xs, ys, np.ones_like(xs)], axis=-1).astype(np.float64)
    top, right, bottom, left = np.cross(points, np.roll(points, -1, axis=0))

    def reach(line: Array) -> Array:
        """The line's value at the bottom right corner."""
        return (line * points[2]).sum(axis=1, keepdims=True)

    # A point's x is its value on the left edge over its value on the horizon, and its y likewise for the top.
    # The horizon passes through the points where opposite edges meet.
    horizon = np.cross(np.cross(top, bottom), np.cross(left, right))
    with np.errstate(all="ignore"):
        across = left / reach(left) * (widths[:, None] - 1)
        down = top / reach(top) * (heights[:, None] - 1)
        horizon = horizon / reach(horizon)
        # torchvision keeps the coefficients in single precision.
        matrix = (np.hstack([across, down, horizon[:, :2]]) / horizon[:, 2:]).astype(np.float32)
    return tuple(np.where(np.isfinite(matrix).all(axis=1, keepdims=True), matrix, _IDENTITY).T)


def _to_15_places(values: Array) -> Array:
    """As Python's `round` does it for Pillow. Scaling in two parts avoids the error of `np.round`."""
    coarse = np.rint(values * 2**17) / 2**17
    whole = np.floor(coarse * 1e15)
    return (whole + np.rint(coarse * 1e15 - whole + (values - coarse) * 1e15)) / 1e15
