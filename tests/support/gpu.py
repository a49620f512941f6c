"""Running one loader on both devices, and comparing what they give."""

import numpy as np
import pytest
import torch

import feedline as fl

INTERPRETED = pytest.importorskip("feedline.render.cuda.jit").INTERPRETED
needs_hardware = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
PLACE = "cuda" if torch.cuda.is_available() else "cpu"
"""Where batches lie: the interpreter's are host tensors."""


def on_both(dataset, batch_size, **options):
    """The GPU's loader, and then the CPU's."""
    options = {"seed": 0, "framework": "torch", "threads": 2, **options}
    return (
        fl.Loader(dataset, batch_size, device="cuda", **options),
        fl.Loader(dataset, batch_size, **{**options, "decode": "cpu"}),
    )


def assert_same(batches, expected, tolerance=0):
    """Fields, dtypes, shapes, order in memory and values."""
    batches, expected = list(batches), list(expected)
    assert len(batches) == len(expected) > 0
    for batch, other in zip(batches, expected, strict=True):
        assert batch._fields == other._fields
        for name, ours, theirs in zip(batch._fields, batch, other, strict=True):
            views = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
            for view, reference in views:
                _assert_close(view, reference, tolerance if name == "image" else 0)


def check(dataset, batch_size, epochs=1, tolerance=0, says="rendered on the GPU", **options):
    """Returns the GPU's loader."""
    gpu, cpu = on_both(dataset, batch_size, **options)
    for _ in range(epochs):
        assert_same(gpu, cpu, tolerance)
    assert says in gpu.explain()
    return gpu


def _assert_close(ours, theirs, tolerance):
    if isinstance(theirs, np.ndarray):
        assert np.array_equal(ours, theirs)
        return
    assert ours.device.type == PLACE
    assert ours.is_contiguous() == theirs.is_contiguous()
    torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=tolerance)
