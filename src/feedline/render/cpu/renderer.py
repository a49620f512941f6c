"""Running a plan on the CPU: one kernel call a pass, over as many samples as stay in cache."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pixels as fields
from feedline.codecs.pixels import Pixels
from feedline.native.buffers import aligned_bytes
from feedline.native.contention import is_contended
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
    largest = max(int(_image_bytes(stage).mean()) for stage in stages[:-1] or stages)
    count = max(_BYTES_BETWEEN_PASSES * (8 if is_contended() else 1) // largest, 1)
    if len(pixels) < 2 * count:
        _run_passes(plan, pixels, target)
        return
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


class _Scratch(threading.local):
    """Each thread's working memory. It only grows, so that no call pays for fresh pages."""

    def __init__(self) -> None:
        self._memory: dict[object, Array] = {}

    def at_least(self, use: object, length: int) -> Array:
        if use not in self._memory or len(self._memory[use]) < length:
            self._memory[use] = aligned_bytes(length + length // 4)
        return self._memory[use]


_scratch = _Scratch()


def _run_passes(plan: Plan, pixels: Pixels, target: Target) -> None:
    last, turn = plan.last, 0
    for item in plan.passes:
        if isinstance(item, Step):
            if item.active.any():
                STEPS[item.kind](
                    pixels.table, pixels.channels, item.active, item.parameters, _LIKE_DTYPE[pixels.dtype]
                )
        elif item is plan.passes[-1]:
            _run_stage(item, pixels, target)
        else:
            turn = 1 - turn
            addresses = target.addresses if item is last else _scratch_addresses(item, turn)
            _run_stage(item, pixels, Target(addresses, _DTYPE_NAMES[item.dtype], interleaved=False))
            pixels = _planar_pixels(item, np.where(pixels.table[:, fields.ADDRESS], addresses, 0))


def _run_stage(stage: Stage, pixels: Pixels, target: Target) -> None:
    table = pixels.table
    if stage.channels > pixels.channels:
        table = table.copy()
        table[:, fields.CHANNEL_STRIDE] = 0
    settings = stage.geometry, stage.levels, stage.padding_mode, stage.filter, stage.channels
    placing = target.addresses, target.interleaved, target.past_cache
    dtypes = _LIKE_DTYPE[pixels.dtype], _LIKE[target.dtype]
    wanted = 1 << 20
    while wanted != DONE:
        wanted = render_stage(table, *settings, *placing, _scratch.at_least("stage", wanted), *dtypes)
        if wanted == PIXELS_MISSING:
            raise RuntimeError("a column decoded less of an image than the plan asked for")


def _image_bytes(stage: Stage) -> Array:
    return (stage.sizes[:, 0] * stage.sizes[:, 1] * (stage.channels * stage.dtype.itemsize) + 63) & -64


def _scratch_addresses(stage: Stage, turn: int) -> Array:
    lengths = _image_bytes(stage)
    ends = lengths.cumsum()
    return ends - lengths + _scratch.at_least(turn, int(ends[-1])).ctypes.data


def _planar_pixels(stage: Stage, addresses: Array) -> Pixels:
    table = np.zeros((len(addresses), fields.FIELDS), np.int64)
    table[:, fields.ADDRESS], table[:, fields.HEIGHT :] = addresses, stage.sizes
    table[:, fields.COLUMN_STRIDE] = stage.dtype.itemsize
    table[:, fields.ROW_STRIDE] = stage.sizes[:, 1] * stage.dtype.itemsize
    table[:, fields.CHANNEL_STRIDE] = stage.sizes[:, 0] * table[:, fields.ROW_STRIDE]
    return Pixels(table, stage.dtype, stage.channels, None)
