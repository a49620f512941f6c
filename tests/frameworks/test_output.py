"""Batches in each real framework, against NumPy's. Values are read back through the framework's own kernels."""

import gc
import subprocess
import sys
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from feedline.frameworks.adapter import adapter_for
from tests.support.formats import random_images

AUGMENT = [T.RandomCrop(8, padding=2), T.RandomHorizontalFlip()]


class Framework(NamedTuple):
    name: str
    module: object

    def values(self, tensor):
        """As float64, or float32 in JAX."""
        module = self.module
        if self.name == "jax":
            assert isinstance(tensor, module.Array)
            return np.array(tensor.astype("float32") + 0)
        assert isinstance(tensor, module.Tensor)
        if self.name == "tensorflow":
            return (module.cast(tensor, "float64") + 0).numpy()
        if self.name == "torch":
            return (tensor.double() + 0).numpy()
        return (tensor.astype(module.float32).astype(module.float64) + 0).numpy()

    def dtype(self, tensor):
        return str(getattr(tensor.dtype, "name", tensor.dtype)).lower().split(".")[-1]

    def assert_equal(self, batch, expected):
        assert batch._fields == expected._fields
        for tensor, array in zip(batch, expected, strict=True):
            assert tuple(tensor.shape) == array.shape
            np.testing.assert_array_equal(self.values(tensor), array)


@pytest.fixture(params=["torch", "jax", "paddle", "mindspore", "tensorflow"])
def framework(request):
    return Framework(request.param, pytest.importorskip(request.param))


def pictures(count=23, channels=3):
    return fl.from_arrays(image=random_images(count, 8, 8, channels), label=np.arange(count) % 5)


def both(framework, dataset, batch_size, **options):
    """Pairs of the framework's batch and NumPy's."""
    loaders = (
        fl.Loader(dataset, batch_size, seed=0, framework=name, **options)
        for name in (framework.name, "numpy")
    )
    return list(zip(*loaders, strict=True))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_every_dtype_and_layout(framework, dtype, layout, channels):
    options = {"shuffle": True, "transform": AUGMENT, "dtype": dtype, "layout": layout}
    for batch, expected in both(framework, pictures(22, channels), 7, **options):
        assert framework.dtype(batch.image) == dtype
        assert framework.dtype(batch.label) == ("int32" if framework.name == "jax" else "int64")
        framework.assert_equal(batch, expected)


@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
def test_bfloat16_is_float32_rounded(framework, layout):
    options = {"transform": [T.Normalize([0.5] * 3, [0.25] * 3)], "layout": layout}
    batches = fl.Loader(pictures(), 7, dtype="bfloat16", framework=framework.name, **options)
    for batch, expected in zip(batches, fl.Loader(pictures(), 7, **options), strict=True):
        assert framework.dtype(batch.image) == "bfloat16"
        np.testing.assert_allclose(framework.values(batch.image), expected.image, rtol=2**-8)


def test_padding_has_a_boolean_valid(framework):
    pairs = both(framework, pictures(), 7, last="pad")
    for batch, expected in pairs:
        assert framework.dtype(batch.valid) == "bool"
        framework.assert_equal(batch, expected)
    assert framework.values(pairs[-1][0].valid).tolist() == [1, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "float16", "float64", ">i4"])
def test_other_columns_keep_their_values(framework, dtype):
    top = 2048 if np.dtype(dtype).kind == "f" else min(np.iinfo(dtype).max, 2**24)
    dataset = fl.from_arrays(value=(top - np.arange(30)).astype(dtype).reshape(10, 3))
    for batch, expected in both(framework, dataset, 3):
        framework.assert_equal(batch, expected)


@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
def test_masks_keep_their_values_beside_bfloat16_images(framework, layout):
    masks = random_images(23, 8, 8, dtype=np.uint16) * 257
    options = {"masks": ["mask"], "dtype": "bfloat16", "layout": layout, "framework": framework.name}
    batches = fl.Loader(pictures().with_column("mask", masks), 7, **options)
    np.testing.assert_array_equal(np.concatenate([framework.values(batch.mask) for batch in batches]), masks)


def test_views_are_tensors_and_strings_stay_arrays(framework):
    dataset = pictures().with_column("name", [f"row {row}" for row in range(23)])
    options = {"transform": T.Views(AUGMENT, AUGMENT), "columns": ["image", "name"]}
    for batch, expected in both(framework, dataset, 7, **options):
        assert batch.name.tolist() == expected.name.tolist()
        np.testing.assert_array_equal([framework.values(view) for view in batch.image], expected.image)


