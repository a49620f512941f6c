"""The one way that Feedline compiles a function: serial, GIL-free and cached on disk."""

import contextlib
import functools
import gc
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.errors import TypingError
from numba.core.runtime import rtsys

from feedline.native.internal import InternalCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from feedline([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile `function` on first call. It checks no bounds: validate its inputs in Python."""
    return _cached(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """A `kernel` that keeps the GIL, as its work takes less time than getting the GIL back from a busy thread."""
    return _cached(function, nogil=False)


def _cached(function: Function, nogil: bool) -> Function:
    dispatcher: Any = numba.njit(nogil=nogil, error_model="numpy", no_cfunc_wrapper=True)(function)
    # Numba raises when it finds no writable folder. Such an install compiles in every process.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _KernelCache(function)
    compile_anew, is_kept = dispatcher._compiler.compile, isinstance(dispatcher._cache, _KernelCache)

    def announced(*signature: Any) -> Any:
        _say_compiling(is_kept)
        # Numba makes millions of objects, and searching them for garbage is a tenth of its time.
        collects = gc.isenabled()
        gc.disable()
        try:
            return compile_anew(*signature)
        finally:
            if collects:
                gc.enable()

    dispatcher._compiler.compile = announced
    return cast(Function, dispatcher)


@functools.cache
def _say_compiling(is_kept: bool) -> None:
    after = "Later runs reuse them." if is_kept else "Set NUMBA_CACHE_DIR to a writable folder to keep them."
    with contextlib.suppress(OSError, ValueError):  # A closed stream.
        print(
            f"Feedline is compiling its kernels, which takes some seconds. {after}",
            file=sys.stderr,
            flush=True,
        )


def helper(function: Function) -> Function:
    """A small function that only kernels call, and that LLVM always inlines into them."""
    return _internal(function, forceinline=True)


def routine(function: Function) -> Function:
    """A larger function that only kernels call."""
    return _internal(function, forceinline=False)


def _internal(function: Function, forceinline: bool) -> Function:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": forceinline}
    dispatcher: Any = numba.njit(error_model="numpy", pipeline_class=InternalCompiler, **options)(function)
    resolve = dispatcher.get_call_template

    def resolve_plainly(given: Any, named: Any) -> Any:
        # Each literal argument would compile a copy. Only a helper that hands one to an intrinsic needs that.
        try:
            return resolve(tuple(map(numba.types.unliteral, given)), named)
        except TypingError:
            return resolve(given, named)

    dispatcher.get_call_template = resolve_plainly
    return cast(Function, dispatcher)


class _KernelCache(FunctionCache):
    """Numba's cache notices edits to the defining file alone. This one follows its imports too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = source_stamp(Path(function.__code__.co_filename))
        self._cache_file._source_stamp = (stamp, numba.config.BOUNDSCHECK)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports all of its compiler, which takes longer than the first batch.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except (EOFError, OSError, pickle.UnpicklingError):
            # A damaged file, as after a power cut. With its index emptied, the kernel is compiled anew.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        # Unlocked, ranks that start together can file two signatures under one name.
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            with contextlib.suppress(NotImplementedError):  # A file system without flock.
                held.enter_context(FileLock(Path(self.cache_path) / "kernels.lock", timeout=10))
            super().save_overload(signature, compiled)


@functools.cache
def source_stamp(source: Path) -> str:
    """A digest of `source` and of every Feedline module that it imports, directly or not."""
    digests: dict[Path, bytes] = {}
    waiting = [source]
    while waiting:
        path = waiting.pop()
        if path not in digests:
            digests[path], imported = _scan(path)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@functools.cache
def _scan(source: Path) -> tuple[bytes, list[Path]]:
    text = source.read_bytes()
    candidates = []
    for dotted, names in _IMPORT.findall(text):
        module = _PACKAGE.joinpath(*dotted.decode().split("."))
        candidates += [module, *(module / name for name in re.findall(r"\w+", names.decode()))]
    modules = [path.with_suffix(".py") for path in candidates]
    return hashlib.sha256(text).digest(), [path for path in modules if path.is_file()]
