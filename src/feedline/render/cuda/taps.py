"""The filter taps of a stage, worked out on the host by the CPU renderer's own routine."""

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import helper, kernel
from feedline.native.spans import address_of
from feedline.render.cpu.taps import Axis, compute_taps, taps_bytes
from feedline.transforms import plans as p

# The fields of one axis of one sample. Output i reads COUNT inputs from LOW + taps[FIRSTS + i] on, and its
# weights begin at taps[WEIGHTS + i * STRIDE].
FIRSTS, WEIGHTS, STRIDE, COUNT, LOW = range(5)
FIELDS = 5

_REMEMBERED = 1024


def stage_taps(stage: p.Stage, fixed_point: bool) -> tuple[Array, Array]:
    """(samples, 2, FIELDS) int32, and the int32 taps. Weights of floats are held as their bits."""
    assert stage.filter is not None
    geometry = np.ascontiguousarray(stage.geometry)
    twins = np.empty(2 * len(geometry), np.int64)
    taps = np.empty(_find_twins(geometry, stage.filter, twins) // 4, np.int32)
    axes = np.empty((len(twins), FIELDS), np.int32)
    _compute(geometry, stage.filter, fixed_point, twins, axes, taps)
    return axes.reshape(-1, 2, FIELDS), taps


@kernel
def _find_twins(geometry: Array, filter: int, twins: Array) -> int:
    """Point each axis at an equal one before it, or else at itself. Returns the bytes that the taps need."""
    latest, size = np.full(_REMEMBERED, -1), 0
    for number in range(len(twins)):
        axis = _axis(geometry, number)
        slot = (axis.length + 31 * axis.resized + 97 * axis.start) % _REMEMBERED
        if latest[slot] < 0 or _axis(geometry, latest[slot]) != axis:
            latest[slot], size = number, size + taps_bytes(axis, filter)
        twins[number] = latest[slot]
    return size


@kernel
def _compute(geometry: Array, filter: int, fixed_point: bool, twins: Array, axes: Array, taps: Array) -> None:
    start = free = np.int64(taps.ctypes.data)
    for number in range(len(twins)):
        if twins[number] < number:
            for field in range(FIELDS):
                axes[number, field] = axes[twins[number], field]
            continue
        axis, row = _axis(geometry, number), axes[number]
        found = compute_taps(axis, filter, fixed_point, int(free))
        row[FIRSTS] = (address_of(found.firsts, 0) - start) // 4
        row[WEIGHTS] = (address_of(found.weights, 0) - start) // 4
        row[STRIDE], row[COUNT], row[LOW] = found.stride, found.count, found.low
        free += taps_bytes(axis, filter)


@helper
def _axis(geometry: Array, number: int) -> Axis:
    sample, side = number >> 1, number & 1
    return Axis(
        np.int64(geometry[sample, p.WINDOW_HEIGHT + side]),  # type: ignore[arg-type]
        np.int64(geometry[sample, p.RESIZED_HEIGHT + side]),  # type: ignore[arg-type]
        np.int64(geometry[sample, p.OUTPUT_TOP + side]),  # type: ignore[arg-type]
        np.int64(geometry[sample, p.OUTPUT_HEIGHT + side]),  # type: ignore[arg-type]
    )
