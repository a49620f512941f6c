"""Tokenising a data set into the cache, shard by shard.

A shard's entry is named by its content. So a killed run goes on where it stopped, processes share what any
of them has done, and edited text is never served stale.
"""

import contextlib
import functools
import hashlib
import mmap
import pickle
import random
import sys
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.joined import JoinedColumn
from feedline.columns.parsed import Writer, parsed
from feedline.columns.ragged import StringColumn
from feedline.errors import DataError
from feedline.io.cache import Entry, cached_files
from feedline.io.parallel import in_order
from feedline.native.machine import usable_cpus
from feedline.text.arrays import MappedFile, TokenArrays
from feedline.text.samples import Encoded, Failed, SampleEncoder, Samples

SMALLEST_SHARD = 1 << 20
"""In characters, as the other sizes here are."""
_LARGEST_SHARD = 1 << 28
_SHARDS_WANTED = 256
# The tokenizer takes about a hundred bytes for each character that it is given at once.
_ENCODED_BY_ALL_THREADS = 1 << 22
_ENCODED_BY_A_WORKER = 1 << 20
_MOST_THREADS = 64
_ROWS_SAMPLED = 256
_VERSION = 1


class Tokenising:
    """One run over a data set. Threads read and write the shards; `executor`, if any, does the encoding."""

    def __init__(self, samples: Samples, encoder: SampleEncoder, executor: Executor | None) -> None:
        self._samples, self._encoder, self._executor = samples, encoder, executor
        self._threads = _MOST_THREADS if executor else min(usable_cpus(), _MOST_THREADS)
        self._batch_size = min(
            _ENCODED_BY_A_WORKER, _ENCODED_BY_ALL_THREADS // (1 if executor else self._threads)
        )
        self._identity = encoder.identity() or uuid.uuid4().hex
        self._portable, self._stopped = _Portable(encoder), threading.Event()
        self._row_size = self._typical_size()

    def run(self) -> tuple[TokenArrays, TokenArrays | None, Array]:
        """The ids, the labels, and the offsets at which each row starts in both."""
        count = len(self._samples.dataset)
        size = min(max(count * self._row_size // _SHARDS_WANTED, SMALLEST_SHARD), _LARGEST_SHARD)
        # With a power of two, rows that are added at the end seldom move the earlier shards.
        rows = 1 << (size // self._row_size // 2).bit_length()
        shards = [range(start, min(start + rows, count)) for start in range(0, count, rows)]
        # Each process has an order of its own, so that ranks which start together seldom wait for each other.
        order = random.SystemRandom().sample(shards, len(shards))
        if self._encoder.pretrained is None and len(shards) > 1:
            # A function may set itself up on its first call, as one over a Hugging Face tokenizer does.
            self._encode(0, self._samples.at(np.array([0])))
        try:
            done = dict(zip(order, in_order(self._folder_of, order, self._threads), strict=True))
        finally:
            self._stopped.set()
        folders = [done[shard] for shard in shards]

        def join(writer: Writer) -> None:
            writer.append("offsets", np.zeros(1, np.int64))
            total = 0
            for folder in folders:
                ends = total + np.fromfile(folder / "lengths", np.int64).cumsum()
                writer.append("offsets", ends)
                total = ends[-1]

        offsets = parsed("token-offsets", [], join, [folder.parent.name + folder.name for folder in folders])
        labels = _mapped(folders, "labels", np.dtype(np.int32)) if self._samples.has_labels else None
        return _mapped(folders, "ids", self._encoder.dtype), labels, np.asarray(offsets.arrays["offsets"])

    def _typical_size(self) -> int:
        count, sizes = len(self._samples.dataset), []
        sampled = np.unique(np.linspace(0, count - 1, min(count, _ROWS_SAMPLED), dtype=np.int64))
        # A few at a time, since the system may map megabytes around each.
        for start in range(0, len(sampled), 16):
            sizes += [len(_spelt(sample)) for sample in self._samples.at(sampled[start : start + 16])]
            self._let_go()
        return 1 + sum(sizes) // max(len(sizes), 1)

    def _let_go(self) -> None:
        for name in self._samples.dataset.columns:
            _unmap_pages(self._samples.dataset.source(name).column)

    def _folder_of(self, shard: range) -> Path:
        digest = hashlib.sha256()
        for _, samples in self._batches(shard):
            spelt = [_spelt(sample).encode("utf-8", "surrogatepass") for sample in samples]
            digest.update(b"\xff".join([*spelt, b""]))  # No UTF-8 text has this byte.
        if self._encoder.pretrained is None:
            # A function may depend on more than its code shows, such as a file that it reads.
            digest.update(self._encode(shard.start, self._samples.at(np.array([shard.start]))).ids.tobytes())
        entry = Entry("tokens", [], _VERSION, self._identity, self._samples.has_labels, digest.hexdigest())
        return cached_files(entry, functools.partial(self._write, shard))

    def _write(self, shard: range, folder: Path) -> None:
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context((folder / name).open("wb")) for name in Encoded._fields]
            for first, samples in self._batches(shard):
                for file, values in zip(files, self._encode(first, samples), strict=True):
                    file.write(b"" if values is None else values.data)

    def _batches(self, shard: range) -> Iterator[tuple[int, list[Any]]]:
        """Each batch's first row, and its samples."""
        step = max(self._batch_size // self._row_size, 1)
        for start in range(shard.start, shard.stop, step):
            samples = self._samples.at(np.arange(start, min(start + step, shard.stop)))
            # These rows may be far longer than the sampled ones.
            parts = 1 + sum(len(_spelt(sample)) for sample in samples) // (2 * self._batch_size)
            size = -(-len(samples) // parts)
            for place in range(0, len(samples), size):
                if self._stopped.is_set():
                    raise CancelledError
                yield start + place, samples[place : place + size]
        self._let_go()

    def _encode(self, first: int, samples: list[Any]) -> Encoded:
        if self._executor is None:
            result = self._encoder(samples)
        else:
            result = self._executor.submit(_encode, self._portable, samples).result()
        if isinstance(result, Encoded):
            return result
        place, error = result
        where = self._samples.describe(first + place)
        if isinstance(error, DataError):
            raise DataError(f"{where}: {error}") from error.__cause__
        error.add_note(f"The tokenizer raised this on {where}.")
        raise error


class _Portable:
    """An encoder that is pickled once, and unpickled once in each process, however many tasks it goes with."""

    def __init__(self, encoder: SampleEncoder) -> None:
        self.encoder = encoder

    @functools.cached_property
    def _pickled(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps(self.encoder)

    def __reduce__(self) -> Any:
        return _unpickled, (self._pickled,)


@functools.lru_cache(1)
def _unpickled(pickled: bytes) -> _Portable:
    return _Portable(pickle.loads(pickled))


def _encode(portable: _Portable, samples: list[Any]) -> Encoded | Failed:
    return portable.encoder(samples)


def _spelt(sample: Any) -> str:
    return sample if isinstance(sample, str) else repr(sample)


def _unmap_pages(column: Column) -> None:
    """Pages of mapped text count as the process's memory once they are read, and schedulers kill for that."""
    if isinstance(column, JoinedColumn):
        for part in column.parts:
            _unmap_pages(part.column)
    elif isinstance(column, StringColumn) and isinstance(column.data, np.memmap):
        mapping = column.data.base
        if sys.platform != "win32" and column.data.mode == "r" and isinstance(mapping, mmap.mmap):
            mapping.madvise(mmap.MADV_DONTNEED)


def _mapped(folders: list[Path], name: str, dtype: np.dtype[Any]) -> TokenArrays:
    sizes = [(folder / name, (folder / name).stat().st_size // dtype.itemsize) for folder in folders]
    return TokenArrays([MappedFile(path, dtype, 0, size) for path, size in sizes if size])
