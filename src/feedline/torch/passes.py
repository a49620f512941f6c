"""One pass over a DataLoader. It asks the sampler for rows at the moments at which PyTorch would."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from torch.utils.data._utils.pin_memory import pin_memory

from feedline.errors import DataError
from feedline.order import streams
from feedline.torch.collation import mixed
from feedline.torch.layout import Layout
from feedline.torch.runs import Run
from feedline.torch.sampling import Block, blocks_of, drawn_seed

# In a pass of more samples than this, loading the first batch on its own adds little.
_LONG = 2048


class Pass:
    def __init__(
        self,
        loader: Any,
        layout: Layout,
        mixer: Any,
        pin: bool,
        seeds: Callable[[], tuple[int, ...]],
        say: Callable[[str], None],
    ) -> None:
        """`seeds` makes the draw that PyTorch makes for its workers. `say` reports a batch left to PyTorch."""
        self._sampler, self._collate = loader.batch_sampler, loader.collate_fn
        self._layout, self._mixer, self._pin, self._say = layout, mixer, pin, say
        self._blocks = blocks_of(self._sampler)
        self._seeds = seeds()
        if loader.num_workers and not self._seeds[1]:
            self._blocks = blocks_of(self._sampler)  # PyTorch starts it a second time, too.
        # Without workers torchvision draws from the global generator, whatever `generator` shuffles with.
        self._draws_globally = (
            not loader.num_workers
            and loader.generator is not None
            and (mixer is not None or any(source.random for source in layout.sources))
        )
        self._key: Any = None
        self._lead = loader.num_workers and loader.num_workers * loader.prefetch_factor
        self._ahead: float = 0
        """Batches that the sampler has given, and that have not been asked for. Infinite once it has ended."""
        self._waiting: list[Block] = []
        self._position = self._num_yielded = 0
        self._run: Run | None = None
        self._next_run: Run | None = None
        self._batches: Iterator[Any] | None = None
        self._left = 0
        self._draw_ahead()

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._sampler)

    def __next__(self) -> Any:
        self._ahead -= 1
        if self._ahead < self._lead:
            self._draw_ahead()
        if not self._left:
            self._begin_run()
        self._left -= 1
        self._num_yielded += 1
        # If this batch fails, the next starts afresh: the loop may go on after an exception, as with PyTorch.
        batches, self._batches = self._batches, None
        try:
            # Workers would have their own copy of the data set.
            if not self._lead and not self._layout.is_current():
                raise DataError("an attribute of the data set was replaced during the pass")
            batches = batches or self._resumed()
            batch = next(batches)
            if self._mixer is not None:
                batch = mixed(self._mixer, batch, self._key, self._num_yielded)
            self._batches = batches
        except DataError as error:
            batch = self._by_pytorch(error)
        return pin_memory(batch) if self._pin else batch

    def _draw_ahead(self) -> None:
        while self._ahead < self._lead:
            block = next(self._blocks, None)
            if block is None:
                self._ahead = np.inf
            else:
                self._waiting.append(block)
                self._ahead += len(block.counts)

    def _begin_run(self) -> None:
        """Where blocks are single batches, half are loaded while the loop consumes the other half."""
        waiting, self._batches = self._waiting, None
        if not self._num_yielded and waiting and len(waiting[0].counts) > 1 and len(waiting[0].rows) > _LONG:
            # Scripts that take `next(iter(loader))` at every step would pay for a whole prefetch each time.
            waiting[:1] = waiting[0].split(1)
            self._run = self._take(1)
        else:
            self._run = self._next_run or self._take((len(waiting) + 1) // 2)
            self._next_run = self._take(len(waiting))
        if self._run is None:
            raise StopIteration
        if self._next_run is not None:
            self._run.precede(self._next_run)
        self._left = len(self._run)

    def _take(self, count: int) -> Run | None:
        if not count:
            return None
        if self._key is None:
            self._key = streams.stream("drop-in", *self._seeds, drawn_seed() if self._draws_globally else 0)
        block = Block.joined(self._waiting[:count])
        del self._waiting[:count]
        self._position += len(block.rows)
        return Run(self._layout, block, self._key, self._position - len(block.rows))

    def _resumed(self) -> Iterator[Any]:
        """The run's batches from the one now asked for."""
        assert self._run is not None
        if done := len(self._run) - self._left - 1:
            self._run = self._run.starting_at(done)
        return self._run.batches()

    def _by_pytorch(self, error: DataError) -> Any:
        """So that the batch, or else the exception, is the one that the script expects."""
        assert self._run is not None
        indices = self._run.indices(len(self._run) - self._left - 1)
        try:
            batch = self._collate([self._layout.dataset[index] for index in indices])
        except Exception as theirs:
            theirs.add_note(f"Feedline: {error}")
            raise theirs from None
        self._say(str(error))
        return batch
