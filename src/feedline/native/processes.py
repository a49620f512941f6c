"""Users' Python in other processes, from one loky pool for each number of workers.

Loky starts fresh interpreters, which is safe beside our threads, and needs no `__main__` guard. What the calls
share is pickled into a file once a pass, and each worker maps that file, so large arrays exist only once.
"""

import collections
import concurrent.futures
import contextlib
import functools
import hashlib
import mmap
import multiprocessing
import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

IDLE_SECONDS = 15
"""A pool ends when it has had no work for once or twice this long. The next task starts another."""
_ORPHAN_SECONDS = 120  # For Windows, where a worker cannot tell that its parent was killed.
_MOST_PARCELS = 16
_ALIGNMENT = 64
_SECONDS_BETWEEN_CHECKS = 0.1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class WorkerError(RuntimeError):
    """A worker process died, or could not be given its work. No row is to blame, so none is skipped."""


@dataclass
class Failure:
    """In the place of a result: what the call raised."""

    error: Exception


def call_each(
    call: Callable[..., Any],
    shared: object,
    items: Sequence[tuple[Any, ...]],
    workers: int = 0,
    check: Callable[[], None] = lambda: None,
    version: object = None,
) -> list[Any]:
    """`call(shared, *item)` for each item, or its Failure; on this thread if there are no `workers`.

    `call` is a module's function. `shared` may hold closures and data, and is sent once for each `version`, an
    object that stands for a pass over the data. `check` raises once the results are no longer wanted.
    """
    if runs_here(workers) or not items:
        return _called(call, shared, items, check)
    state = _state(os.getpid())
    try:
        parcel = state.parcel(shared, version)
    except WorkerError as error:
        return [Failure(error)] * len(items)
    count = min(workers, len(items))
    shares = [items[part * len(items) // count : (part + 1) * len(items) // count] for part in range(count)]
    tasks = [state.submit(workers, call, parcel.path, parcel.bounds, share) for share in shares]
    try:
        while concurrent.futures.wait(tasks, _SECONDS_BETWEEN_CHECKS).not_done:
            check()
    finally:
        for task in tasks:
            task.cancel()
    return [
        result for task, share in zip(tasks, shares, strict=True) for result in _results(task, len(share))
    ]


def runs_here(workers: int) -> bool:
    """Whether calls stay on the calling thread. A daemon, such as PyTorch's worker, may have no children."""
    return not workers or multiprocessing.current_process().daemon


def end_idle_pools() -> None:
    """End the workers now if they have no work, and forget what they were sent."""
    _state(os.getpid()).end_if_idle()


def _called(
    call: Callable[..., Any], shared: object, items: Sequence[tuple[Any, ...]], check: Callable[[], None]
) -> list[Any]:
    results = []
    for item in items:
        check()
        try:
            results.append(call(shared, *item))
        except MemoryError:
            raise
        except Exception as error:
            results.append(Failure(error))
    return results


def _results(task: "concurrent.futures.Future[list[Any]]", count: int) -> list[Any]:
    if (cause := task.exception()) is None:
        return task.result()
    if isinstance(cause, concurrent.futures.BrokenExecutor):
        error = WorkerError(
            "a worker process died: it crashed, exited, or was killed for lack of memory. With workers=0 the "
            "function runs in this process, where the cause is easier to see"
        )
    else:
        error = WorkerError(f"a worker process could not take its work or return the results: {cause!r}")
    error.__cause__ = cause
    return [Failure(error)] * count


class _Folder:
    """A private folder for parcels. Workers end when it goes, and delete it if their parent is killed."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="feedline-")
        self.remove = weakref.finalize(self, _remove, shutil.rmtree, self.path, os.getpid())


class _Parcel:
    """A pickle in a file, followed by the memory of its arrays. The file lasts as long as this does."""

    def __init__(self, pieces: list[memoryview], digest: bytes, folder: _Folder) -> None:
        descriptor, self.path = tempfile.mkstemp(dir=folder.path)
        weakref.finalize(self, _remove, os.unlink, self.path, os.getpid())
        self.digest, self._folder, bounds = digest, folder, []
        with os.fdopen(descriptor, "wb") as file:
            for piece in pieces:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                bounds.append((file.tell(), file.tell() + file.write(piece)))
        self.bounds = tuple(bounds)


class _State:
    """This process's pools and parcels."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._was_used = False
        self._folder: _Folder | None = None
        self._pools: dict[int, Any] = {}
        self._tasks: weakref.WeakSet[concurrent.futures.Future[list[Any]]] = weakref.WeakSet()
        self._sent: collections.deque[tuple[object, object, _Parcel]] = collections.deque(
            maxlen=_MOST_PARCELS
        )

    def parcel(self, shared: object, version: object) -> _Parcel:
        with self._lock:
            earlier = [sent for sent in self._sent if sent[0] is shared]
            for _, sent_version, parcel in earlier:
                if sent_version is version:
                    return parcel
            pieces, digest = _pickled(shared), hashlib.sha256()
            for piece in pieces:
                digest.update(piece)
            same = [parcel for _, _, parcel in earlier if parcel.digest == digest.digest()]
            try:
                parcel = same[0] if same else _Parcel(pieces, digest.digest(), self._current_folder())
            except OSError as error:
                raise WorkerError(
                    f"workers= sends your function or data set through a temporary file, which cannot be written "
                    f"({error}): set TMPDIR to a folder with {sum(map(len, pieces)):,} bytes free"
                ) from error
            kept = [sent for sent in self._sent if sent[0] is not shared or sent[2] is parcel]
            self._sent = collections.deque([*kept, (shared, version, parcel)], _MOST_PARCELS)
            return parcel

    def submit(self, workers: int, *work: Any) -> "concurrent.futures.Future[list[Any]]":
        from loky import ProcessPoolExecutor

        with self._lock:
            while True:
                if workers not in self._pools:
                    self._pools[workers] = ProcessPoolExecutor(
                        workers,
                        timeout=_ORPHAN_SECONDS,
                        initializer=_begin_working,
                        initargs=(os.getpid(), self._current_folder().path),
                        env=_ONE_THREAD,
                    )
                try:
                    task: concurrent.futures.Future[list[Any]] = self._pools[workers].submit(_work, *work)
                except concurrent.futures.BrokenExecutor:
                    del self._pools[workers]
                else:
                    self._tasks.add(task)
                    self._was_used = True
                    if self._timer is None:
                        self._start_timer()
                    _abandon_at_exit()
                    return task

    def end_if_idle(self) -> None:
        with self._lock:
            if all(task.done() for task in self._tasks):
                self._sent.clear()
                if self._timer is not None:
                    self._timer.cancel()
                    self._timer = None
                while self._pools:
                    self._pools.popitem()[1].shutdown()
                self._folder = None

    def abandon(self) -> None:
        """Have the workers end without finishing their tasks."""
        if self._folder is not None and not all(task.done() for task in list(self._tasks)):
            self._folder.remove()

    def _current_folder(self) -> _Folder:
        if self._folder is None or not Path(self._folder.path).exists():
            self._folder = _Folder()
        return self._folder

    def _start_timer(self) -> None:
        self._timer = threading.Timer(IDLE_SECONDS, self._on_timer)
        self._timer.name, self._timer.daemon = "feedline-idle-workers", True
        self._timer.start()

    def _on_timer(self) -> None:
        if not self._was_used:
            self.end_if_idle()
        with self._lock:
            self._was_used = False
            if self._timer is threading.current_thread():
                self._start_timer()


@functools.cache
def _state(process: int) -> _State:
    """A forked child has no use of its parent's pools."""
    return _State()


@functools.cache
def _abandon_at_exit() -> None:
    """Loky's hook waits for every task, and runs before those of `atexit`. One added after it runs before it."""
    with contextlib.suppress(RuntimeError):  # The interpreter is exiting already.
        threading._register_atexit(lambda: _state(os.getpid()).abandon())  # type: ignore[attr-defined]


def _pickled(shared: object) -> list[memoryview]:
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    try:
        stream = cloudpickle.dumps(shared, 5, buffers.append)
    except Exception as error:
        raise WorkerError(
            f"workers= must send your function or data set to other processes, but it cannot be pickled: {error}. "
            "Open files and connections on first use rather than beforehand, or use workers=0"
        ) from error
    return [memoryview(stream), *(buffer.raw() for buffer in buffers)]


def _remove(remove: Callable[[str], None], path: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            remove(path)


def _begin_working(parent: int, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    threading.Thread(target=_end_when_abandoned, args=(parent, folder), daemon=True).start()


def _end_when_abandoned(parent: int, folder: str) -> None:
    while Path(folder).exists() and (os.name == "nt" or os.getppid() == parent):
        time.sleep(_SECONDS_BETWEEN_CHECKS)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


@functools.lru_cache(_MOST_PARCELS)
def _unpickled(path: str, bounds: tuple[tuple[int, int], ...]) -> object:
    with Path(path).open("rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    stream, *buffers = (memory[start:stop] for start, stop in bounds)
    return pickle.loads(stream, buffers=buffers)


def _work(
    call: Callable[..., Any], path: str, bounds: tuple[tuple[int, int], ...], items: Sequence[tuple[Any, ...]]
) -> list[Any]:
    results = _called(call, _unpickled(path, bounds), items, lambda: None)
    return [Failure(_portable(each.error)) if isinstance(each, Failure) else each for each in results]


def _portable(error: Exception) -> Exception:
    """With its traceback as a note, since a pickle has none; as a plain error if it cannot be rebuilt."""
    import cloudpickle

    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process:\n{trace}")
    return error
