"""One job's images of one field, for the GPU to render. Workers only prepare launches, which cost no GPU memory."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.codecs.pixels import FIELDS, Pixels
from feedline.columns.column import Column, OpenImages
from feedline.engine.cuda.checking import Specimen, check_new_kernels
from feedline.engine.cuda.resident import PartlyResident, ResidentImages, clipped, crop_of
from feedline.engine.cuda.shipment import Rendered, Stack
from feedline.errors import RowErrors
from feedline.fields.field import Samples
from feedline.fields.layout import Layout
from feedline.fields.outputs import ImageForm, ImageOutput, Shape, addresses_of, needed_windows, render_into
from feedline.frameworks.parcels import View, aligned, torch_dtype
from feedline.render.cuda.launch import Launch
from feedline.render.cuda.passes import check_lengths, divided
from feedline.render.targets import STORAGE
from feedline.transforms.plans import Plan


class _Work(NamedTuple):
    """What one launch renders."""

    launch: Launch
    numbers: slice | Array
    """Of its samples, in the job."""
    specimens: dict[int, Specimen]
    """By view, in the order of `launch.places`."""


class CudaOutput(ImageOutput):
    """Images get their places last, when it is known which samples are kept."""

    def __init__(self, form: ImageForm, layout: Layout, resident: ResidentImages) -> None:
        super().__init__(form, layout)
        self._resident = resident

    def open(self, column: Column, rows: Array) -> OpenImages:
        return self._resident.open_images(column, rows)

    def render(self, samples: Samples, images: OpenImages, plans: Mapping[int, Plan]) -> list[_Work]:
        for view, plan in plans.items():
            self.claim(view, samples, plan)
        heads, tails = zip(*map(divided, plans.values()), strict=True)
        samples.clock.lap("plan")
        if isinstance(images, PartlyResident) and not any(heads):
            launch = images.launch(lambda: needed_windows(list(plans.values())), samples.calls.check)
            if images.errors:
                raise RowErrors(images.errors)
            samples.clock.lap("decode")
            launches = [(launch, dict(zip(plans, tails, strict=True)))]
        else:
            each = zip(self._begun_on_cpu(samples, images, heads, tails), plans, tails, strict=True)
            launches = [(launch, {view: tail}) for launch, view, tail in each]
        work = []
        for launch, own in launches:
            launch.seal(list(own.values()), self.form.dtype, self.form.interleaved)
            work.append(_Work(launch, samples.numbers, {view: Specimen(images, plans[view]) for view in own}))
        samples.clock.lap("render")
        return work

    def collate(self, parts: list[list[_Work]], layout: Layout) -> Rendered:
        work, counts = [each for part in parts for each in part], layout.kept_counts()
        leading = [layout.shape or (count,) for count in counts.tolist()]
        slots = np.zeros(layout.bounds[-1], np.int64)
        slots[slice(None) if layout.kept is None else layout.kept] = layout.final_slots()
        views, size = [], 0
        for view in range(len(self.form.usual_shapes)):
            shapes = self.shapes(view)
            image_bytes = shapes.prod(axis=1) * STORAGE[self.form.dtype].itemsize
            check_lengths(image_bytes)
            lengths = aligned(image_bytes * np.array(list(map(math.prod, leading)), np.int64))
            starts = size + lengths.cumsum() - lengths
            offsets = addresses_of(layout.batch_of, slots, starts, image_bytes)
            for launch, numbers, specimens in work:
                if view in specimens:
                    launch.places[list(specimens).index(view)][:] = offsets[numbers]
            views.append(self._stacks(starts, lengths, leading, shapes))
            size += int(lengths.sum())
        has_gaps = layout.shape is not None and bool((counts < layout.capacities).any())
        return Rendered(functools.partial(self._launch_all, work, size, has_gaps), views)

    def _begun_on_cpu(
        self, samples: Samples, images: OpenImages, heads: tuple[Plan | None, ...], tails: tuple[Plan, ...]
    ) -> list[Launch]:
        """A launch for each view. The CPU first renders its head, or else its crop, into pinned memory."""
        everyone, launches, plans, targets = np.arange(len(samples)), [], [], []
        for head, tail in zip(heads, tails, strict=True):
            corners: Any = 0
            if head is None:
                windows = clipped(tail.first.needed(), images.sizes)
                head, corners = Plan((crop_of(images, windows),)), windows[:, :2]
            nothing = Pixels(
                np.zeros((len(samples), FIELDS), np.int64), head.last.dtype, head.last.channels, None
            )
            launches.append(Launch(self._resident.device, nothing, everyone, everyone))
            plans.append(head)
            targets.append(launches[-1].stage(head.last, everyone, corners))
        render_into(samples, images, plans, targets)
        return launches

    def _launch_all(self, work: list[_Work], size: int, has_gaps: bool) -> torch.Tensor:
        output = self._resident.device.empty(size)
        if has_gaps:
            output.zero_()
        for launch, _, specimens in work:
            with check_new_kernels(output, launch.places, list(specimens.values()), self.form):
                launch.launch(output)
        return output

    def _stacks(self, starts: Array, lengths: Array, leading: list[Shape], shapes: Array) -> list[Stack]:
        stacks, first = [], 0
        for (outer, shape), run in itertools.groupby(zip(leading, shapes.tolist(), strict=True)):
            count = len(list(run))
            stacks.append(self._stack(int(starts[first]), count, int(lengths[first]), outer, shape))
            first += count
        return stacks

    def _stack(self, start: int, count: int, pitch: int, leading: Shape, shape: list[int]) -> Stack:
        form, dtype, (channels, height, width) = self.form, STORAGE[self.form.dtype], shape
        stored = [*leading, *((height, width, channels) if form.interleaved else shape)]
        axes = [(length, math.prod(stored[i + 1 :]) * dtype.itemsize) for i, length in enumerate(stored)]
        if form.is_flat:
            del axes[-1 if form.interleaved else -3]
        elif form.layout == "channels_last":
            axes.insert(-2, axes.pop())
        view = View(start, dtype, *zip((count, pitch), *axes, strict=True))
        converts = form.stored_dtype is not None and form.stored_dtype != dtype
        return Stack(0, view, torch_dtype(form.stored_dtype) if converts else None)
