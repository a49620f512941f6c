"""A GPU whose kernels go wrong must not be able to spoil training."""

import warnings

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from feedline.engine.cuda import backends
from tests.support.gpu import check, on_both
from tests.support.loaders import AUGMENT, numbered

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def nothing_trusted(monkeypatch):
    monkeypatch.setattr("feedline.engine.cuda.checking._trusted", set())
    monkeypatch.setattr(backends, "_faults", {})


def test_a_wrong_kernel_is_noticed_once_and_the_cpu_renders(monkeypatch):
    from feedline.render.cuda import passes

    # Grey in place of the jitter: a real kernel, which runs well and gives other pixels.
    monkeypatch.setitem(passes._STEPS, "jitter", passes._STEPS["grey"])
    check(numbered(4), 2, transform=AUGMENT)
    chain = [T.RandomApply([T.ColorJitter(0.4)], 0.3), *AUGMENT]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for _ in range(2):
            check(
                numbered(20),
                4,
                epochs=2,
                transform=chain,
                says="on the CPU, since a kernel's pixels differed",
            )
    assert ["renders on the CPU" in str(each.message) for each in said] == [True]


def test_a_kernel_that_cannot_be_loaded_falls_back_too(monkeypatch):
    def fail(*arguments, **settings):
        raise RuntimeError("Triton Error [CUDA]: device kernel image is invalid")

    monkeypatch.setattr("feedline.render.cuda.passes.launch", fail)
    with pytest.warns(UserWarning, match="kernel image is invalid"):
        check(numbered(4), 2, transform=AUGMENT, says="rendered on the CPU")


def test_a_variant_is_compared_only_the_first_time(monkeypatch):
    from feedline.engine.cuda import checking

    compared, compare = [], checking._compare
    monkeypatch.setattr(checking, "_compare", lambda *arguments: compared.append(compare(*arguments)))
    for dtype, total in [("float32", 1), ("float32", 1), ("float16", 2)]:
        check(numbered(4), 2, epochs=2, transform=AUGMENT, dtype=dtype)
        assert len(compared) == total


def test_lists_and_edited_arrays_on_the_gpu():

    images = np.zeros((4, 6, 6, 3), np.uint8)
    gpu, _ = on_both(fl.from_arrays(image=images, label=np.arange(4)), 2, collate="list", dtype="uint8")
    for level in (0, 9):
        images[:] = level
        got = [(image, int(target["label"])) for batch in gpu for image, target in zip(*batch, strict=True)]
        assert [(image.shape, image.unique().tolist(), label) for image, label in got] == [
            ((3, 6, 6), [level], row) for row in range(4)
        ]
