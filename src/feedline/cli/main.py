"""The entry point: whatever goes wrong becomes one line and an exit code."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from feedline.cli.exit_codes import FAULT, INTERRUPTED, MISUSE, PIPE_CLOSED, UNREADABLE
from feedline.errors import DataError
from feedline.printing import printable


def run() -> NoReturn:
    # The demo's matrices are small, and the idle threads of BLAS would spin on the loader's cores.
    if sys.argv[1:2] == ["demo"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = main(sys.argv[1:])
    if code == PIPE_CLOSED:  # Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)


def main(arguments: Sequence[str]) -> int:
    import typer

    from feedline.cli.app import app

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *place, **rest: _say("warning", str(message))
            command = typer.main.get_command(app)
            with command.make_context("feedline", list(arguments) or ["--help"]) as context:
                code = command.invoke(context)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except Exception as error:
        if isinstance(error, typer.Exit):
            return error.exit_code
        if os.environ.get("FEEDLINE_DEBUG"):
            raise
        code, message = _explained(error)
        _say("error", message)
    return code or 0


def _explained(error: Exception) -> tuple[int, str]:
    # Known by its method, since newer Typers have a private copy of Click and its exceptions.
    if hasattr(error, "format_message"):
        message = error.format_message()
        command = getattr(getattr(error, "ctx", None), "command_path", "feedline")
        return MISUSE, f"{message}{'' if message.endswith(('.', '?')) else '.'} See '{command} --help'."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return UNREADABLE, f"{error.filename2 or error.filename}: {error.strerror}"
    if isinstance(error, DataError | OSError):
        return UNREADABLE, str(error)
    if isinstance(error, ValueError | TypeError | KeyError | ImportError):
        return MISUSE, str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return FAULT, f"{type(error).__name__}: {error} (FEEDLINE_DEBUG=1 shows the traceback)"


def _say(kind: str, message: str) -> None:
    from feedline.io.secrets import scrubbed

    line = re.sub(r"([.:]?)\n\s*", lambda end: f"{end[1] or ';'} ", scrubbed(message).strip())
    print(f"{kind}: {printable(line)}", file=sys.stderr)
