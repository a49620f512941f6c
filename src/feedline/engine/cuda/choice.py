"""Which back end a device gets."""

import operator
import os

import torch

from feedline.engine.backend import Backend
from feedline.engine.cuda.backends import CudaBackend, ForeignBackend, PinnedBackend
from feedline.engine.pipeline import Pipeline


def device_backend(pipeline: Pipeline) -> Backend:
    options = pipeline.options
    try:
        place = torch.device(options.device)
        if place.type not in ("cpu", "cuda"):
            torch.empty(0, device=place)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f'PyTorch cannot use device="{options.device}": {str(error).splitlines()[0]}'
        ) from None
    if place.type not in ("cpu", "cuda"):
        return Backend(pipeline, operator.methodcaller("to", place))

    gpus = torch.cuda.device_count()  # Unlike `is_available`, this leaves forking possible.
    if place.type == "cpu":
        return PinnedBackend(pipeline) if gpus and options.pin_memory else Backend(pipeline)
    if not gpus and not _is_interpreting():
        cause = "sees none" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise RuntimeError(f'device="{place}" needs a CUDA GPU, but PyTorch {cause}: use device="cpu"')
    if gpus and (place.index or 0) >= gpus:
        raise ValueError(f'device="{place}" does not exist: PyTorch sees {gpus} GPU(s)')
    return (CudaBackend if options.framework == "torch" else ForeignBackend)(pipeline)


def _is_interpreting() -> bool:
    """Without a GPU, TRITON_INTERPRET=1 runs the same kernels slowly, and batches are host tensors."""
    if os.environ.get("TRITON_INTERPRET", "0") == "0":
        return False
    try:
        from feedline.render.cuda.jit import INTERPRETED
    except ImportError:
        return False
    return INTERPRETED
