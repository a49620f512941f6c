"""A record: where an image's pixels come from, and the steps that lead from there to it."""

from collections.abc import Hashable
from typing import Any

from feedline.aliases import Array

Step = tuple[str, Hashable, Any]
"""A key of `steps.STEP_KINDS`, a setting that steps must share to be planned together, and the step's numbers."""


class Original:
    """Pixels that nothing will change: a JPEG file's bytes, or a private (H, W, 1 or 3) array of bytes."""

    __slots__ = ("array", "file", "is_used", "size")

    def __init__(self, size: tuple[int, int], file: bytes | None = None, array: Array | None = None) -> None:
        self.size, self.file, self.array = size, file, array
        self.is_used = False
        """Whether anything has been rendered from it."""


class Record:
    """One image of mode "L" or "RGB". Records never change, so views of an image share what they have in common."""

    __slots__ = ("channels", "mode", "original", "size", "steps")

    def __init__(
        self, original: Original, steps: tuple[Step, ...], size: tuple[int, int], mode: str, channels: int
    ) -> None:
        self.original, self.steps, self.mode = original, steps, mode
        self.size = size
        """Width and height, as in Pillow."""
        self.channels = channels
        """What the steps work on: 3 if the image is ever in colour. Grey is then three equal channels."""

    @classmethod
    def of_array(cls, array: Array) -> "Record":
        """`array` is (H, W, 1 or 3) uint8, and from now on the record's alone."""
        height, width, channels = array.shape
        size = width, height
        return cls(Original(size, None, array), (), size, "RGB" if channels == 3 else "L", channels)

    @classmethod
    def of_file(cls, file: bytes, size: tuple[int, int], mode: str) -> "Record":
        return cls(Original(size, file), (), size, mode, len(mode))

    def then(self, step: Step, size: tuple[int, int] | None = None) -> "Record":
        return Record(self.original, (*self.steps, step), size or self.size, self.mode, self.channels)

    def in_mode(self, mode: str) -> "Record":
        """As `Image.convert` between "L" and "RGB"."""
        if mode == self.mode:
            return self
        steps = (*self.steps, ("grey", None, ())) if mode == "L" else self.steps
        return Record(self.original, steps, self.size, mode, 3)
