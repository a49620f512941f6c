"""How much memory the pixel cache may take."""

from typing import Literal

from feedline.errors import whole_number
from feedline.native.locking import lock
from feedline.native.machine import available_memory

_SHARE, _LARGEST_SHARE = 1 / 4, 1 / 3
_BYTES_BETWEEN_LOOKS = 32 << 20
_automatic: "list[Budget]" = []


class Budget:
    """Bytes that stores draw on, from any thread."""

    def __init__(self, total: int, automatic: bool = False) -> None:
        self.total, self.spent, self.automatic = total, 0, automatic
        self._taken_since_look = _BYTES_BETWEEN_LOOKS

    @property
    def left(self) -> int:
        return max(self.total - self.spent, 0)

    def take(self, size: int) -> bool:
        with lock:
            if self.automatic and self._taken_since_look >= _BYTES_BETWEEN_LOOKS:
                # Threads, kernels and the model take their memory after the budget is set.
                self.total = min(self.total, int((available_memory() + self.spent) * _LARGEST_SHARE))
                self._taken_since_look = 0
            granted = size <= self.left
            self.spent += size * granted
            self._taken_since_look += size * granted
            return granted

    def give_back(self, size: int) -> None:
        with lock:
            self.spent -= size


def cache_budget(cache: Literal["auto"] | bool | int, ranks_on_node: int = 1) -> Budget:
    """The budget for a Loader's `cache`. A number of bytes is that loader's own.

    All of a process's loaders share the one for "auto": a quarter of the memory that is available when no
    cache holds any, divided among the ranks on the node. It stops short of that if other things use up the rest.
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
