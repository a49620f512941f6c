"""Parse a slow format once, and keep the result in the cache folder as memory maps."""

import contextlib
import io
import itertools
import json
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.ragged import StringColumn
from feedline.io.storage import atomic_write, cache_path, file_identity

_VERSION = 2
_MANIFEST = "manifest"
_SAMPLED_BYTES = 1 << 16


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
        self._others: list[tuple[str, int, int, int]] = []

    def depend_on(self, path: PathLike) -> None:
        """Name a source that came to light while parsing, before reading it."""
        self._others.append(file_identity(path))

    def append(self, name: str, rows: Array) -> None:
        """Add rows, perhaps none, to an array. The first call fixes its dtype and the shape of a row."""
        dtype, shape = self._layouts.setdefault(name, (rows.dtype.str, [0, *rows.shape[1:]]))
        if rows.dtype.hasobject or (rows.dtype.str, [*rows.shape[1:]]) != (dtype, shape[1:]):
            raise TypeError(f"cannot add {rows.dtype} {rows.shape} to {name!r}, which is {dtype} {shape}")
        with _writing():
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
        with _writing():
            scratch = tempfile.TemporaryDirectory(dir=self._folder)
        with scratch:
            path = Path(scratch.name, "scratch")
            for block in itertools.chain([b""], blocks):
                with _writing(), path.open("ab") as file:
                    file.write(block)
            yield path

    def _run(self, parse: "Callable[[Writer], None]", seal: "Callable[[Writer], None] | None") -> Parsed:
        try:
            parse(self)
            with _writing():
                for file in self._files.values():
                    file.flush()
                if seal is not None:
                    seal(self)
            arrays = {name: _mapped(self._files[name], *layout) for name, layout in self._layouts.items()}
            return Parsed(arrays, json.loads(json.dumps(self.facts)))
        finally:
            for file in self._files.values():
                with contextlib.suppress(OSError):
                    file.close()


def parsed(
    kind: str, sources: Sequence[PathLike], parse: Callable[[Writer], None], *options: object
) -> Parsed:
    """What `parse` writes, from the cache if `sources` are unchanged and it is intact.

    `kind` names the cache's subfolder. `options` is whatever else the result depends on, with a stable
    `repr`; add a number to it when the parser's output changes. Of several processes, one parses and the rest
    wait. Where the cache cannot be written, `parse` runs again into temporary files, and then into memory.
    """
    folder, key = _entry(kind, sources, options)
    if found := _load(folder, key):
        return found
    with contextlib.suppress(_CannotWriteError), _locked(folder):
        return _load(folder, key) or _store(folder, key, parse)
    with contextlib.suppress(_CannotWriteError):
        return Writer(lambda _: tempfile.TemporaryFile())._run(parse, None)
    try:
        return Writer(lambda _: io.BytesIO())._run(parse, None)
    except _CannotWriteError as error:
        raise OSError(
            f"there is nowhere to unpack {sources[0]} ({error.__cause__}): "
            "set FEEDLINE_CACHE to a writable folder with room"
        ) from None


def already_parsed(kind: str, sources: Sequence[PathLike], *options: object) -> Parsed | None:
    """What `parsed` would return, if the cache has it."""
    return _load(*_entry(kind, sources, options))


def _entry(kind: str, sources: Sequence[PathLike], options: object) -> tuple[Path, str]:
    identities = [file_identity(source) for source in sources]
    # Named by the paths alone, so that the entry of an edited file replaces the stale one.
    folder = cache_path(kind, _VERSION, [identity[0] for identity in identities], options)
    return folder, cache_path(kind, identities).name


class _CannotWriteError(Exception):
    """Not an OSError, so that a parser does not take it for a fault of its source."""


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _CannotWriteError from error


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    with _writing():
        folder.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder.with_suffix(".lock")).acquire()
    with held:
        yield


def _store(folder: Path, key: str, parse: Callable[[Writer], None]) -> Parsed:
    def seal(writer: Writer) -> None:
        # Dated in the past, a file shows even an edit made within the same tick of the clock.
        past = time.time_ns() - 2 * 10**9
        arrays = []
        for number, (name, file) in enumerate(writer._files.items()):
            os.utime(folder / str(number), ns=(past, past))
            arrays.append((name, writer._layouts[name], _stamp(file)))
        entry = {"key": key, "others": writer._others, "arrays": arrays, "facts": writer.facts}
        manifest = json.dumps(entry).encode()
        # The entry exists from the moment that its manifest does.
        with atomic_write(folder / _MANIFEST) as partial:
            partial.write_bytes(b"%08x" % zlib.crc32(manifest) + manifest)

    # Old files are unlinked, never overwritten: other processes may have them mapped.
    shutil.rmtree(folder, ignore_errors=True)
    with _writing():
        folder.mkdir()
    try:
        return Writer(lambda number: (folder / str(number)).open("x+b"), folder)._run(parse, seal)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _load(folder: Path, key: str) -> Parsed | None:
    try:
        text = (folder / _MANIFEST).read_bytes()
        if int(text[:8], 16) != zlib.crc32(text[8:]) or (manifest := json.loads(text[8:]))["key"] != key:
            return None
        if any(list(file_identity(other[0])) != other for other in manifest["others"]):
            return None
        arrays = {}
        for number, (name, layout, stamp) in enumerate(manifest["arrays"]):
            with (folder / str(number)).open("rb") as file:
                if _stamp(file) != stamp:
                    return None
                arrays[name] = _mapped(file, *layout)
    except (OSError, ValueError):
        return None
    return Parsed(arrays, manifest["facts"])


def _stamp(file: IO[bytes]) -> list[int]:
    """What changes when a file is cut, edited or left unwritten by a crash, without reading all of it."""
    status = os.fstat(file.fileno())
    stamp = [status.st_size, status.st_mtime_ns]
    for start in (0, max(status.st_size - _SAMPLED_BYTES, 0)):
        file.seek(start)
        stamp.append(zlib.crc32(file.read(_SAMPLED_BYTES)))
    return stamp


def _mapped(file: IO[bytes], dtype: str, shape: list[int]) -> Array:
    if 0 in shape:
        return np.empty(shape, dtype)
    if isinstance(file, io.BytesIO):
        return np.frombuffer(file.getvalue(), dtype).reshape(shape)
    return np.memmap(file, dtype, "r", shape=tuple(shape))  # type: ignore[call-overload]
