"""`feedline run`, in real processes."""

import json
import os
import subprocess
import sys

import pytest

from feedline.cli.run import run

REPORT = """
import json, sys
assert "torch" not in sys.modules
from torch.utils.data import DataLoader
from feedline.torch.settings import settings
print(json.dumps([__name__, sys.argv[1:], DataLoader.__module__, settings.threads, settings.cache]))
sys.exit(7)
"""
STARTS_ANOTHER = (
    "import subprocess, sys; sys.exit(subprocess.call([sys.executable, 'train.py', *sys.argv[1:]]))"
)


@pytest.mark.parametrize("program", [["train.py"], ["-m", "launcher"]])
def test_a_script_and_whatever_it_starts_get_the_drop_in(tmp_path, program):
    (tmp_path / "train.py").write_text(REPORT)
    (tmp_path / "launcher.py").write_text(STARTS_ANOTHER)
    command = [sys.executable, "-m", "feedline", "run", "--threads", "3", "--cache", "1.5GB", *program]
    done = subprocess.run(
        [*command, "--threads", "9", "--help"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 7, done.stderr
    assert json.loads(done.stdout) == [
        "__main__",
        ["--threads", "9", "--help"],
        "feedline.torch.loader",
        3,
        1_500_000_000,
    ]


def test_the_sites_own_startup_file_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('site')")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "feedline", "run", "-c", "print('script')"]
    output = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}, text=True)
    assert output.split() == ["site", "site", "script"]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="name a script"):
        run([])
    with pytest.raises(ValueError, match="a size such as 8GB"):
        run([], cache="lots")
    with pytest.raises(FileNotFoundError, match=r"no script or command called trian\.py"):
        run(["trian.py"])
