"""Vector kernels give the same bytes on a processor that has none of this one's instructions."""

import os

import numpy as np
import pytest

from feedline.transforms.blending import blend_with_previous
from tests.support.loaders import run_script

PLAIN = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
SCRIPT = """
import hashlib
from feedline.codecs.pixels import Pixels
from feedline.render.cpu.renderer import STEPS

for kind, parameters in [("jitter", [1, 2, 3, 4, 1.3, 0.6, 1.7, 0.2]), ("equalize", [0]), ("grey", [])]:
    planes = np.random.default_rng(0).integers(200, size=(1, 3, 37, 41), dtype=np.uint8)
    table = Pixels.of_stack(planes.transpose(0, 2, 3, 1)).table
    STEPS[kind](table, 3, np.ones(1, bool), np.array([parameters], float), np.empty(0, np.uint8))
    print(hashlib.sha256(planes).hexdigest())
"""


@pytest.mark.kernels
def test_colour_steps_without_byte_tables_or_masked_stores():
    native, generic = (run_script(SCRIPT, env=env, check=True, timeout=500).stdout for env in (None, PLAIN))
    assert len(set(native.split())) == 3
    assert generic == native


HALVES = """
import numba
from feedline.transforms.blending import _narrowed, _widened

@numba.njit
def convert(halves, floats):
    return [_widened(bits) for bits in halves], [_narrowed(value, halves[0]) for value in floats]

halves = np.arange(1 << 16, dtype=np.uint16)
exact = halves.view(np.float16).astype(np.float32)
with np.errstate(all="ignore"):
    ties = exact[:-1] / 2 + exact[1:] / 2
    floats = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), exact * 3])
    wide, narrow = convert(halves, floats)
    assert np.array_equal(wide, exact, equal_nan=True)
    assert np.array_equal(np.array(narrow, np.uint16).view(np.float16), floats.astype(np.float16), equal_nan=True)

images = np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
batch = next(iter(fl.Loader(fl.from_arrays(image=images), 1, dtype="float16")))
assert np.array_equal(batch.image[:, 0], (images / np.float32(255)).astype(np.float16))
"""


@pytest.mark.kernels
def test_half_floats_without_instructions_for_them():
    run_script(HALVES, env=PLAIN, check=True, timeout=500)


def test_bfloat16_keeps_not_a_number():
    images = np.full((2, 1, 1, 4), 0x7FFF, np.int16)
    blend_with_previous(images, 0.5)
    assert np.isnan((images.astype(np.int32) << 16).view(np.float32)).all()
