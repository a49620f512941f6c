"""Ranks that can see each other check that they divide the same epoch of the same data. None waits."""

import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Literal

_ADVICE = {
    "seed": "give every rank the same seed=, without adding the rank",
    "epoch": "call loader.set_epoch(epoch) on every rank, and load a state on all of them or on none",
    "data": "give every rank the same data set, sampler, shuffle and batch size",
}
_loaders_at: Counter[str] = Counter()


class Agreement:
    """Each rank leaves a note of each epoch in torch.distributed's store, or compares its own with the first.

    Notes are numbered by the distinct epochs that a loader has begun, and by those that it has ended, so one
    rank may look at an epoch alone and then set it again.
    """

    def __init__(self) -> None:
        self._site, self._name = _call_site(), ""
        self._last: dict[str, dict[str, Any]] = {}
        self._counts: Counter[str] = Counter()

    def applies(self, shard: tuple[int, int]) -> bool:
        distributed = sys.modules.get("torch.distributed")
        if (
            shard[1] == 1
            or distributed is None
            or not (distributed.is_available() and distributed.is_initialized())
        ):
            return False
        return shard == (distributed.get_rank(), distributed.get_world_size())

    def check(self, moment: Literal["begun", "ended"], rank: int, facts: dict[str, Any]) -> None:
        """`facts` has a value for each key of `_ADVICE`."""
        if self._last.get(moment) == facts:
            return
        if not self._name:
            _loaders_at[self._site] += 1
            self._name = (
                f"{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{self._site}/{_loaders_at[self._site]}"
            )
        self._last[moment] = facts
        self._counts[moment] += 1
        store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        key = f"feedline/{self._name}/{moment}/{self._counts[moment]}"
        other, first = json.loads(store.compare_set(key, "", json.dumps([rank, facts])))
        for name, advice in _ADVICE.items():
            if first[name] != facts[name]:
                raise RuntimeError(
                    f"ranks {other} and {rank} differ in their {name} ({first[name]} and {facts[name]}), so their "
                    f"shards would overlap and leave rows out: {advice}"
                )


def _call_site() -> str:
    """The line of the user's program that makes the loader, which names it alike on every rank."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("feedline."):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
