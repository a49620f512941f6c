"""`feedline run`: a Python program, unchanged, with the drop-in in place of PyTorch's DataLoader."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

_STARTUP = Path(__file__).with_name("startup")
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


def run(arguments: Sequence[str], threads: int | None = None, cache: str | None = None) -> NoReturn:
    """Become `python ARGUMENTS`, so that signals, tracebacks and the exit code are the program's own.

    The drop-in reaches every Python process that the program starts, such as the ranks of torchrun.
    """
    if find_spec("torch") is None:
        raise ImportError("feedline run needs PyTorch: pip install 'feedline[torch]'")
    settings = {"threads": threads, "cache": _cache_setting(cache)}
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "FEEDLINE_RUN": json.dumps(settings)}
    command = _command(list(arguments))
    if os.name != "posix":
        sys.exit(subprocess.call(command, env=environment))
    sys.stdout.flush()
    os.execve(command[0], command, environment)


def _command(arguments: list[str]) -> list[str]:
    """A script, Python's own options such as `-m`, or a launcher such as torchrun."""
    if not arguments:
        raise ValueError("name a script or a module: feedline run train.py, or feedline run -m package.train")
    first = arguments[0]
    if first.startswith("-") or Path(first).exists():
        return [sys.executable, *arguments]
    launcher = shutil.which(first, path=Path(sys.executable).parent) or shutil.which(first)
    if launcher is None:
        raise FileNotFoundError(f"there is no script or command called {first}")
    return [launcher, *arguments[1:]]


def _cache_setting(cache: str | None) -> int | str | bool:
    if cache is None or cache == "auto":
        return "auto"
    if cache.lower() in ("off", "0"):
        return False
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)B?", cache.upper())
    if size is None:
        raise ValueError(f'--cache must be "auto", "off" or a size such as 8GB, not {cache!r}')
    return int(float(size[1]) * _UNITS[size[2]])
