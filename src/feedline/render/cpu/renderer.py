"""Running a plan on the CPU: one kernel call a pass, over as many samples as stay in cache."""

import functools
from collections.abc import Callable

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pixels as fields
from feedline.codecs.pixels import Pixels
from feedline.native.contention import is_contended
from feedline.native.jit import brief_kernel
from feedline.native.scratch import scratch
from feedline.native.turns import end_turn
from feedline.render.cpu import blur, box_blur, colour, noise, tone, warp
from feedline.render.cpu.stage import DONE, PIXELS_MISSING, render_stage
from feedline.render.targets import Target
from feedline.transforms.folding import OpenStage
from feedline.transforms.plans import WARP_FILTERS, Plan, Stage, Step

# Each takes (table, channels, active, parameters, like), and works in place on compact planar images.
STEPS: dict[str, Callable[..., None]] = {
    "autocontrast": tone.autocontrast,
    "blur": blur.blur,
    "equalize": tone.equalize,
    "erase": noise.erase,
    "erase with noise": noise.erase_with_noise,
    "grey": colour.grey,
    "jitter": colour.jitter,
    "lookup": tone.map_levels,
    "noise": noise.add_noise,
    "permute": colour.permute,
    "pillow blur": box_blur.pillow_blur,
    "posterize": tone.posterize,
    "sharpness": tone.sharpness,
    "solarize": tone.solarize,
    **{f"{name} affine": functools.partial(warp.warp, name, False) for name in WARP_FILTERS},
    **{f"{name} perspective": functools.partial(warp.warp, name, True) for name in WARP_FILTERS},
}

_BYTES_BETWEEN_PASSES = 4 << 20
# Empty arrays that tell a kernel its dtypes. See `native.halves` for the 16-bit ones.
_LIKE: dict[str, Array] = {
    "uint8": np.empty(0, np.uint8),
    "float32": np.empty(0, np.float32),
    "float16": np.empty(0, np.uint16),
    "bfloat16": np.empty(0, np.int16),
}
_LIKE_DTYPE = {like.dtype: like for like in _LIKE.values()}
_DTYPE_NAMES = {like.dtype: name for name, like in _LIKE.items()}


def render(plan: Plan, pixels: Pixels, target: Target) -> None:
    """Write the result of `plan` for each image of `pixels` to `target`."""
    passes, last = plan.passes, plan.last
    if passes[-1] is not last and (target.interleaved or target.dtype != _DTYPE_NAMES[last.dtype]):
        # Steps work on planes of bytes or single floats, so one more pass has to convert them.
        plan = Plan((*passes, OpenStage(*last.sizes.T).close(last.sizes, last.channels, last.dtype)))
    if len(plan.passes) == 1:
        _run_stage(last, pixels, target)
        return
    stages = [item for item in plan.passes if isinstance(item, Stage)]
    largest = max(stage.values * stage.dtype.itemsize for stage in stages[:-1] or stages)
    parts = largest // (_BYTES_BETWEEN_PASSES * (8 if is_contended() else 1))
    if parts < 2:
        _run_passes(plan, pixels, target)
        return
    count = -(-len(pixels) // parts)
    for start in range(0, len(pixels), count):
        part = slice(start, start + count)
        _run_passes(plan[part], pixels[part], target[part])


def render_arrays(plan: Plan, pixels: Pixels) -> list[Array]:
    """The results as new (H, W, C) arrays."""
    last = plan.last
    images = [np.empty((height, width, last.channels), last.dtype) for height, width in last.sizes.tolist()]
    addresses = np.array([image.ctypes.data for image in images], np.int64)
    render(plan, pixels, Target(addresses, _DTYPE_NAMES[last.dtype], interleaved=True))
    return images


def _run_passes(plan: Plan, pixels: Pixels, target: Target) -> None:
    last = plan.last
    for item in plan.passes:
        if isinstance(item, Step):
            if np.count_nonzero(item.active):
                STEPS[item.kind](
                    pixels.table, pixels.channels, item.active, item.parameters, _LIKE_DTYPE[pixels.dtype]
                )
        elif item is plan.passes[-1]:
            _run_stage(item, pixels, target)
        else:
            pixels = _run_to_planes(item, pixels, target.addresses if item is last else None)


def _run_to_planes(stage: Stage, pixels: Pixels, addresses: Array | None) -> Pixels:
    """Run a stage that more passes follow. Without `addresses`, its result goes to working memory."""
    itemsize, memory = stage.dtype.itemsize, None
    if addresses is None:
        memory = scratch("planes", stage.values * itemsize + 64 * (len(pixels) + 2))
        addresses = np.empty(len(pixels), np.int64)
        _spread_over(memory, stage.sizes, stage.channels * itemsize, addresses)
    _run_stage(stage, pixels, Target(addresses, _DTYPE_NAMES[stage.dtype], interleaved=False))
    table = np.zeros(pixels.table.shape, np.int64)
    _describe_planes(pixels.table, stage.sizes, itemsize, addresses, table)
    return Pixels(table, stage.dtype, stage.channels, memory)


def _run_stage(stage: Stage, pixels: Pixels, target: Target) -> None:
    table = pixels.table
    if stage.channels > pixels.channels:
        table = table.copy()
        table[:, fields.CHANNEL_STRIDE] = 0
    geometry = stage.geometry if stage.geometry.strides[0] else stage.geometry[:1]
    settings = geometry, stage.levels, stage.padding_mode, stage.filter, stage.channels
    placing = target.addresses, target.interleaved, target.past_cache
    dtypes = _LIKE_DTYPE[pixels.dtype], _LIKE[target.dtype]
    wanted = 1 << 20
    end_turn()
    while wanted != DONE:
        wanted = render_stage(table, *settings, *placing, scratch("stage", wanted, whole=True), *dtypes)
        if wanted == PIXELS_MISSING:
            raise RuntimeError("a column decoded less of an image than the plan asked for")


@brief_kernel
def _spread_over(memory: Array, sizes: Array, pixel_bytes: int, addresses: Array) -> None:
    """Each image begins on a cache line."""
    address = np.int64(memory.ctypes.data)
    for sample in range(len(sizes)):
        address = addresses[sample] = (address + 63) & -64
        address += sizes[sample, 0] * sizes[sample, 1] * pixel_bytes


@brief_kernel
def _describe_planes(sources: Array, sizes: Array, itemsize: int, addresses: Array, table: Array) -> None:
    """An image that is missing from the table `sources` stays so."""
    for sample in range(len(sizes)):
        if sources[sample, fields.ADDRESS]:
            row, height, width = table[sample], sizes[sample, 0], sizes[sample, 1]
            row[fields.ADDRESS], row[fields.HEIGHT], row[fields.WIDTH] = addresses[sample], height, width
            row[fields.COLUMN_STRIDE], row[fields.ROW_STRIDE] = itemsize, width * itemsize
            row[fields.CHANNEL_STRIDE] = height * width * itemsize
