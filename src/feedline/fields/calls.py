"""The step between two stages in which a Lambda is called on each image."""

from collections.abc import Callable

import numpy as np

from feedline.codecs.pixels import Pixels
from feedline.columns.column import DecodedImages, OpenImages
from feedline.errors import DataError, RowErrors
from feedline.fields.field import Samples
from feedline.fields.outputs import decoded
from feedline.native.processes import Failure, WorkerError, call_each
from feedline.render.cpu.renderer import render_arrays
from feedline.transforms.lambdas import call_lambda
from feedline.transforms.planner import Call

_MOST_BYTES_AT_ONCE = 256 << 20


def call_on_images(
    call: Call, images: OpenImages, samples: Samples, describe: Callable[[int], str], is_followed: bool
) -> OpenImages:
    """Render the plan before the call, and return what the function makes of each result."""
    last = call.plan.last
    if (
        len(samples) > 1
        and last.sizes.prod(axis=1).sum() * last.channels * last.dtype.itemsize > _MOST_BYTES_AT_ONCE
    ):
        raise MemoryError  # The job tries again with half of them.
    results = [
        image
        for part, pixels in decoded(samples, images, [call.plan])
        for image in render_arrays(call.plan[part], pixels)
    ]
    active, calls = np.flatnonzero(call.active).tolist(), samples.calls
    items = [(results[sample], call.seeds[sample], is_followed and not call.aligned) for sample in active]
    outcomes = call_each(call_lambda, call.function, items, calls.workers, calls.check, calls.version)
    errors = {}
    for sample, outcome in zip(active, outcomes, strict=True):
        if isinstance(outcome, Failure):
            errors[sample] = _named(outcome.error, describe(sample))
        else:
            results[sample] = outcome
    if errors:
        raise RowErrors(errors)
    samples.clock.lap("python")
    kinds = {(image.dtype, image.shape[2]) for image in results}
    if len(kinds) > 1:
        found = sorted((dtype.name, channels) for dtype, channels in kinds)
        raise ValueError(f"a Lambda must give all images one dtype and channel count, but gave {found}")
    return DecodedImages.of(Pixels.of_images([*results], *kinds.pop()))


def _named(error: Exception, sample: str) -> Exception:
    if isinstance(error, DataError):
        error.args = (f"{sample}: {error}",)
    if not isinstance(error, WorkerError):
        error.add_note(f"Raised by a Lambda on {sample}")
    return error
