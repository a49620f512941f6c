"""Everything that the commands print. Results go to standard output, and progress to standard error."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from feedline.printing import printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say_table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), right: Sequence[int] = ()
) -> None:
    """Columns as wide as their cells, so that no path is wrapped or cut. `right` says which to align so."""
    lines = [[printable(cell) for cell in row] for row in [*([header] if header else []), *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [gaps[i] + cell if i in right else cell + gaps[i] for i, cell in enumerate(line)]
        text = "  ".join(cells).rstrip()
        if header and number == 0 and sys.stdout.isatty():
            _console(stderr=False).print(text, style="bold", soft_wrap=True)
        else:
            print(text)


def bar(share: float) -> str:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    return ("█" if is_unicode else "#") * round(share * 30)


def size(count: float) -> str:
    from rich.filesize import decimal

    return decimal(int(count))


@contextlib.contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances a bar, which only a terminal shows."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich import progress as parts

    columns = (
        parts.TextColumn("{task.description}", markup=False),
        parts.BarColumn(),
        parts.TaskProgressColumn(),
        parts.TimeRemainingColumn(),
    )
    # Left to itself, Rich would also divert results that are on their way to a file.
    diverted = sys.stdout.isatty()
    with parts.Progress(*columns, console=_console(), transient=True, redirect_stdout=diverted) as shown:
        task = shown.add_task(printable(title), total=total)
        yield lambda amount: shown.advance(task, amount)


@contextlib.contextmanager
def waiting(title: str) -> Iterator[None]:
    """A line that goes when the work is done. It is not animated, since a download may bring its own bar."""
    if sys.stderr.isatty():
        print(line := f"{printable(title)}...", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if sys.stderr.isatty():
            print(" " * cell_len(line), end="\r", file=sys.stderr, flush=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the file's folder, and gives errors the name that the user asked for."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except FileExistsError:
        raise OSError(f"{path} cannot be written: {path.parent} is not a folder") from None
    except OSError as error:
        raise OSError(f"{path} cannot be written: {error.strerror or error}") from None


def _console(stderr: bool = True) -> Any:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
