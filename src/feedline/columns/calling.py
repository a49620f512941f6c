"""One call of a user's function: the row that it is given, and what is made of its result.

Worker processes run this, so it imports little.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline.columns.results import MisfitError, ResultType
from feedline.order.generators import generator_for


class _Unread(NamedTuple):
    read: Callable[[], Any]


class LazyRow(dict[str, Any]):
    """A dict whose pictures are decoded only if the function looks at them."""

    def __getitem__(self, name: str) -> Any:
        if isinstance(value := super().__getitem__(name), _Unread):
            value = self[name] = value.read()
        return value

    def __iter__(self) -> Iterator[str]:
        # Without this, `{**row}` and `dict(row)` would copy the values behind `__getitem__`'s back.
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def pop(self, name: str, *default: Any) -> Any:  # type: ignore[override]
        self.get(name)
        return super().pop(name, *default)

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def copy(self) -> "LazyRow":
        return LazyRow(super().items())

    def __or__(self, other: Any) -> Any:
        merged = self.copy()
        merged.update(other)
        return merged

    def without_unread(self) -> dict[str, Any]:
        return {name: value for name, value in super().items() if not isinstance(value, _Unread)}


@dataclass
class Caller:
    """All that the calls of one function share, which is sent to each worker once."""

    function: Callable[..., Any]
    takes_rng: bool
    batched: bool
    pictures: Mapping[str, Callable[[int], Any]]
    """What reads a row's picture, for each column of files."""
    types: Mapping[str, ResultType]
    """Of the results. It is empty until some rows have been tried."""

    def results(self, rows: list[int], seeds: list[int], given: dict[str, Any]) -> list[dict[str, Any]]:
        """What the function returns for each row. Unless it is batched, `given` is the one row's values."""
        if self.pictures:
            unread = {name: _Unread(functools.partial(self._read, name, rows)) for name in self.pictures}
            given = LazyRow(given | unread)
        rngs = [generator_for(seed) for seed in seeds] if self.takes_rng else []
        result = self.function(given, rngs if self.batched else rngs[0]) if rngs else self.function(given)
        if type(result) is not dict:
            if not isinstance(result, Mapping):
                raise MisfitError(f"the function must return a dict of columns, not {result!r:.60}")
            result = result.without_unread() if isinstance(result, LazyRow) else dict(result)
        if not self.batched:
            return [result]
        for name, values in result.items():
            if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != len(rows):
                raise MisfitError(
                    f"{name!r} must have a value for each of {len(rows)} rows, but is {values!r:.60}"
                )
        return [{name: values[place] for name, values in result.items()} for place in range(len(rows))]

    def _read(self, name: str, rows: list[int]) -> Any:
        read = self.pictures[name]
        return list(map(read, rows)) if self.batched else read(rows[0])


def call(caller: Caller, rows: list[int], seeds: list[int], given: dict[str, Any]) -> list[dict[str, Any]]:
    """`caller.results`, each fitted to the types that the first rows had."""
    fitted, types = [], caller.types
    for result in caller.results(rows, seeds, given):
        if result.keys() != types.keys():
            raise MisfitError(
                f"the result has {list(result)}, but had {list(types)} in the row that was tried first"
            )
        fitted.append({name: types[name].fitted(value) for name, value in result.items()})
    return fitted
