"""No kernel is trusted on a GPU until a few of its results have been compared with the CPU's."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.columns.column import DecodedImages, OpenImages
from feedline.engine.cuda.resident import PartlyResident
from feedline.fields.outputs import ImageForm
from feedline.frameworks.devices import KernelFault
from feedline.render.cpu.renderer import render
from feedline.render.cuda import jit
from feedline.render.targets import STORAGE, Target
from feedline.transforms.plans import Plan, Step

_SAMPLES = 8
# Floats may differ in their last places. A level of 8-bit pixels is 4e-3 or more.
_TOLERANCES = {"uint8": 0.0, "float32": 1e-3, "float16": 2e-3, "bfloat16": 1e-2}

_trusted: set[tuple[torch.device, object]] = set()


class Specimen(NamedTuple):
    """What the CPU needs to repeat a launch for one view."""

    images: OpenImages
    plan: Plan


@contextlib.contextmanager
def check_new_kernels(
    output: torch.Tensor, places: list[Array], specimens: list[Specimen], form: ImageForm
) -> Iterator[None]:
    """Raises KernelFault if the block's launches fail, or if one is the first of its variant and is wrong."""
    try:
        with jit.noting_variants() as variants:
            yield
        new = {(output.device, variant) for variant in variants} - _trusted
        for offsets, specimen in zip(places, specimens, strict=True) if new else ():
            _compare(output, offsets, specimen, form)
    except (torch.cuda.OutOfMemoryError, KernelFault):
        raise
    except Exception as error:
        raise KernelFault(
            f"a kernel failed ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
        ) from error
    _trusted.update(new)


def _compare(output: torch.Tensor, offsets: Array, specimen: Specimen, form: ImageForm) -> None:
    images, plan = specimen
    chosen = _varied_samples(plan)
    for sample, expected in zip(chosen.tolist(), _rendered(images, plan, chosen, form), strict=True):
        found = output[offsets[sample] : offsets[sample] + expected.nbytes].cpu().numpy().view(expected.dtype)
        tolerance = _TOLERANCES[form.dtype]
        if not np.allclose(_numbers(found), _numbers(expected), tolerance, tolerance, equal_nan=True):
            raise KernelFault("a kernel's pixels differed from the CPU's")


def _varied_samples(plan: Plan) -> Array:
    """Some from first to last, and one for each step that only some take."""
    spread = np.linspace(0, len(plan.last.sizes) - 1, _SAMPLES).astype(np.int64)
    return np.unique([*spread, *(item.active.argmax() for item in plan.passes if isinstance(item, Step))])


def _rendered(images: OpenImages, plan: Plan, chosen: Array, form: ImageForm) -> Iterator[Array]:
    for sample in chosen.tolist():
        own = plan[sample : sample + 1]
        result = np.empty(own.last.sizes.prod() * own.last.channels, STORAGE[form.dtype])
        if isinstance(images, DecodedImages):
            pixels = images.decoded[sample : sample + 1]
        else:
            assert isinstance(images, PartlyResident)
            (pixels,) = images.column.open_images(images.rows[sample : sample + 1]).pixels(own.first.needed())
        render(own, pixels, Target(np.array([result.ctypes.data]), form.dtype, form.interleaved))
        yield result


def _numbers(stored: Array) -> Array:
    return (
        (stored.astype(np.int32) << 16).view(np.float32)
        if stored.dtype == np.int16
        else stored.astype(np.float32)
    )
