"""The interpreter accepts code that the compiler refuses, so the kernels are also compiled for an H100."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from feedline.render import cuda

pytestmark = pytest.mark.cuda


@pytest.mark.timeout(3600)
def test_every_kernel_compiles_for_sm_90():
    every = ["--all"] if os.environ.get("FEEDLINE_TEST_ALL_KERNELS") else []
    command = [sys.executable, "-m", "tests.support.compile_kernels", *every]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    compiled = list(map(json.loads, result.stdout.splitlines()))

    source = "".join(path.read_text() for path in Path(cuda.__file__).parent.glob("*.py"))
    assert {each["name"] for each in compiled} == set(re.findall(r"@triton\.jit.*\ndef ([a-z]\w*)", source))
    for each in compiled:
        assert each["bytes"] > 0
        # An address that was specialised on its value would recompile, or be cut to 32 bits.
        assert all(kind == "i64" for name, kind in each["types"].items() if name.endswith("base"))
    if every:
        assert sum(each["name"] == "render_stage" for each in compiled) >= 7 * 4 * 4 * 2 * 2
