"""The bytes of several files in one array, so that one kernel call can work through them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError


@dataclass(frozen=True, slots=True)
class Packed:
    """File i is `data[starts[i]:stops[i]]`. Nothing writes to `data`, so it may be a view or a map."""

    data: Array
    """Flat, contiguous uint8."""
    starts: Array
    """int64, as is `stops`."""
    stops: Array
    errors: dict[int, DataError] = field(default_factory=dict)
    """Why a file could not be read, by its place. Its range is empty."""

    def __post_init__(self) -> None:
        # Kernels trust these ranges.
        if not ((self.starts >= 0) & (self.starts <= self.stops) & (self.stops <= len(self.data))).all():
            raise ValueError(f"the ranges of Packed must lie within its {len(self.data):,} bytes")

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, place: int) -> Array:
        return self.data[self.starts[place] : self.stops[place]]

    def views(self) -> list[memoryview]:
        """Every file. These are far quicker to make and to hand to a library than arrays."""
        data, bounds = self.data.data, zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [data[start:stop] for start, stop in bounds]

    @classmethod
    def of(cls, files: Sequence[Any]) -> Self:
        """From bytes-like objects, with a DataError in the place of each that could not be read."""
        errors = {place: file for place, file in enumerate(files) if isinstance(file, DataError)}
        parts = [memoryview(b"" if place in errors else file) for place, file in enumerate(files)]
        lengths = np.array([part.nbytes for part in parts], np.int64)
        stops = lengths.cumsum()
        return cls(np.frombuffer(bytearray().join(parts), np.uint8), stops - lengths, stops, errors)
