"""Seek records on disk: a folder of segments, which any process may add to and none edits.

A segment is its records, then (key, offset, size) for each, then their number: all little-endian int64.
Nothing here is trusted. Each record is checked against its own seal and its file's bytes when it is used.
"""

import contextlib
import os
import sys
import time
import uuid
import weakref
from pathlib import Path

import numpy as np

from feedline.aliases import Array
from feedline.io.packed import Packed
from feedline.io.reading import read_ranges
from feedline.io.storage import atomic_write, cache_path
from feedline.native.locking import lock

_VERSION = 1
_SEGMENT_BYTES = 16 << 20
_SEGMENT_SECONDS = 10
_LOOK_AGAIN_SECONDS = 2
_MOST_UNSAVED = 256 << 20
_FEWEST_APART = 1 << 16
_KEY, _OFFSET, _SIZE, _SEGMENT = range(4)

_open: "weakref.WeakValueDictionary[Path, SeekIndex]" = weakref.WeakValueDictionary()


def index_of(identity: object) -> "SeekIndex":
    """The index of the files that `identity` names. Columns over the same files share one."""
    folder = cache_path("seek", _VERSION, identity)
    with lock:
        index = _open.get(folder)
        if index is None:
            index = _open[folder] = SeekIndex(folder)
        return index


