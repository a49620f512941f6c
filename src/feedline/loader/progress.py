"""How far a Loader has come, and what its next pass is."""

from dataclasses import dataclass

from feedline.loader.users_sampler import Draw
from feedline.order.steps import Division


@dataclass
class Progress:
    """Of one pass over an epoch. Each iterator has its own, and the loader shows the latest."""

    epoch: int
    start: int = 0
    is_restored: bool = False
    is_chosen: bool = True
    """Whether the user asked for this very epoch, rather than restored a state."""
    peeks: int = 0
    """How many passes before this one took only a single batch of the same epoch."""
    division: Division | None = None
    """None until an iterator begins."""
    draw: Draw | None = None
    steps: int = 0
    has_ended: bool = False

    @property
    def delivered(self) -> int:
        return self.start if self.division is None else self.division.reached(self.steps)

    @property
    def is_peek(self) -> bool:
        """As after `next(iter(loader))`."""
        return self.steps <= 1 and not self.has_ended

    def again(self, order_varies: bool) -> "Progress":
        """The pass after a peek, which must not cost the epoch. Once peeks have shown all of it, the next."""
        assert self.division is not None
        shown_all = self.peeks >= len(self.division) if order_varies else self.peeks and not self.start
        if shown_all:
            return Progress(self.epoch + 1, peeks=1)
        return Progress(self.epoch, self.start, self.is_restored, peeks=self.peeks + 1, draw=self.draw)

    def stretches(self, steps: int, order_varies: bool) -> list[tuple[int, int]]:
        """The batches of this pass, in turn. Repeated peeks each begin with another, and the rest follow."""
        lead = self.peeks - 1 if order_varies else 0
        return [(lead, lead + 1), (0, lead), (lead + 1, steps)] if 0 < lead < steps else [(0, steps)]
