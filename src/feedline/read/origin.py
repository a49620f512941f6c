"""Pickling by reference: a reader's columns remember the call that made them."""

import contextlib
import functools
import inspect
import os
import weakref
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, ParamSpec

from feedline.columns.column import Column
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.copies import local_copy
from feedline.read.digests import rows_digest

Arguments = ParamSpec("Arguments")


class Origin:
    """A reader's call. Once unpickled, it repeats the call, and hands out the columns if they are the same."""

    def __init__(
        self, reader: Callable[..., Dataset], arguments: dict[str, Any], digests: dict[str, int] | None = None
    ) -> None:
        self.reader, self.arguments, self._digests = reader, arguments, digests
        # Weak, since each column refers to this: a circle would keep their memory until the next collection.
        self._columns: weakref.WeakValueDictionary[str, Column] = weakref.WeakValueDictionary()

    def adopt(self, dataset: Dataset) -> None:
        """Make the columns of the call's result pickle as the call."""
        for name in dataset.columns:
            self._columns[name] = column = dataset.source(name).column
            column.origin = (self, name)

    def __reduce__(self) -> Any:
        if self._digests is None:
            self._digests = {name: rows_digest(column) for name, column in self._columns.items()}
        return Origin, (self.reader, self.arguments, self._digests)

    @functools.cached_property
    def _reopened(self) -> Dataset:
        dataset = self.reader(**self.arguments)
        for name, digest in (self._digests or {}).items():
            if name not in dataset.columns or rows_digest(dataset.source(name).column) != digest:
                raise DataError(
                    f"{self._call} gives other rows in {name!r} than when the data set was pickled ({len(dataset):,} "
                    "rows now): its files have changed, so read it again"
                )
        return dataset

    @property
    def _call(self) -> str:
        places = [str(value) for value in self.arguments.values() if isinstance(value, Path | Address)]
        return f"{self.reader.__name__}({', '.join(places) or '...'})"

    def column(self, name: str, length: int) -> Column:
        column = self._reopened.source(name).column
        if len(column) != length:
            raise DataError(f"{self._call} has {len(column):,} rows, but had {length:,} when it was pickled")
        return column


def by_reference(
    *paths: str, in_place: Collection[str] = (), remote: bool = True
) -> Callable[[Callable[Arguments, Dataset]], Callable[Arguments, Dataset]]:
    """Make a module-level reader's result pickle as the call itself, and let it take fsspec addresses.

    `paths` names the arguments that are paths. They are made absolute, since the process that unpickles
    may work in another folder. For an address, the reader gets the path of a local copy; or, if the argument
    is among `in_place`, an Address. Every such reader takes `storage_options=`.
    """

    def decorate(reader: Callable[Arguments, Dataset]) -> Callable[Arguments, Dataset]:
        @functools.wraps(reader)
        def read(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Dataset:
            options: Any = kwargs.pop("storage_options", None)
            call = inspect.signature(reader).bind(*args, **kwargs)
            named = [name for name in paths if name in call.arguments]
            arguments = call.arguments | {name: absolute(call.arguments[name], options) for name in named}
            copies = {}
            for name in named:
                call.arguments[name] = path = absolute(arguments[name], options)
                if isinstance(path, Address) and not remote:
                    raise ValueError(
                        f"{name}={path} must be local: the readers in feedline.read take addresses"
                    )
                if isinstance(path, Address) and name not in in_place:
                    call.arguments[name] = local_copy(path)
                    copies[str(call.arguments[name])] = str(path)
            with _naming(copies):
                dataset = reader(*call.args, **call.kwargs)
            Origin(read, arguments).adopt(dataset)
            return dataset

        return read

    return decorate


def absolute(path: Any, options: Any) -> Any:
    """A path, or each of a list, as an absolute Path or as an Address with those storage options."""
    if isinstance(path, list | tuple):
        return [absolute(item, options) for item in path]
    if isinstance(path, Address):
        return path.sibling(path.url)  # The origin's own must not keep a reader's listing alive.
    if not isinstance(path, str | os.PathLike):
        return path
    return Address(str(path), options) if "://" in str(path) else Path(path).expanduser().absolute()


@contextlib.contextmanager
def _naming(copies: dict[str, str]) -> Iterator[None]:
    """Errors name the address, and not its copy."""
    try:
        yield
    except DataError as error:
        for copy, address in copies.items():
            error.args = (str(error).replace(copy, address),)
        raise