class SeekIndex:
    """Records by key, for any thread. New ones wait in memory until there are enough to write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The segments' paths, and tables whose columns are sorted by key, each newer and far smaller than the
        # one before. Paths and tables are replaced together.
        self._known: tuple[list[bytes], list[Array]] = ([], [])
        self._unsaved: dict[int, bytes] = {}
        self._unsaved_bytes = self._saved_bytes = self._due_bytes = 0
        self._asked = np.zeros(1 << 20, bool)
        self._looked = -float("inf")
        self._saved = time.monotonic()
        self._saving = 0  # The process that is at it, since a fork copies no threads.
        weakref.finalize(self, _write_segment, folder, self._unsaved)

    @property
    def has_room(self) -> bool:
        """False once records that cannot be written fill the memory allowed them."""
        return self._unsaved_bytes < _MOST_UNSAVED

    def fetch(self, keys: Array, sizes: Array) -> tuple[Packed, Array]:
        """A place of the given size for each key, with its record or zeros; and which have a record."""
        stops = sizes.cumsum()
        records = Packed(np.zeros(int(sizes.sum()), np.uint8), stops - sizes, stops)
        waiting = np.zeros(len(keys), bool)
        if self._unsaved:
            into = records.data.data
            for place, (key, start, stop) in enumerate(np.stack([keys, records.starts, stops], 1).tolist()):
                record = self._unsaved.get(key, b"")
                if len(record) == stop - start:
                    into[start:stop], waiting[place] = record, True
        known = self._known
        rows = _entries(known[1], keys)
        if not ((rows[_SIZE] == sizes) | waiting).all() and (latest := self._latest()) is not known:
            known, rows = latest, _entries(latest[1], keys)
        paths, saved = known[0], rows[_SIZE] == sizes
        places = np.flatnonzero(saved & ~waiting)
        if len(places):
            names = [paths[segment] for segment in rows[_SEGMENT, places].tolist()]
            read_ranges(names, rows[_OFFSET, places], records.data, records.starts[places], stops[places])
        if self._unsaved:
            self._save_if_due()
        return records, saved | waiting

    def has(self, keys: Array) -> Array:
        """Which keys have a saved record, right or wrong."""
        return _entries(self._latest()[1], keys)[_SIZE] > 0

    def asked_before(self, keys: Array) -> Array:
        """Which keys this has been called with before, and a few others."""
        slots = keys % len(self._asked)
        before = self._asked[slots]
        self._asked[slots] = True
        return before

    def add(self, records: dict[int, bytes]) -> None:
        with lock:
            self._unsaved.update(records)
            self._unsaved_bytes += sum(map(len, records.values()))
        self._save_if_due()

    def save(self) -> None:
        """Write what waits in memory. Raises OSError if the cache folder cannot take it."""
        with lock:
            if self._saving == os.getpid() or not self._unsaved:
                return
            self._saving, self._saved, records = os.getpid(), time.monotonic(), dict(self._unsaved)
        try:
            _write_segment(self.folder, records, quietly=False)
            self._look()
            with lock:
                self._due_bytes = min(self._saved_bytes // 4, _SEGMENT_BYTES)
                for key, record in records.items():
                    if self._unsaved.get(key) is record:
                        del self._unsaved[key]
                self._unsaved_bytes = sum(map(len, self._unsaved.values()))
        except OSError as error:
            advice = "set FEEDLINE_CACHE to a writable folder with room"
            raise OSError(f"the seek index cannot be written to {self.folder} ({error}): {advice}") from error
        finally:
            self._saving = 0

    def _save_if_due(self) -> None:
        """Segments grow with the index, so that there are few and most records are on disk at any time."""
        if self._unsaved_bytes >= self._due_bytes or time.monotonic() - self._saved > _SEGMENT_SECONDS:
            try:
                self.save()
            except OSError:  # A full or read-only disk is tried again only now and then.
                self._due_bytes = sys.maxsize

    def _latest(self) -> tuple[list[bytes], list[Array]]:
        # A thread that did not wait for another's look would scan files that have a record.
        with lock:
            if time.monotonic() - self._looked > _LOOK_AGAIN_SECONDS:
                self._look()
            return self._known

    def _look(self) -> None:
        """Take in the segments written since the last look. Of two records of one key, the later counts."""
        self._looked = time.monotonic()
        try:
            present = [
                item.path for item in os.scandir(os.fsencode(self.folder)) if item.name.endswith(b".segment")
            ]
        except OSError:
            return
        seen = set(self._known[0])
        tables = {path: _read_table(Path(os.fsdecode(path))) for path in present if path not in seen}
        with lock:
            paths, sorted_tables = self._known
            fresh = [path for path in tables.keys() - set(paths) if tables[path] is not None]
            if not fresh:
                return
            parts = [
                np.pad(tables.pop(path), ((0, 1), (0, 0)), constant_values=segment)  # type: ignore
                for segment, path in enumerate(sorted(fresh), len(paths))
            ]
            self._saved_bytes += sum(int(part[_SIZE].sum()) for part in parts)
            # Sorting everything again for each new segment would take quadratic time.
            older, count = list(sorted_tables), sum(part.shape[1] for part in parts)
            while older and older[-1].shape[1] <= max(4 * count, _FEWEST_APART):
                count += older[-1].shape[1]
                parts.insert(0, older.pop())
            table = _merged(parts)
            self._known = paths, _ = [*paths, *sorted(fresh)], [*older, table]
        if older:
            return
        # A segment whose every record has been superseded would otherwise stay for ever.
        used = np.bincount(table[_SEGMENT], minlength=len(paths)).tolist()
        for path in {path for path, count in zip(paths, used, strict=True) if not count} & set(present):
            _remove(Path(os.fsdecode(path)))


def _entries(tables: list[Array], keys: Array) -> Array:
    """(4, keys): the newest entry of each, or -1."""
    found = np.full((4, len(keys)), -1, np.int64)
    for table in tables:
        rows = table[:, np.minimum(table[_KEY].searchsorted(keys), table.shape[1] - 1)]
        np.copyto(found, rows, where=rows[_KEY] == keys)
    return found


def _merged(parts: list[Array]) -> Array:
    """The last entry of each key, sorted. It empties `parts`, and works a row at a time, to spare memory."""
    table = np.concatenate(parts, axis=1)
    parts.clear()
    order = table[_KEY].argsort(kind="stable")
    keys = table[_KEY, order]
    order = order[np.append(keys[1:] != keys[:-1], True)]
    for row in table:
        row[: len(order)] = row[order]
    return table[:, : len(order)]


def _write_segment(folder: Path, records: dict[int, bytes], quietly: bool = True) -> None:
    items = sorted(records.copy().items())
    if not items:
        return
    sizes = np.array([len(record) for _, record in items])
    table = np.stack([[key for key, _ in items], sizes.cumsum() - sizes, sizes], axis=1)
    name = f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.segment"
    with contextlib.suppress(*[OSError] * quietly), atomic_write(folder / name) as partial:
        ending = np.append(table, len(items)).astype("<i8").tobytes()
        partial.write_bytes(b"".join([*(record for _, record in items), ending]))


def _read_table(path: Path) -> Array | None:
    """(3, records), or None for a segment that cannot be used. A damaged one is removed."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 8, 0))
            count = int.from_bytes(file.read(8), "little")
            if 0 < 24 * count <= size - 8:
                end = file.seek(size - 8 - 24 * count)
                table = np.frombuffer(file.read(24 * count), "<i8").reshape(count, 3).T
                if np.array_equal(np.append(table[_OFFSET], end), np.append(0, table[_SIZE].cumsum())):
                    return table
    except (OSError, ValueError):
        return None
    _remove(path)
    return None


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
