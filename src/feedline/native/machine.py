"""The processors and the memory that this process may use."""

import os
import sys
from pathlib import Path

# For each version of cgroups: where it is mounted, and the names of its limit, its use and its idle files.
_CGROUPS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(
                int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            )
        except (OSError, ValueError):
            continue
        if quota > 0:
            count = min(count, -(-quota // period))
    return count


def available_memory(system: Path = Path("/")) -> int:
    """What this process could take without swapping or meeting a limit of its container or of `ulimit`."""
    import psutil

    rooms = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append(limit - taken)
    for line in _lines(system / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        for name in _CGROUPS.keys() & controllers.split(","):
            mount, *files = _CGROUPS[name]
            # Limits are inherited. In a container, only the top of the hierarchy may be there to see.
            for folder in (Path(group), *Path(group).parents):
                rooms += _room_in(system / "sys/fs/cgroup" / mount / str(folder).lstrip(os.sep), *files)
    return max(min(rooms), 0)


def _room_in(group: Path, limit: str, usage: str, idle: str) -> list[int]:
    try:
        statistics = dict(line.split() for line in _lines(group / "memory.stat"))
        used = int(_lines(group / usage)[0]) - int(statistics.get(idle, 0))
        return [int(_lines(group / limit)[0]) - used]
    except (IndexError, ValueError):  # No such group, or "max".
        return []


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except OSError:
        return []
