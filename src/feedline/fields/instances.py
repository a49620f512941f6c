"""Instance masks: one for each object, rendered only for the objects that are kept."""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.errors import DataError
from feedline.fields.field import Samples, Views
from feedline.fields.layout import Layout
from feedline.fields.objects import ObjectField
from feedline.order.steps import offsets_of
from feedline.render.cpu.renderer import render_arrays
from feedline.transforms.following import plan_for
from feedline.transforms.planner import BYTES, Shapes, SizeError

_TYPICAL_BYTES = 2 << 20


class InstancesField(ObjectField):
    longest_run = 16  # A run's masks are all drawn at full size before any is rendered.

    @property
    def sample_bytes(self) -> int:
        return _TYPICAL_BYTES

    def run(self, samples: Samples, reserved: None) -> Any:
        column, rows = samples.locate(self.source)
        with self.reading(samples):
            stacks = [column.item(row) for row in rows.tolist()]
        try:
            views = [self._rendered(samples, view, stacks) for view in range(len(samples.planners))]
        except SizeError as error:
            raise DataError(f"{column.describe(int(rows[error.sample]))}: {error}") from None
        samples.clock.lap("render")
        return views

    def collate(self, parts: list[Any], layout: Layout, reserved: None) -> Views:
        views = []
        for view in range(self.settings.chain.views or 1):
            rows = [row for part in parts for row in part[view]]
            views.append(layout.padded([self._batch(rows[part]) for part in layout.parts], self.fill))
        return views

    def explain(self) -> list[str]:
        return [f"{self.name}: a mask for each object, moved with {self.settings.leader} on the CPU"]

    def _rendered(self, samples: Samples, view: int, stacks: list[Array]) -> list[tuple[Array, list[Array]]]:
        """For each sample, the size of its result and the (H, W, 1) masks of the objects that are kept."""
        planner, lengths = samples.planners[view], np.array(list(map(len, stacks)))
        sizes = np.where(lengths[:, None] > 0, [stack.shape[1:] for stack in stacks], planner.source_sizes)
        plan = plan_for(planner, Shapes(sizes, 1, BYTES), "instances", BYTES)
        kept = self._objects(samples, view, lengths).kept if self.boxes else np.ones(lengths.sum(), bool)
        owners = np.arange(len(stacks)).repeat(lengths)[kept]
        masks = [mask[..., None] for stack in stacks for mask in stack]
        chosen: list[Array | None] = [masks[place] for place in np.flatnonzero(kept).tolist()]
        samples.spend(2 * int(plan.last.sizes[owners].prod(axis=1).sum()))
        results = render_arrays(plan[owners], Pixels.of_images(chosen, BYTES, 1)) if chosen else []  # type: ignore[index]
        starts = offsets_of(np.bincount(owners, minlength=len(stacks)))
        return [(size, results[starts[i] : starts[i + 1]]) for i, size in enumerate(plan.last.sizes)]

    def _batch(self, rows: list[tuple[Array, list[Array]]]) -> Array:
        height, width = np.reshape([size for size, _ in rows], (-1, 2)).max(axis=0, initial=0).astype(int)
        batch = np.zeros(
            (len(rows), max((len(masks) for _, masks in rows), default=0), height, width), np.uint8
        )
        if self.fill:
            batch[:] = self.fill
        for slots, (size, masks) in zip(batch, rows, strict=True):
            for slot, mask in zip(slots, masks, strict=False):
                slot[: size[0], : size[1]] = mask[..., 0]
        return batch
