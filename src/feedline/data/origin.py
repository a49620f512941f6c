"""Pickling by reference: a reader's columns remember the call that made them."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

from feedline.data.column import Column
from feedline.data.dataset import Dataset
from feedline.errors import DataError

Arguments = ParamSpec("Arguments")


class Origin:
    """A reader's call. Once unpickled, it repeats the call and hands out the columns."""

    def __init__(self, reader: Callable[..., Dataset], arguments: dict[str, Any]) -> None:
        self.reader, self.arguments = reader, arguments

    def __reduce__(self) -> Any:
        return Origin, (self.reader, self.arguments)

    @functools.cached_property
    def _reopened(self) -> Dataset:
        return self.reader(**self.arguments)

    def column(self, name: str, length: int) -> Column:
        column = self._reopened.source(name).column
        if len(column) != length:
            raise DataError(
                f"{self.reader.__name__}({self.arguments}) has {len(column):,} rows, "
                f"but had {length:,} when the data set was pickled"
            )
        return column


def by_reference(*paths: str) -> Callable[[Callable[Arguments, Dataset]], Callable[Arguments, Dataset]]:
    """Make a module-level reader's result pickle as the call itself.

    `paths` names the arguments that are paths. They are made absolute, since the process that unpickles
    may work in another folder.
    """

    def decorate(reader: Callable[Arguments, Dataset]) -> Callable[Arguments, Dataset]:
        @functools.wraps(reader)
        def read(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Dataset:
            call = inspect.signature(reader).bind(*args, **kwargs)
            call.arguments.update(
                {name: _absolute(call.arguments[name]) for name in paths & call.arguments.keys()}
            )
            dataset = reader(*call.args, **call.kwargs)
            origin = Origin(read, call.arguments)
            for name in dataset.columns:
                dataset.source(name).column.origin = (origin, name)
            return dataset

        return read

    return decorate


def _absolute(path: Any) -> Any:
    if isinstance(path, list | tuple):
        return [_absolute(item) for item in path]
    is_local = isinstance(path, str | os.PathLike) and "://" not in str(path)
    return Path(path).expanduser().absolute() if is_local else path
