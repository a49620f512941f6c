"""What the fields of images, masks and paired images share: open, plan, and hand the plans to an output."""

import collections
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, OpenImages, Source
from feedline.errors import DataError, RowErrors
from feedline.fields.field import Field, Samples, Settings, Views, check_fill
from feedline.fields.layout import Layout
from feedline.fields.outputs import (
    HostOutput,
    ImageForm,
    ImageOutput,
    PaddedOutput,
    Shape,
    UnequalSizes,
    decoded,
)
from feedline.native.buffers import BufferPool
from feedline.render.targets import STORAGE
from feedline.transforms.planner import BYTES, FLOATS, Call, Shapes, SizeError
from feedline.transforms.plans import FILTERS, Plan, Stage

DryRun = list[Plan | Call]
"""The plans of a typical image, with the calls of users' code between them, as far as they can be known."""

# All the files of a run are read before the size of any is known.
_MOST_FILES_A_RUN = 512


class PictureField(Field):
    form: ImageForm
    dry_runs: list[DryRun]
    """For each view."""

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        super().__init__(name, source, settings)
        self.has_views = settings.chain.views is not None
        self.pads_to_largest = name in settings.pad or settings.leader in settings.pad
        self.stored = source
        """Where the pixels are read from: the source, or a cache in front of it."""
        if not source.column.resident:
            self.longest_run = _MOST_FILES_A_RUN

    @abstractmethod
    def plans(self, samples: Samples, images: OpenImages) -> Iterator[tuple[OpenImages, dict[int, Plan]]]:
        """Images, and the plan of each view that is to be rendered from them."""

    @property
    def sample_bytes(self) -> int:
        return sum(map(math.prod, self.form.usual_shapes)) * STORAGE[self.form.dtype].itemsize

    def prefetch(self, rows: Array) -> None:
        self.stored.column.prefetch(self.stored.locate(rows))

    def reserve(self, layout: Layout, buffers: BufferPool) -> ImageOutput:
        return (PaddedOutput if self.pads_to_largest else HostOutput)(self.form, layout, buffers)

    def run(self, samples: Samples, output: ImageOutput) -> list[Any]:
        images = output.open(*samples.locate(self.stored))
        samples.clock.lap("read")
        if images.errors:
            raise RowErrors(images.errors)
        rendered = []
        try:
            for source, plans in self.plans(samples, images):
                samples.spend(sum(map(self._bytes_of, plans.values())))
                rendered.append(output.render(samples, source, plans))
        except SizeError as error:
            raise DataError(f"{self.describe(samples, error.sample)}: {error}") from None
        except UnequalSizes as error:
            # A file of another size may be one that cannot be decoded, and then it is that row's fault.
            collections.deque(decoded(samples, source, list(plans.values())), maxlen=0)
            error.args = (f"{self.describe(samples, error.sample)}: {error}",)
            raise
        return rendered

    def collate(self, parts: list[Any], layout: Layout, output: ImageOutput) -> Views:
        return output.collate([piece for part in parts for piece in part], layout)

    def present(self, batches: list[Array]) -> list[Array]:
        """From (..., C, H, W) as rendered."""
        form = self.form
        if form.is_flat:
            batches = [images[..., 0, :, :] for images in batches]
        elif form.layout == "hwc":
            batches = [images.swapaxes(-3, -2).swapaxes(-2, -1) for images in batches]
        if form.stored_dtype is not None:
            batches = [images.astype(form.stored_dtype, copy=False) for images in batches]
        return batches

    def describe(self, samples: Samples, sample: int) -> str:
        return self.source.column.describe(int(self.source.locate(samples.rows[sample : sample + 1])[0]))

    def explain(self) -> list[str]:
        column = self.source.column
        lines = [f"{self.name}: {'x'.join(map(str, column.shape))} {column.dtype} ({type(column).__name__})"]
        lines += [f"  cached: {self.cached}"] if self.stored.column is not column else []
        for view, dry_run in enumerate(self.dry_runs):
            prefix = f"  view {view}, " if self.has_views else "  "
            lines += [f"{prefix}{i}. {line}" for i, line in enumerate(_passes_of(dry_run), 1)]
        return [*lines, f"  output: {self.form.dtype}, {self.form.layout}"]

    @property
    def cached(self) -> str:
        """What the pixel cache keeps."""
        return "decoded pixels"

    def usual_shapes(self) -> list[Shape]:
        return [_shape_after(dry_run, self.source.column) for dry_run in self.dry_runs]

    def _bytes_of(self, plan: Plan) -> int:
        return plan.last.values * STORAGE[self.form.dtype].itemsize


def image_form(field: PictureField, settings: Settings) -> ImageForm:
    """For pictures that come out in the loader's dtype. The field's fill is settled too."""
    check_fill(field.name, field.fill or 0, STORAGE["uint8" if settings.dtype == "uint8" else "float32"])
    fill: Array = np.array([field.fill or 0], np.float32)
    if settings.dtype == "bfloat16":
        fill = (fill.view(np.int32) + 0x8000) >> 16
    field.fill = fill.astype(STORAGE[settings.dtype])[0]
    return ImageForm(settings.dtype, settings.layout, field.usual_shapes(), field.fill)


def shapes_of(images: OpenImages) -> Shapes:
    return Shapes(images.sizes, images.channels, images.dtype)


def typical_shapes(column: Column) -> Shapes:
    """Of one image, as the planner will see it."""
    dtype = BYTES if column.dtype == BYTES else FLOATS
    return Shapes(np.array([column.shape[:2]]), (*column.shape, 1)[2], dtype)


def _shape_after(dry_run: DryRun, column: Column) -> Shape:
    if dry_run and isinstance(dry_run[-1], Plan):
        return (dry_run[-1].last.channels, *dry_run[-1].last.sizes[0].tolist())
    height, width, channels = (*column.shape, 1)[:3]
    return channels, height, width


def _passes_of(dry_run: DryRun) -> Iterator[str]:
    for piece in dry_run:
        for item in (piece if isinstance(piece, Plan) else piece.plan).passes:
            names = " + ".join(item.names)
            if isinstance(item, Stage):
                resizing = "" if item.filter is None else f", {FILTERS[item.filter]}"
                height, width = item.sizes[0]
                yield f"fused stage: {names or 'copy'} -> {height}x{width}x{item.channels} {item.dtype}{resizing}"
            else:
                yield f"in place: {names}"
        if isinstance(piece, Call):
            yield f"Python, holding the GIL: Lambda({getattr(piece.function, '__name__', piece.function)})"
