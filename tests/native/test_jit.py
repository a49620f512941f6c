import os
import shutil
from pathlib import Path

import pytest

import feedline
from tests.support.loaders import run_script

SCRIPT = """
    from feedline.outer import answer
    print(answer(), sum(answer.stats.cache_hits.values()))
"""
INNER = "from feedline.native.jit import helper\n@helper\ndef part():\n    return {}\n"
OUTER = """from feedline import (
    inner,
)
from feedline.native.jit import kernel
@kernel
def answer():
    return inner.part()
"""


@pytest.fixture
def package(tmp_path):
    """A copy, with a kernel that calls a helper in another file."""
    copy = tmp_path / "feedline"
    shutil.copytree(Path(feedline.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "inner.py").write_text(INNER.format(1))
    (copy / "outer.py").write_text(OUTER)
    return copy


def answer(package, before="", **variables):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NUMBA_CACHE", "PYTHONPATH"))
    }
    result = run_script(before + SCRIPT, cwd=package.parent, env={**kept, **variables})
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Feedline is compiling") == (result.stdout.split()[1] == "0")
    return result.stdout.split()


def test_the_cache_is_used_until_an_imported_helper_changes(package):
    assert [answer(package), answer(package)] == [["1", "0"], ["1", "1"]]
    (package / "inner.py").write_text(INNER.format(22))
    assert answer(package) == ["22", "0"]


def test_a_damaged_cache_rebuilds_itself(package):
    answer(package)
    for pattern in ("*.nbc", "*.nbi"):
        (file,) = package.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert [answer(package), answer(package)] == [["1", "0"], ["1", "1"]]


def test_kernels_are_cached_on_a_file_system_without_locks(package):
    no_locks = """
    import errno, fcntl
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")
    fcntl.flock = flock"""
    assert [answer(package, no_locks), answer(package)] == [["1", "0"], ["1", "1"]]


def test_kernels_run_where_no_cache_can_be_written(package):
    # A file in the way stops even the superuser.
    (package / "__pycache__").touch()
    assert answer(package, HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == ["1", "0"]