def test_text_windows_and_ragged_rows(framework):
    windows = fl.text.Corpus(np.arange(60_000, 60_100, dtype=np.uint16)).windows(8)
    ragged = fl.from_arrays(tokens=[np.arange(length) for length in (0, 0, 3, 1, 5)])
    for dataset in (windows, ragged):
        for batch, expected in both(framework, dataset, 2):
            framework.assert_equal(batch, expected)


def test_rounds_plain_and_stacked(framework):
    clients = fl.partition.iid(pictures(), 4)
    options = {"per_round": 3, "batch_size": 4, "transform": AUGMENT}
    cohort, expected = (
        fl.Rounds(clients, framework=name, **options)[2] for name in (framework.name, "numpy")
    )
    for ours, theirs in [
        *zip(cohort.values(), expected.values(), strict=True),
        (cohort.stacked(), expected.stacked()),
    ]:
        for pair in zip(ours, theirs, strict=True):
            framework.assert_equal(*pair)


@pytest.mark.parametrize(("size", "dtype"), [(8, "float32"), (96, "float32"), (96, "bfloat16")])
def test_held_batches_and_their_slices_never_change(framework, size, dtype):
    """Enough epochs pass for every buffer to be reused many times over, if it were free."""
    options = {"shuffle": True, "transform": [T.Resize(size)], "dtype": dtype, "seed": 0}
    loader = fl.Loader(pictures(64), 8, framework=framework.name, **options)
    held = []
    for epoch in range(21):
        for step, (images, labels) in enumerate(loader):
            if step == 3 and epoch % 10 == 0:
                kept = (images[1:], labels) if epoch % 20 else (images, labels[1:])
                held += [(tensor, framework.values(tensor).copy()) for tensor in kept]
    loader.close()
    del loader, images, labels, kept
    gc.collect()
    for tensor, before in held:
        np.testing.assert_array_equal(framework.values(tensor), before)


def test_images_are_not_copied_and_their_memory_is_given_back(framework):
    with fl.Loader(pictures(), 23, transform=[T.Resize(96)]) as loader:
        [(images, _)] = loader
    memory = weakref.ref(images.base)
    tensor = adapter_for(framework.name).for_numbers()(images)
    framework.values(tensor)
    images[...] = 7
    assert (framework.values(tensor) == 7).all()
    del images
    gc.collect()
    assert memory() is not None
    del tensor
    gc.collect()
    assert memory() is None


@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
def test_which_images_are_shared(framework, dtype, layout):
    """As docs/frameworks.md has it."""
    stored = "float16" if dtype == "bfloat16" else dtype
    [(images, _)] = fl.Loader(pictures(), 23, transform=[T.Resize(64)], dtype=stored, layout=layout)
    adapter = adapter_for(framework.name)
    tensor = (
        adapter.for_bfloat16()(images.view(np.int16)) if dtype != stored else adapter.for_numbers()(images)
    )
    assert framework.values(tensor).any()
    images[...] = 0
    is_strided, is_numpy_2 = layout == "channels_last", not np.__version__.startswith("1.")
    is_copied = {
        "torch": False,
        "paddle": is_strided and dtype == "bfloat16",
        "mindspore": is_strided or (is_numpy_2 and dtype == "bfloat16"),
    }.get(framework.name, is_strided)
    assert framework.values(tensor).any() == is_copied


def test_the_interpreter_exits_cleanly_in_mid_epoch(framework):
    script = f"""
import numpy as np, feedline as fl
dataset = fl.from_arrays(image=np.zeros((5000, 32, 32, 3), np.uint8), label=np.zeros(5000, int))
batches = iter(fl.Loader(dataset, 64, framework={framework.name!r}))
held = [next(batches).image + 1 for _ in range(3)], next(batches)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("name", "package"),
    [("jax", "jax"), ("paddle", "paddlepaddle"), ("mindspore", "mindspore"), ("tensorflow", "tensorflow")],
)
def test_a_missing_framework_gives_the_install_command(monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"feedline.frameworks.{name}", raising=False)
    with pytest.raises(ImportError, match=f"pip install {package}$"):
        fl.Loader(pictures(), 4, framework=name)
