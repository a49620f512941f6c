"""Where one job's images of one field go."""

import bisect
import itertools
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import Column, DecodedImages, OpenImages
from feedline.errors import DataError, RowErrors
from feedline.fields.field import Samples, Views
from feedline.fields.layout import Layout
from feedline.native.buffers import LARGEST_CACHED, BufferPool
from feedline.native.jit import brief_kernel
from feedline.order.steps import offsets_of
from feedline.render.cpu.renderer import render
from feedline.render.targets import STORAGE, Target
from feedline.transforms.plans import Plan

Shape = tuple[int, ...]

# Small batches share buffers of about this size, which is what holding on to one of them keeps alive.
_SHARED_BYTES = 8 << 20


@dataclass(frozen=True)
class ImageForm:
    """What a field's batches of images look like."""

    dtype: str
    """As rendered: a key of STORAGE."""
    layout: str
    usual_shapes: list[Shape]
    """For each view, the channels, height and width of a batch that has no image."""
    fill: Any = 0
    stored_dtype: np.dtype[Any] | None = None
    """To convert the result to, for masks."""
    is_flat: bool = False
    """Whether the result has no axis of channels."""

    @property
    def interleaved(self) -> bool:
        return self.layout != "chw"


class UnequalSizes(DataError):
    """Two samples of one batch differ in shape. Neither is at fault, so none is skipped."""

    def __init__(self, sample: int, shape: list[int], other: list[int]) -> None:
        sizes = ["x".join(map(str, each[1:] if shape[0] == other[0] else each)) for each in (shape, other)]
        super().__init__(
            f"images of unequal size ({sizes[0]} and {sizes[1]}) cannot share a batch: "
            'add T.Resize((height, width)) or a crop to the transform, or use pad= or collate="list"'
        )
        self.sample = sample


class ImageOutput(ABC):
    """Each batch takes the shape of the first image that is planned for it."""

    def __init__(self, form: ImageForm, layout: Layout) -> None:
        self.form, self.layout = form, layout
        self._shapes = np.zeros((len(form.usual_shapes), len(layout), 3), np.int64)
        self._lock = threading.RLock()

    def open(self, column: Column, rows: Array) -> OpenImages:
        return column.open_images(rows)

    @abstractmethod
    def render(self, samples: Samples, images: OpenImages, plans: Mapping[int, Plan]) -> Any:
        """Carry out the plan of each view. Returns the samples' part."""

    @abstractmethod
    def collate(self, parts: list[Any], layout: Layout) -> Any:
        """As `Field.collate`."""

    def claim(self, view: int, samples: Samples, plan: Plan) -> None:
        """Give the samples' batches their shapes, or check that they have them."""
        last, batch_of = plan.last, self.layout.batch_of[samples.numbers]
        with self._lock:
            shapes = self._shapes[view].copy()
            odd = _claim(np.ascontiguousarray(last.sizes, np.int64), last.channels, batch_of, shapes)
            if odd >= 0:
                raise UnequalSizes(
                    odd, [last.channels, *last.sizes[odd].tolist()], shapes[batch_of[odd]].tolist()
                )
            self._shapes[view] = shapes

    def shapes(self, view: int) -> Array:
        """(batches, 3): the channels, height and width of each."""
        known = self._shapes[view]
        return np.where(known[:, :1] > 0, known, self.form.usual_shapes[view])


class HostOutput(ImageOutput):
    """Images are rendered straight into their slots."""

    def __init__(self, form: ImageForm, layout: Layout, buffers: BufferPool) -> None:
        super().__init__(form, layout)
        self._buffers = buffers
        self.batches: list[dict[int, Array]] = [{} for _ in form.usual_shapes]
        self._starts = np.zeros((len(form.usual_shapes), len(layout)), np.int64)

    def render(self, samples: Samples, images: OpenImages, plans: Mapping[int, Plan]) -> None:
        targets = [self._target(view, samples, plan) for view, plan in plans.items()]
        render_into(samples, images, list(plans.values()), targets)

    def collate(self, parts: list[Any], layout: Layout) -> Views:
        for view in range(len(self.batches)):
            self._allocate(view, np.flatnonzero(self._starts[view] == 0))
        in_order = (list(map(batches.__getitem__, range(len(layout)))) for batches in self.batches)
        return [layout.trimmed(batches, self.form.fill) for batches in in_order]

    def _target(self, view: int, samples: Samples, plan: Plan) -> Target:
        self.claim(view, samples, plan)
        batch_of, starts = self.layout.batch_of[samples.numbers], self._starts[view]
        low, high = batch_of[0], batch_of[-1] + 1
        with self._lock:
            self._allocate(
                view, low + np.flatnonzero((starts[low:high] == 0) & (self._shapes[view, low:high, 0] > 0))
            )
        image_bytes = self._shapes[view].prod(axis=1) * STORAGE[self.form.dtype].itemsize
        addresses = addresses_of(batch_of, self.layout.slots[samples.numbers], starts, image_bytes)
        is_large = image_bytes[low] * int(self.layout.bounds[-1]) > LARGEST_CACHED
        return Target(addresses, self.form.dtype, self.form.interleaved, bool(is_large))

    def _allocate(self, view: int, batches: Array) -> None:
        if not len(batches):
            return
        forms = np.column_stack([self.layout.capacities, self.shapes(view)])[batches]
        offsets = offsets_of(_whole_lines(forms.prod(axis=1) * STORAGE[self.form.dtype].itemsize)).tolist()
        changes = ((forms[1:] != forms[:-1]).any(axis=1).nonzero()[0] + 1).tolist()
        # On lists, since NumPy's calls would cost more than the rest of what a buffer takes.
        starts, arrays, low = list[int](), list[Array](), 0
        while low < len(batches):
            high = max(bisect.bisect_right(offsets, offsets[low] + _SHARED_BYTES) - 1, low + 1)
            memory = self._buffers.lease(offsets[high] - offsets[low])
            origin = memory.ctypes.data - offsets[low]
            starts += [origin + offset for offset in offsets[low:high]]
            alike = changes[bisect.bisect_right(changes, low) : bisect.bisect_left(changes, high)]
            for first, stop in itertools.pairwise([low, *alike, high]):
                own = memory[offsets[first] - offsets[low] :]
                arrays.extend(_image_stack(own, stop - first, forms[first].tolist(), self.form))
            low = high
        self._starts[view, batches] = starts
        self.batches[view].update(zip(batches.tolist(), arrays, strict=True))


