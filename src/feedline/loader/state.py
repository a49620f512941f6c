"""A Loader's state, as users store it. Version 1 lacks `contents` and `sampler`, and opens as it is."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from feedline.errors import whole_number
from feedline.loader.fingerprints import differ
from feedline.loader.users_sampler import Draw

VERSION = 2


class State(NamedTuple):
    seed: int
    epoch: int
    delivered: int
    fingerprint: str
    contents: dict[str, Any]
    draw: Draw | None
    """The epoch's rows, if a sampler drew them that would not draw the same again."""
    drawn_by: int | None
    """The rank whose sampler that was, where the others each have their own."""

    def stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"version": VERSION, **dict(zip(self._fields[:-2], self, strict=False))}
        if self.draw is not None:
            stored["sampler"] = {**self.draw.encoded(), "rank": self.drawn_by}
        return stored

    def draw_for(self, rank: int | None, is_function: bool) -> Draw | None:
        """The draw to go on with. Another rank's would give both the same rows."""
        if self.drawn_by in (None, rank):
            return self.draw
        if is_function:
            return None
        raise ValueError(
            f"the state holds the rows that the sampler of rank {self.drawn_by} drew, and this is not that rank: "
            'save and load a state on each rank, or let one sampler serve all with shard="auto"'
        )


def checked_state(
    stored: Mapping[str, Any], fingerprint: str, contents: Callable[[], dict[str, Any]]
) -> State:
    """`stored`, if it fits the loader that has these fingerprints."""
    if stored.get("version", VERSION) not in (1, VERSION):
        raise ValueError(f"the state has version {stored['version']!r}, which needs a newer Feedline")
    if missing := [
        key for key in ("version", "seed", "epoch", "delivered", "fingerprint") if key not in stored
    ]:
        raise ValueError(f"this is not a Loader's state_dict(): it lacks {missing}")
    # Columns may have come or gone, but those that stay must hold what they held.
    then = stored.get("contents", {})
    is_other_data = then and any(differ(then.get(name, now), now) for name, now in contents().items())
    if stored["fingerprint"] != fingerprint or is_other_data:
        raise ValueError(
            "the state's fingerprint does not match: it was saved with another data set, shuffle or sampler. "
            "To go on with these from the start of an epoch, use set_epoch() instead"
        )
    seed, epoch, delivered = (whole_number(key, stored[key]) for key in ("seed", "epoch", "delivered"))
    sampler = stored.get("sampler")
    draw, rank = (None, None) if sampler is None else (Draw.decoded(sampler), sampler["rank"])
    return State(seed, epoch, delivered, fingerprint, then, draw, rank)
