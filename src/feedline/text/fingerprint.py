"""A digest of a user's function that changes when its code, or anything that it refers to, does."""

import functools
import hashlib
import pickle
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def fingerprint(value: object) -> str | None:
    """None where `value` holds something that cannot be pickled, such as a lock or an open file."""
    digest = hashlib.sha256()
    try:
        _Describer(types.SimpleNamespace(write=digest.update)).dump(value)
    except Exception:  # Users' objects raise what they like.
        return None
    return digest.hexdigest()


class _Describer(pickle.Pickler):
    """Pickle gives only the name of a function, class or module. This gives its content. Nothing loads it."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            # The order of a set of strings differs from one process to the next.
            constants = [
                sorted(map(repr, item)) if type(item) is frozenset else item for item in value.co_consts
            ]
            return tuple, (), (value.co_code, value.co_names, constants)
        if isinstance(value, types.ModuleType):
            return tuple, (), _version_of(value.__name__)
        if isinstance(value, staticmethod | classmethod):
            return tuple, (), [value.__func__]
        if isinstance(value, property):
            return tuple, (), [value.fget]
        if isinstance(value, types.MethodType):
            return tuple, (), (value.__func__, value.__self__)
        if not isinstance(value, types.FunctionType | type | functools._lru_cache_wrapper):
            return NotImplemented
        if value.__module__ == "builtins":
            return NotImplemented
        # As state, a description may refer back to what it describes.
        return _Described, (), _content_of(value)

    def persistent_id(self, value: Any) -> str | None:
        return "described" if value is _Described else None


class _Described:
    pass


def _content_of(value: Any) -> list[Any]:
    if isinstance(value, functools._lru_cache_wrapper):
        return [value.__wrapped__]
    is_class = isinstance(value, type)
    cells = [] if is_class else [cell.cell_contents for cell in value.__closure__ or ()]
    if _is_installed(value.__module__):
        return [value.__qualname__, _version_of(value.__module__), cells]
    if is_class:
        members = {
            name: member for name, member in vars(value).items() if name[:2] != "__" or callable(member)
        }
        members.pop("_abc_impl", None)
        return [value.__qualname__, value.__bases__, members]
    used = {name: value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__}
    return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return module in sys.modules and module != "__main__"
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return file.startswith(libraries)


def _version_of(module: str) -> list[Any]:
    """A library's version, or the text of a user's own module."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is not None and not _is_installed(module):
        return [module, Path(file).read_bytes()]
    return [module, str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))]