class PaddedOutput(ImageOutput):
    """Each image is rendered at its own size, and then copied into a batch as large as its largest."""

    def __init__(self, form: ImageForm, layout: Layout, buffers: BufferPool) -> None:
        super().__init__(form, layout)
        self._buffers, self._alone = (
            buffers,
            HostOutput(form, Layout(np.ones(layout.bounds[-1], np.int64)), buffers),
        )

    def render(self, samples: Samples, images: OpenImages, plans: Mapping[int, Plan]) -> None:
        self._alone.render(samples, images, plans)

    def collate(self, parts: list[Any], layout: Layout) -> Views:
        kept, views = layout.of_kept(np.arange(layout.bounds[-1])).tolist(), []
        for usual, rendered in zip(self.form.usual_shapes, self._alone.batches, strict=True):
            batches = [
                self._batch([rendered[sample][0] for sample in kept[part]], usual) for part in layout.parts
            ]
            views.append(layout.padded(batches, self.form.fill))
        return views

    def _batch(self, images: list[Array], usual: Shape) -> Array:
        sides = map(max, zip(*(image.shape for image in images), strict=True)) if images else usual
        shape = [len(images), *sides]
        memory = self._buffers.lease(math.prod(shape) * STORAGE[self.form.dtype].itemsize)
        batch = _image_stack(memory, 1, shape, self.form)[0]
        for slot, image in zip(batch, images, strict=True):
            _, height, width = image.shape
            slot[:, :height, :width] = image
            slot[:, height:] = slot[:, :height, width:] = self.form.fill
        return batch


def _image_stack(memory: Array, batches: int, shape: list[int], form: ImageForm) -> Array:
    """(batches, B, C, H, W) in `memory`, whatever the order there. Each batch starts on a cache line."""
    dtype, (count, channels, height, width) = STORAGE[form.dtype], shape
    size = dtype.itemsize
    image = channels * height * width * size
    if form.interleaved:
        within = size, width * channels * size, channels * size
    else:
        within = height * width * size, width * size, size
    return np.ndarray((batches, *shape), dtype, memory, 0, (_whole_lines(count * image), image, *within))


def _whole_lines(length: Any) -> Any:
    return (length + 63) & -64


def render_into(samples: Samples, images: OpenImages, plans: list[Plan], targets: list[Target]) -> None:
    """Decode what the plans read, once, and render each of them on the CPU."""
    for part, pixels in decoded(samples, images, plans):
        for plan, target in zip(plans, targets, strict=True):
            render(plan[part], pixels, target[part])
        del pixels  # Its memory is free for the next chunk.


def decoded(samples: Samples, images: OpenImages, plans: list[Plan]) -> Iterator[tuple[slice, Pixels]]:
    """The pixels that the plans read, a few images at a time. At the end it raises for any that failed."""
    chunks = [images.decoded] if isinstance(images, DecodedImages) else images.pixels(needed_windows(plans))
    samples.clock.lap("plan")
    start = 0
    for pixels in chunks:
        samples.clock.lap("decode")
        samples.calls.check()
        yield slice(start, start + len(pixels)), pixels
        start += len(pixels)
        del pixels
        samples.clock.lap("render")
    if images.errors:
        raise RowErrors(images.errors)


def needed_windows(plans: list[Plan]) -> Array:
    """The smallest windows that cover what every plan reads."""
    windows = [plan.first.needed() for plan in plans]
    if len(windows) == 1:
        return windows[0]
    corners = np.min([window[:, :2] for window in windows], axis=0)
    ends = np.max([window[:, :2] + window[:, 2:] for window in windows], axis=0)
    return np.hstack([corners, ends - corners])


@brief_kernel
def addresses_of(batch_of: Array, slots: Array, starts: Array, image_bytes: Array) -> Array:
    """Where each sample's image goes, given where each batch starts and the bytes of one of its images."""
    addresses = np.empty(len(slots), np.int64)
    for sample in range(len(slots)):
        addresses[sample] = starts[batch_of[sample]] + slots[sample] * image_bytes[batch_of[sample]]
    return addresses


@brief_kernel
def _claim(sizes: Array, channels: int, batch_of: Array, shapes: Array) -> int:
    """Set the `shapes` that are still 0. Returns the first sample whose batch has another shape, or -1."""
    for sample in range(len(sizes)):
        batch, height, width = batch_of[sample], sizes[sample, 0], sizes[sample, 1]
        if shapes[batch, 0] == 0:
            shapes[batch, 0], shapes[batch, 1], shapes[batch, 2] = channels, height, width
        elif shapes[batch, 0] != channels or shapes[batch, 1] != height or shapes[batch, 2] != width:
            return sample
    return -1
