"""The methods that Loader and Rounds have in common."""

from typing import Self

from feedline.engine.engine import Engine, Skipped


class EngineFacade:
    _engine: Engine

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def errors(self) -> list[Skipped]:
        """The rows that `on_error="skip"` has left out so far, each once, with the cause."""
        return list(self._engine.skipped.values())

    def explain(self) -> str:
        """The passes that the chain was compiled into, for a typical image."""
        return self._engine.explain()

    def stats(self) -> dict[str, float]:
        """Counts so far, the seconds that the loop waited, and those that all threads spent in each phase."""
        return self._engine.stats()

    def close(self) -> None:
        """Stop prefetching, and give up threads and buffers. Batches stay valid; iterating starts anew."""
        self._engine.close()
