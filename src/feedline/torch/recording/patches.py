"""Functions of other libraries, replaced only while some thread needs it, and unchanged for all other threads."""

import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

_LIBRARIES = ("PIL.", "torch.", "torchvision.", __name__)
_INHERITED = object()


class Patch:
    """Puts `replacement` in front of a function: an attribute of a module or class, or an entry of a dict.

    It gives way to the function by returning NotImplemented, or by failing on arguments that it does not expect.
    """

    def __init__(
        self, owner: Any, name: Any, replacement: Callable[..., Any], passes_errors_on: bool = False
    ) -> None:
        """`passes_errors_on` is for a replacement that calls users' code, which must not run twice."""
        self._owner, self._name, self._replacement = owner, name, replacement
        self._declining = () if passes_errors_on else (AttributeError, LookupError, TypeError, ValueError)
        is_entry = isinstance(owner, dict)
        self._names = owner if is_entry else vars(owner)
        # Built-in calls, since some dozens of patches are applied and undone for every batch.
        self._get = (
            functools.partial(owner.get, name) if is_entry else functools.partial(getattr, owner, name, None)
        )
        self._set = functools.partial(operator.setitem if is_entry else setattr, owner, name)
        self._stock: Any = None
        self._diverted: Any = None
        self._own: Any = None

    def apply(self, is_wanted: Callable[[], bool]) -> None:
        found = self._get()
        if found is not self._stock:
            # What users have put there themselves may compute anything.
            if found is self._diverted or not is_stock(found, self._name):
                return
            self._stock, self._own = found, self._names.get(self._name, _INHERITED)
            self._diverted = _diverted(found, self._replacement, is_wanted, self._declining)
        self._set(self._diverted)

    def undo(self) -> None:
        if self._diverted is None or self._get() is not self._diverted:
            return
        if self._own is _INHERITED:
            delattr(self._owner, self._name)
        else:
            self._set(self._own)


class Patches:
    """Patches that stay in place from the first thread's `applied` block to the end of the last."""

    def __init__(self, listed: Callable[[], list[Patch]], is_wanted: Callable[[], bool]) -> None:
        """`listed` gives the patches for the libraries now imported. `is_wanted` answers for the calling thread."""
        self._listed, self._is_wanted = listed, is_wanted
        self._applied: list[Patch] = []
        self._users = 0
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                if self._users == 1:
                    self._applied = self._listed()
                    for patch in self._applied:
                        patch.apply(self._is_wanted)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for patch in self._applied:
                        patch.undo()

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()


def is_stock(function: Any, name: Any = None) -> bool:
    """Whether a function is its library's own, or one of these patches in front of that.

    `name` is what it goes by, since scripts also put one of a library's functions in the place of another.
    """
    if isinstance(name, str) and getattr(function, "__name__", None) != name:
        return False
    # Not `__module__`, which `functools.wraps` copies.
    if (names := getattr(function, "__globals__", None)) is not None:
        return str(names.get("__name__")).startswith(_LIBRARIES)
    return type(function).__name__ in ("builtin_function_or_method", "OpOverloadPacket")


def _diverted(
    stock: Any,
    replacement: Callable[..., Any],
    is_wanted: Callable[[], bool],
    declining: tuple[type[Exception], ...],
) -> Any:
    @functools.wraps(stock)
    def diverted(*arguments: Any, **named: Any) -> Any:
        if is_wanted():
            try:
                result = replacement(*arguments, **named)
            except declining:
                result = NotImplemented  # The library takes these arguments, or raises its own error.
            if result is not NotImplemented:
                return result
        return stock(*arguments, **named)

    return diverted
