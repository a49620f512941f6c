"""How much memory the pixel cache may take."""

import os
from pathlib import Path
from typing import Literal

from feedline.errors import whole_number
from feedline.images.locking import lock

_SHARE = 0.25
_automatic: "list[Budget]" = []
# For each version of cgroups: where it is mounted, and the names of its limit, its use and its idle files.
_CGROUPS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


class Budget:
    """Bytes that stores draw on, from any thread."""

    def __init__(self, total: int, automatic: bool = False) -> None:
        self.total, self.spent, self.automatic = total, 0, automatic

    @property
    def left(self) -> int:
        return max(self.total - self.spent, 0)

    def take(self, size: int) -> bool:
        with lock:
            granted = size <= self.left
            self.spent += size * granted
            return granted

    def give_back(self, size: int) -> None:
        with lock:
            self.spent -= size


def cache_budget(cache: Literal["auto"] | bool | int, ranks_on_node: int = 1) -> Budget:
    """The budget for a Loader's `cache`. A number of bytes is that loader's own.

    All of a process's loaders share the one for "auto": a quarter of the memory that is available when no
    cache holds any, divided among the ranks on the node.
    """
    if cache is False:
        return Budget(0)
    if isinstance(cache, float) and cache.is_integer():
        cache = int(cache)
    if isinstance(cache, bool) or (isinstance(cache, str) and cache != "auto"):
        raise ValueError(f'cache must be "auto", False or a number of bytes, not {cache!r}')
    if cache != "auto":
        return Budget(whole_number("cache", cache))
    share = int(available_memory() * _SHARE / whole_number("ranks_on_node", ranks_on_node, 1))
    with lock:
        if not _automatic:
            _automatic.append(Budget(share, automatic=True))
        if not _automatic[0].spent:
            _automatic[0].total = share
        return _automatic[0]


def available_memory(system: Path = Path("/")) -> int:
    """What this process could take without swapping or meeting a container's limit."""
    import psutil

    rooms = [psutil.virtual_memory().available]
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
