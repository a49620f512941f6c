import gc
import subprocess
import sys

import pytest

from feedline.columns import budget
from feedline.columns.budget import available_memory, cache_budget
from feedline.columns.pixel_store import PixelStore
from tests.support.formats import write_folder


def test_sizes_and_mistakes():
    assert [cache_budget(cache, 8).total for cache in (False, 0, 12345, 2e9)] == [0, 0, 12345, 2 * 10**9]
    for mistake in (True, "8GB", -1, 0.5, None):
        with pytest.raises((TypeError, ValueError), match="cache must be"):
            cache_budget(mistake)


def test_loaders_share_the_automatic_budget_and_ranks_divide_it(monkeypatch):
    monkeypatch.setattr(budget, "_automatic", [])
    monkeypatch.setattr(budget, "available_memory", lambda: 8000)
    first, second = (PixelStore(5, "uint8", 3, cache_budget("auto", 2)) for _ in range(2))
    assert len(first.reserve(700)) == 700
    assert second.reserve(700) is None
    assert cache_budget("auto", 2).left == 300
    del first
    gc.collect()
    assert len(second.reserve(700)) == 700


def test_a_limit_on_an_enclosing_cgroup(tmp_path):
    files = {
        "proc/self/cgroup": b"0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max": b"max\n",
        "sys/fs/cgroup/job/step/memory.current": b"10\n",
        "sys/fs/cgroup/job/memory.max": b"9000\n",
        "sys/fs/cgroup/job/memory.current": b"5000\n",
        "sys/fs/cgroup/job/memory.stat": b"anon 3000\ninactive_file 2000\n",
    }
    assert available_memory(write_folder(tmp_path, files)) == 6000


def test_a_version_1_container_that_sees_only_its_own_group(tmp_path):
    files = {
        "proc/self/cgroup": b"5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": b"9000\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": b"1000\n",
    }
    assert available_memory(write_folder(tmp_path, files)) == 8000
    assert available_memory(tmp_path / "no cgroups") > 10**6


def test_the_automatic_budget_shrinks_when_other_things_take_the_memory(monkeypatch):
    monkeypatch.setattr(budget, "_automatic", [])
    monkeypatch.setattr(budget, "available_memory", lambda: 8000)
    automatic = cache_budget("auto")
    monkeypatch.setattr(budget, "available_memory", lambda: 1500)
    assert not automatic.take(600) and automatic.take(500)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
@pytest.mark.parametrize(("kind", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit(kind, used):
    script = f"""
import psutil, resource
from feedline.columns.budget import cache_budget
limit = psutil.Process().memory_info().{used} + 400_000_000
resource.setrlimit(resource.{kind}, (limit, limit))
print(cache_budget("auto").total)
"""
    assert 90e6 < int(subprocess.check_output([sys.executable, "-c", script])) <= 100e6
