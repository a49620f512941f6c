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
    lead: int = 0
    """The batch that comes first, so that repeated peeks each show another. The rest follow in order."""
    division: Division | None = None
    """None until an iterator begins."""
    draw: Draw | None = None
    steps: int = 0
    has_ended: bool = False

    @property
    def delivered(self) -> int:
        in_order = self.steps - (0 < self.steps <= self.lead)
        return self.start if self.division is None else self.division.reached(in_order)

    @property
    def is_peek(self) -> bool:
        """As after `next(iter(loader))`."""
        return self.steps <= 1 and not self.has_ended

    def after_peek(self, order_varies: bool) -> "Progress":
        """The same epoch once more, until peeks have shown all that it has to show."""
        assert self.division is not None
        lead = self.peeks if order_varies else 0
        has_more = self.peeks < len(self.division) if order_varies else self.start or not self.peeks
        if not has_more:
            return Progress(self.epoch + 1, peeks=1)
        return Progress(
            self.epoch, self.start, self.is_restored, peeks=self.peeks + 1, lead=lead, draw=self.draw
        )

    def stretches(self, steps: int) -> list[tuple[int, int]]:
        """The first batch of each run of this pass, and the one after its last."""
        lead = self.lead
        return [(lead, lead + 1), (0, lead), (lead + 1, steps)] if 0 < lead < steps else [(0, steps)]
