"""Vector kernels give the same bytes on a processor that has none of this one's instructions."""

import os

import pytest

from tests.support.loaders import run_script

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
    plain = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    native, generic = (run_script(SCRIPT, env=env, check=True, timeout=500).stdout for env in (None, plain))
    assert len(set(native.split())) == 3
    assert generic == native
