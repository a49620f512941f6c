"""Parse a slow format once, and keep the result in the cache folder as memory maps."""

import contextlib
import io
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.ragged import StringColumn
from feedline.io.cache import CannotWriteError, Draft, Entry, Stored, writing
from feedline.io.storage import file_identity


@dataclass(frozen=True)
class Parsed:
    """Read-only arrays by name, in the order first written, and what the parser noted as JSON."""

    arrays: dict[str, Array]
    facts: dict[str, Any]

    def ragged(self, name: str) -> tuple[Array, Array]:
        """The values and offsets that `Writer.append_ragged` wrote."""
        return self.arrays[name], self.arrays[f"{name}\0offsets"]

    def strings(self, name: str) -> StringColumn:
        return StringColumn(*self.ragged(name))


class Writer:
    """What a parser writes to. Arrays grow along their first axis, and go straight to disk."""

    def __init__(self, create: Callable[[int], IO[bytes]], folder: Path | None = None) -> None:
        self.facts: dict[str, Any] = {}
        self._create, self._folder = create, folder
        self._files: dict[str, IO[bytes]] = {}
        self._layouts: dict[str, tuple[str, list[int]]] = {}
        self._others: list[list[Any]] = []

    def depend_on(self, path: PathLike) -> None:
        """Name a source that came to light while parsing, before reading it."""
        self._others.append(list(file_identity(path)))

    def append(self, name: str, rows: Array) -> None:
        """Add rows, perhaps none, to an array. The first call fixes its dtype and the shape of a row."""
        dtype, shape = self._layouts.setdefault(name, (rows.dtype.str, [0, *rows.shape[1:]]))
        if rows.dtype.hasobject or (rows.dtype.str, [*rows.shape[1:]]) != (dtype, shape[1:]):
            raise TypeError(f"cannot add {rows.dtype} {rows.shape} to {name!r}, which is {dtype} {shape}")
        with writing():
            if name not in self._files:
                self._files[name] = self._create(len(self._files))
            self._files[name].write(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data)
        shape[0] += len(rows)

    def append_ragged(self, name: str, values: Array, lengths: Array | Sequence[int]) -> None:
        """Add rows of the given lengths, whose values lie end to end."""
        if name not in self._layouts:
            self.append(f"{name}\0offsets", np.zeros(1, np.int64))
        self.append(f"{name}\0offsets", self.length(name) + np.cumsum(lengths, dtype=np.int64))
        self.append(name, values)

    def append_strings(self, name: str, strings: Sequence[str]) -> None:
        column = StringColumn.of(strings)
        self.append_ragged(name, column.data, np.diff(column.offsets))

    def length(self, name: str) -> int:
        """How many rows the array has so far."""
        return self._layouts[name][1][0] if name in self._layouts else 0

    @contextlib.contextmanager
    def scratch_file(self, blocks: Iterable[bytes]) -> Iterator[Path]:
        """A temporary file of `blocks`, for a library that reads only by path."""
        with writing():
            scratch = tempfile.TemporaryDirectory(dir=self._folder)
        with scratch:
            path = Path(scratch.name, "scratch")
            for block in itertools.chain([b""], blocks):
                with writing(), path.open("ab") as file:
                    file.write(block)
            yield path

    def _run(self, parse: "Callable[[Writer], None]") -> None:
        parse(self)
        with writing():
            for file in self._files.values():
                file.flush()

    def _close(self) -> None:
        for file in self._files.values():
            with contextlib.suppress(OSError):
                file.close()


def parsed(
    kind: str, sources: Sequence[PathLike], parse: Callable[[Writer], None], *options: object
) -> Parsed:
    """What `parse` writes, from the cache if `sources` are unchanged and it is intact.

    `kind` begins the entry's name. `options` is whatever else the result depends on, with a stable `repr`; add
    a number to it when the parser's output changes. There need be no `sources`. Of several processes, one parses
    and the rest wait. Where the cache cannot be written, `parse` runs again into temporary files, and then into memory.
    """

    def fill(draft: Draft) -> None:
        writer = Writer(lambda number: (draft.folder / str(number)).open("xb"), draft.folder)
        try:
            writer._run(parse)
        finally:
            writer._close()
        draft.sources += writer._others
        draft.facts.update(layouts=writer._layouts, facts=writer.facts)

    with contextlib.suppress(CannotWriteError):
        if found := _opened(Entry(kind, sources, options).get(fill)):
            return found
    with contextlib.suppress(CannotWriteError):
        return _uncached(parse, lambda _: tempfile.TemporaryFile())
    try:
        return _uncached(parse, lambda _: io.BytesIO())
    except CannotWriteError as error:
        raise OSError(
            f"there is nowhere to unpack {sources[0] if sources else kind} ({error.__cause__}): "
            "set FEEDLINE_CACHE to a writable folder with room"
        ) from None


def already_parsed(kind: str, sources: Sequence[PathLike], *options: object) -> Parsed | None:
    """What `parsed` would return, if the cache has it."""
    stored = Entry(kind, sources, options).find()
    return _opened(stored) if stored else None


def _opened(stored: Stored) -> Parsed | None:
    arrays = {}
    try:
        for number, (name, layout) in enumerate(stored.facts["layouts"].items()):
            with stored.open(str(number)) as file:
                arrays[name] = _mapped(file, *layout)
            if isinstance(arrays[name], np.memmap):
                stored.keep_for(arrays[name].base)
    except OSError:
        return None
    return Parsed(arrays, stored.facts["facts"])


def _uncached(parse: Callable[[Writer], None], create: Callable[[int], IO[bytes]]) -> Parsed:
    writer = Writer(create)
    try:
        writer._run(parse)
        arrays = {name: _mapped(writer._files[name], *layout) for name, layout in writer._layouts.items()}
        return Parsed(arrays, json.loads(json.dumps(writer.facts)))
    finally:
        writer._close()


def _mapped(file: IO[bytes], dtype: str, shape: list[int]) -> Array:
    if 0 in shape:
        return np.empty(shape, dtype)
    if isinstance(file, io.BytesIO):
        return np.frombuffer(file.getvalue(), dtype).reshape(shape)
    return np.memmap(file, dtype, "r", shape=tuple(shape))  # type: ignore[call-overload]
