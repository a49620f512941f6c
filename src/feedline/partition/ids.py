"""Client ids: a list that cannot be edited, and finds its members at once."""

import functools
import operator
import re
from collections.abc import Iterable
from typing import Any, NoReturn, TypeAlias

import numpy as np

Id: TypeAlias = int | str

_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


class Ids(list[Id]):
    """Compares and serialises as a list. Shuffling it in place would give clients each other's rows."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("client ids cannot be edited: take a copy, with list(clients.ids)")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse  # type: ignore[assignment]
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse  # type: ignore[assignment]

    @classmethod
    def up_to(cls, count: int) -> "Ids":
        ids = cls(range(count))
        ids.counted = True
        return ids

    def __reduce__(self) -> Any:
        return (Ids.up_to, (len(self),)) if self.counted else (Ids, (list(self),))

    @functools.cached_property
    def counted(self) -> bool:
        """Whether they are 0..n-1."""
        return self == list(range(len(self)))

    def position(self, client: Any) -> int:
        position = self.find(client)
        if position < 0:
            raise KeyError(f"no client {client!r}: the ids are {listed(self, len(self))}")
        return position

    def find(self, client: Any) -> int:
        """The position of the id that is spelt as `client` is, or is the same whole number; else -1."""
        try:
            client = client if isinstance(client, bool) else _as_id(client)
        except TypeError:
            return -1
        if type(client) is int and self.counted:
            return client if 0 <= client < len(self) else -1
        position = self._positions.get(str(client))
        return self._plain_positions.get(plain_spelling(str(client)), -1) if position is None else position

    @functools.cached_property
    def _plain_positions(self) -> dict[str, int]:
        return {plain_spelling(spelt): position for spelt, position in self._positions.items()}

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {str(client): position for position, client in enumerate(self)}


def plain_spelling(text: str) -> str:
    """Spells "7.0" as "7", and leaves anything else."""
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(text)) else text


def _as_id(value: Any) -> Id:
    if isinstance(value, str):
        return str(value)
    return (
        int(value)
        if isinstance(value, float | np.floating) and float(value).is_integer()
        else operator.index(value)
    )


def listed(values: Iterable[Any], count: int) -> str:
    """The first few of `count` values, for a message."""
    shown = [repr(value) for value, _ in zip(values, range(5), strict=False)]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def checked_ids(values: Iterable[Any]) -> Ids:
    """Python strings and ints, no two spelt alike."""
    try:
        ids = Ids(map(_as_id, values))
    except TypeError as error:
        raise TypeError(f"client ids must be strings or whole numbers: {error}") from None
    if not ids:
        raise ValueError("there must be at least one client")
    if len(ids._positions) < len(ids):
        twice = next(client for position, client in enumerate(ids) if ids.find(client) != position)
        raise ValueError(f"client {twice!r} is given twice")
    return ids
