"""Working memory that a thread uses again, since fresh pages cost more than the copies made into them."""

import threading

import numpy as np

from feedline.aliases import Array
from feedline.native.buffers import unused

_LARGEST_KEPT = 64 << 20
_KEPT_A_PURPOSE = 2  # A caller still holds one result while the next is made.
_local = threading.local()


def scratch(purpose: str, size: int, whole: bool = False) -> Array:
    """`size` uninitialised bytes, or with `whole` at least that many.

    They are handed out again only when no view of them is left.
    """
    kept: list[Array] = vars(_local).setdefault(purpose, [])
    for place in unused(kept)[:1]:
        if len(kept[place]) >= size:
            return kept[place][: None if whole else size]
        del kept[place]
    # Pages cost nothing until they are used, and growing again would start from fresh ones.
    fresh = np.empty(size + min(size, _LARGEST_KEPT // 2) + 64, np.uint8)
    if size <= _LARGEST_KEPT and len(kept) < _KEPT_A_PURPOSE:
        kept.append(fresh)
    return fresh[: None if whole else size]


def release() -> None:
    """Give back this thread's memory."""
    vars(_local).clear()
