"""The types of the arguments that many transforms take."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

from feedline.transforms.arguments import Fill

Size = int | Sequence[int]
FillLike = float | Sequence[float] | Mapping[Any, Any] | Fill | None
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]
Interpolation = str | int
"""A filter's name, a member of our InterpolationMode or torchvision's, or one of Pillow's numbers."""


def spelled_out(sides: Size) -> tuple[int, ...]:
    """A size or padding that its transform has already made into a tuple."""
    return cast(tuple[int, ...], sides)
