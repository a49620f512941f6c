"""A plan's passes as launches, and which plans the GPU can take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.codecs import pixels as fields
from feedline.codecs.pixels import Pixels
from feedline.frameworks.devices import Device
from feedline.frameworks.parcels import Parcel, aligned
from feedline.render.cuda import colour
from feedline.render.cuda.jit import TYPES, launch, tiling
from feedline.render.cuda.stage import render_stage
from feedline.render.cuda.taps import stage_taps
from feedline.transforms import plans as p
from feedline.transforms.folding import OpenStage

_STAGE_BLOCK, _STEP_BLOCK = 256, 512
_LARGEST_IMAGE = 2**31 - 2**20  # Kernels find their way within an image by 32-bit offsets.


class Images(NamedTuple):
    """Images on the device."""

    table: torch.Tensor
    """A Pixels table, whose addresses count from `base`."""
    base: int
    owner: object


def divided(plan: p.Plan) -> tuple[p.Plan | None, p.Plan]:
    """The passes up to the last that only the CPU has, if any; and the rest, with a Stage at either end."""
    cut = max((i for i, item in enumerate(plan.passes, 1) if not _is_for_gpu(item)), default=0)
    head, rest = p.Plan(plan.passes[:cut]) if cut else None, plan.passes[cut:]
    if head and not (rest and isinstance(rest[0], p.Stage)):
        rest = (_copy_of(head.last), *rest)
    return head, p.Plan(rest if isinstance(rest[-1], p.Stage) else (*rest, _copy_of(plan.last)))


def planar(sizes: Array, channels: int, dtype: np.dtype[Any]) -> tuple[Pixels, int]:
    """Compact planar images one after another, with addresses from 0; and the bytes that they take."""
    table = np.zeros((len(sizes), fields.FIELDS), np.int64)
    table[:, fields.HEIGHT :], table[:, fields.COLUMN_STRIDE] = sizes, dtype.itemsize
    table[:, fields.ROW_STRIDE] = sizes[:, 1] * dtype.itemsize
    table[:, fields.CHANNEL_STRIDE] = sizes[:, 0] * table[:, fields.ROW_STRIDE]
    lengths = aligned(table[:, fields.CHANNEL_STRIDE] * channels)
    check_lengths(lengths)
    table[:, fields.ADDRESS] = lengths.cumsum() - lengths
    return Pixels(table, dtype, channels, None), int(lengths.sum())


def check_lengths(lengths: Array) -> None:
    if lengths.max(initial=0) > _LARGEST_IMAGE:
        raise ValueError(f'an image of {lengths.max():,} bytes is too large for the GPU: use device="cpu"')


class Passes:
    """A plan from `divided`, with its arrays added to a parcel."""

    def __init__(self, plan: p.Plan, source: Pixels, dtype: str, interleaved: bool, parcel: Parcel) -> None:
        self.places = parcel.add(np.full(len(source), -1, np.int64))
        """To be filled in once the parcel is sealed: the offset of each result, or -1 to pass it over."""
        self._passes: list[_StagePass | _StepPass] = []
        for number, item in enumerate(plan.passes, 1):
            if isinstance(item, p.Step):
                self._passes += [_StepPass(item, source, parcel)] if item.active.any() else []
            elif number == len(plan.passes):
                self._passes.append(_StagePass(item, source, parcel, dtype, interleaved))
            else:
                result, size = planar(item.sizes, item.channels, item.dtype)
                self._passes.append(_StagePass(item, source, parcel, item.dtype.name, False, (result, size)))
                source = result

    def launch(self, device: Device, parcel: torch.Tensor, images: Images, output: torch.Tensor) -> None:
        places = self.places.tensor(parcel)
        for item in self._passes:
            images = item.launch(device, parcel, places, images, output)


class _StagePass:
    def __init__(
        self,
        stage: p.Stage,
        source: Pixels,
        parcel: Parcel,
        dtype: str,
        interleaved: bool,
        between: tuple[Pixels, int] | None = None,
    ) -> None:
        """`between` is where the results go, unless they are the output."""
        taps = () if stage.filter is None else stage_taps(stage, source.dtype == np.uint8)
        self._arrays = [parcel.add(array) for array in (stage.geometry, stage.levels, *taps)]
        self._between = between and (
            parcel.add(between[0].table),
            parcel.add(between[0].table[:, fields.ADDRESS]),
            between[1],
        )
        padded_channels = 1 << (stage.channels - 1).bit_length()
        # A program holds every channel of its pixels, so with many bands it takes fewer.
        self._grid, block = tiling(stage.sizes, max(_STAGE_BLOCK * 4 // max(padded_channels, 4), 1))
        self._settings = {
            "channel_step": int(stage.channels <= source.channels),
            "SOURCE": TYPES[source.dtype.name],
            "TARGET": TYPES[dtype],
            "CHANNELS": stage.channels,
            "PADDED_CHANNELS": padded_channels,
            "MODE": stage.padding_mode,
            "INTERLEAVED": interleaved,
            "BLOCK": block,
        }

    def launch(
        self, device: Device, parcel: torch.Tensor, places: torch.Tensor, images: Images, output: torch.Tensor
    ) -> Images:
        table, offsets = images.table, places
        if self._between:
            table, offsets = self._between[0].tensor(parcel), self._between[1].tensor(parcel)
            output = device.empty(self._between[2])
        arrays = [*(view.tensor(parcel) for view in self._arrays), None, None][:4]
        bases = images.base, output.data_ptr()
        launch(render_stage, self._grid, images.table, *arrays, offsets, places, *bases, **self._settings)
        return Images(table, output.data_ptr(), output)


class _StepPass:
    def __init__(self, step: p.Step, source: Pixels, parcel: Parcel) -> None:
        self._kind, self._channels = step.kind, source.channels
        self._arrays = parcel.add(step.active.view(np.uint8)), parcel.add(step.parameters)
        self._grid, block = tiling(source.table[:, fields.HEIGHT :], _STEP_BLOCK)
        self._settings = {"TYPE": TYPES[source.dtype.name], "BLOCK": block}
        self._has_contrast = step.kind == "jitter" and bool(_contrasts(step).any())

    def launch(
        self, device: Device, parcel: torch.Tensor, places: torch.Tensor, images: Images, output: torch.Tensor
    ) -> Images:
        active, parameters = (view.tensor(parcel) for view in self._arrays)
        _STEPS[self._kind](self, device, (images.table, places, active), parameters, images.base)
        return images

    def _grey(self, device: Device, samples: Any, parameters: torch.Tensor, base: int) -> None:
        launch(colour.grey, self._grid, *samples, base, **self._settings)

    def _jitter(self, device: Device, samples: Any, parameters: torch.Tensor, base: int) -> None:
        greys = device.empty(8 * len(parameters)).zero_().view(torch.float64)
        arguments = *samples, parameters, greys, base, parameters.shape[1] // 2
        for measure in (True, False) if self._has_contrast else (False,):
            settings = {"COLOUR": self._channels >= 3, "MEASURE": measure, **self._settings}
            launch(colour.jitter, self._grid, *arguments, **settings)


_STEPS: dict[str, Callable[..., None]] = {"grey": _StepPass._grey, "jitter": _StepPass._jitter}


def _is_for_gpu(item: p.Stage | p.Step) -> bool:
    if isinstance(item, p.Stage):
        return True
    return item.kind in _STEPS and (item.kind != "jitter" or _contrasts(item).max() <= 1)


def _contrasts(jitter: p.Step) -> Array:
    return (jitter.parameters[:, : jitter.parameters.shape[1] // 2] == p.CONTRAST).sum(axis=1)


def _copy_of(stage: p.Stage) -> p.Stage:
    return OpenStage(*stage.sizes.T).close(stage.sizes, stage.channels, stage.dtype)
