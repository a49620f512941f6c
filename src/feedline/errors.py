"""The error for bad data, and the argument checks that many modules share."""

import difflib
import numbers
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from feedline.printing import safe_message

Choice = TypeVar("Choice")


class DataError(ValueError):
    """A file or row cannot be read. The message names it and the cause.

    Parameters
    ----------
    message : str
        It may quote anything: passwords in addresses are left out, and control characters are spelt out.

    Examples
    --------
    >>> print(fl.DataError("https://me:secret@example.org/a.tar is damaged"))
    https://example.org/a.tar is damaged
    """

    def __init__(self, message: object = "") -> None:
        super().__init__(safe_message(str(message)))


class RowErrors(Exception):
    """Some of the rows that were asked for together have failed. The others can be asked for again."""

    def __init__(self, errors: Mapping[int, Exception]) -> None:
        """`errors` are by place among those rows."""
        super().__init__(errors)
        self.errors = errors


def whole_number(name: str, value: Any, minimum: int = 0) -> int:
    """`value` as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def one_of(name: str, value: Choice, choices: Collection[Any]) -> Choice:
    """`value`, or an error that lists the choices."""
    if value not in list(choices):
        raise ValueError(f"{name}={value!r} is not one of {list(choices)}.{suggestion(value, choices)}")
    return value


def suggestion(mistyped: Any, names: Collection[Any]) -> str:
    """A sentence to append to an error when one of `names` is close; otherwise empty."""
    close = difflib.get_close_matches(str(mistyped).lower(), [str(name) for name in names], n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
