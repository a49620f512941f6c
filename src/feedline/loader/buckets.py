"""The transforms that bring each image to the size of its bucket, ahead of the user's."""

from dataclasses import dataclass

import numpy as np

from feedline.engine.options import Transforms
from feedline.order.batching import Batching
from feedline.transforms.base import Transform
from feedline.transforms.planner import Planner
from feedline.transforms.plans import BILINEAR


def has_buckets(batch_size: object) -> bool:
    return isinstance(batch_size, Batching) and bool(batch_size.image_sizes)


def for_each_bucket(batch_size: object, transform: Transforms) -> list[Transforms]:
    """Without buckets, just `transform`. The engine sizes its work by the first."""
    sizes = batch_size.image_sizes if isinstance(batch_size, Batching) else ()
    return [[FitBucket(size), transform] for size in sizes] or [transform]


@dataclass(frozen=True)
class FitBucket(Transform):
    """Resize until the image covers `size`, and keep the centre."""

    size: tuple[int, int]

    def plan(self, planner: Planner) -> None:
        height, width = self.size
        scale = np.maximum(height / planner.heights, width / planner.widths)
        heights, widths = np.rint(np.array([planner.heights, planner.widths]) * scale).astype(np.int64)
        planner.resize(heights, widths, BILINEAR)
        planner.crop((planner.heights - height) // 2, (planner.widths - width) // 2, height, width)
