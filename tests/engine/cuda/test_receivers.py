"""JAX and Paddle take what the GPU renders through DLPack."""

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.gpu import PLACE
from tests.support.loaders import AUGMENT, numbered

pytestmark = pytest.mark.cuda


@pytest.fixture(params=["jax", "paddle"])
def framework(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(request.param)
    has_gpu = module.default_backend() == "gpu" if request.param == "jax" else module.is_compiled_with_cuda()
    if PLACE == "cuda" and not has_gpu:
        pytest.skip(f"{request.param} was built without CUDA")
    return request.param


@pytest.mark.parametrize(
    "options",
    [
        {"transform": AUGMENT, "last": "pad", "masks": ["mask"]},
        {"transform": AUGMENT, "dtype": "bfloat16", "layout": "channels_last"},
        {"transform": [*AUGMENT, T.MixUp(num_classes=7)]},
    ],
)
def test_batches_equal_those_of_the_cpu(framework, options):
    dataset = numbered(7).with_column("mask", np.arange(7 * 64).reshape(7, 8, 8))
    gpu, cpu = (
        list(fl.Loader(dataset, 3, seed=0, framework=framework, device=device, **options))
        for device in ("cuda", "cpu")
    )
    for batch, expected in zip(gpu, cpu, strict=True):
        for ours, theirs in zip(batch, expected, strict=True):
            assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
            assert np.array_equal(np.array(ours.astype("float32")), np.array(theirs.astype("float32")))
