"""A Loader's `shard` option: which rank of how many it loads for."""

import os
import warnings
from typing import Any

from feedline.errors import whole_number
from feedline.order.launchers import current_launch

ALONE = (0, 1)


class Sharding:
    def __init__(self, shard: Any, sampler: Any) -> None:
        self.is_asked_for = shard is not None and shard is not False
        self._is_automatic = isinstance(shard, str) and shard == "auto"
        self._given = _checked(shard) if self.is_asked_for and not self._is_automatic else ALONE
        # PyTorch's DistributedSampler and its kin take a rank's share themselves.
        sampler_shards = getattr(sampler, "num_replicas", 1) > 1
        if self.is_asked_for and sampler_shards:
            raise ValueError(
                f"{type(sampler).__name__} already takes one rank's share, and shard= would divide it again: "
                "leave the sampler out, and use shuffle=True"
            )
        # PyTorch's random samplers draw from each process's own global generator unless they are given one.
        if self.is_asked_for and getattr(sampler, "generator", False) is None:
            raise ValueError(
                f"{type(sampler).__name__} may draw other rows on each rank, so shards would overlap: use shuffle=True "
                "or fl.Weighted with seed=, or give it a generator that is seeded alike on all ranks"
            )
        self._sampler_shards = sampler_shards
        self._owes_warning = shard is None and not sampler_shards
        self._found: dict[int, tuple[int, int]] = {}
        """By process, since a child that inherits the loader may be another rank."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_found": {}}

    def current(self) -> tuple[int, int]:
        """(rank, world_size) as things stand."""
        if not self._is_automatic:
            return self._given
        if os.getpid() in self._found:
            return self._found[os.getpid()]
        launch = current_launch()
        if launch is not None and not 0 <= launch.rank < launch.world_size:
            raise ValueError(
                f"{launch.launcher}'s variables make this rank {launch.rank} of {launch.world_size}: "
                "correct them, or pass shard=(rank, world_size)"
            )
        return ALONE if launch is None else (launch.rank, launch.world_size)

    def has_peers(self) -> bool:
        """Whether other ranks load the rest of each epoch."""
        return self._sampler_shards or self.current() != ALONE

    def lone_rank(self) -> int | None:
        """The rank of a process that is one of several, but whose loader knows nothing of the others."""
        launch = None if self.is_asked_for else current_launch()
        return launch.rank if launch is not None and launch.world_size > 1 else None

    def begin(self) -> None:
        """An iteration starts. The first that finds several ranks settles the matter.

        One that finds none does not: a script may look at a batch before Lightning starts the other ranks.
        """
        if self._is_automatic and (shard := self.current()) != ALONE:
            self._found[os.getpid()] = shard
        if self._owes_warning and (launch := current_launch()) and launch.world_size > 1:
            self._owes_warning = False
            # Python shows a text from one line only once, however many loaders there are.
            warnings.warn(
                f"This is one of {launch.world_size} processes under {launch.launcher}, and each loads the whole "
                'data set. Pass shard="auto" to divide it among them, or shard=False if this is meant.',
                stacklevel=1,
            )


def _checked(shard: Any) -> tuple[int, int]:
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ValueError(f'shard must be (rank, world_size), "auto" or False, not {shard!r}')
    rank, world_size = whole_number("shard's rank", shard[0]), whole_number("shard's world size", shard[1], 1)
    if rank >= world_size:
        raise ValueError(
            f"shard is (rank, world_size), so its rank must be in 0..{world_size - 1}, not {rank}"
        )
    return rank, world_size
