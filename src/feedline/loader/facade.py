"""The methods that Loader and Rounds have in common."""

from typing import Self

from feedline.engine.engine import Engine, Skipped


class EngineFacade:
    _engine: Engine

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: object) -> None:
        # `loader.transform = ...` would otherwise be accepted, and change nothing.
        if name in _OPTIONS:
            advice = "call set_transform()" if name == "transform" else f"make a new {type(self).__name__}"
            advice = "call set_epoch()" if name == "epoch" else advice
            raise AttributeError(f"{name} cannot be assigned: {advice}")
        super().__setattr__(name, value)

    @property
    def errors(self) -> list[Skipped]:
        """The `(row, error)` of each row that `on_error="skip"` has left out so far."""
        return list(self._engine.skipped.values())

    def explain(self) -> str:
        """Describe the passes that the chain was folded into, for a typical image.

        Returns
        -------
        str
            A few lines for each column, and where the batches are made.

        Examples
        --------
        >>> print(fl.Loader(fl.from_arrays(x=np.arange(9)), 3, threads=1).explain())
        x: gathered
        1 thread(s), into numpy
        """
        return self._engine.explain()

    def stats(self) -> dict[str, float]:
        """Count the work done so far.

        Returns
        -------
        dict
            `samples`, `batches`, `skipped` and `threads`; `waiting_seconds`, for which the loop had no batch;
            and the seconds that all threads spent in each phase, such as `decode_seconds`.

        Examples
        --------
        >>> loader = fl.Loader(fl.from_arrays(x=np.arange(9)), 3)
        >>> len(list(loader)), loader.stats()["samples"]
        (3, 9)
        """
        return self._engine.stats()

    def close(self) -> None:
        """Stop prefetching, and give up threads and buffers. Batches stay valid, and iterating starts anew.

        Examples
        --------
        >>> loader = fl.Loader(fl.from_arrays(x=np.arange(9)), 3)
        >>> batch = next(iter(loader))
        >>> loader.close()
        >>> batch.x.tolist()
        [0, 1, 2]
        """
        self._engine.close()


_OPTIONS = frozenset(
    """batch_sampler batch_size cache client_transform clients collate collate_fn columns dataset decode
    device drop_last dtype epoch framework last layout local_epochs local_steps masks num_workers on_error pad
    per_round pin_memory replacement sampler sampling seed shard shuffle threads transform transforms
    workers""".split()  # noqa: SIM905
)
