"""Downloading one file: its mirrors in turn, checked before it takes its name."""

import os
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feedline import __version__
from feedline.catalog.schema import Download
from feedline.io.storage import atomic_write
from feedline.read.common import first_bytes

_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 30


class DownloadError(Exception):
    """Says, a line an address, what went wrong."""


def addresses(download: Download, folder: str, mirror: str | Sequence[str] | None) -> list[str]:
    """A user's mirrors take the place of the public addresses. `FEEDLINE_MIRROR` is laid out like a root."""
    if mirror is None:
        bases = [f"{base.rstrip('/')}/{folder}" for base in os.environ.get("FEEDLINE_MIRROR", "").split()]
        if not bases:
            return list(download.urls)
    else:
        bases = [mirror] if isinstance(mirror, str) else list(mirror)
    return [f"{base.rstrip('/')}/{download.name}" for base in bases]


def fetch(download: Download, urls: Sequence[str], folder: Path) -> Path:
    """Save the file in `folder`, from the first of `urls` that gives the right one."""
    import pooch
    import requests

    # Some hosts turn away the names of HTTP libraries.
    headers = {"User-Agent": f"feedline/{__version__}", "Accept-Encoding": "identity"}
    failures = []
    for url in urls:
        try:
            with atomic_write(folder / download.name) as partial, _ProgressBar(download.name, folder) as bar:
                pooch.HTTPDownloader(bar, _CHUNK_BYTES, headers=headers, timeout=_TIMEOUT_SECONDS)(
                    url, partial, None
                )
                _verify(partial, download)
        except (requests.RequestException, DownloadError) as error:
            failures.append(f"  {url}: {error}")
        else:
            return folder / download.name
    raise DownloadError("\n".join(failures))


def _verify(path: Path, download: Download) -> None:
    import pooch

    if download.checksum is not None:
        algorithm, expected = download.checksum.split(":")
        if (actual := pooch.file_hash(str(path), algorithm)) != expected.lower():
            raise DownloadError(f"wrong checksum: its {algorithm} is {actual}, not {expected}")
        return
    start = first_bytes(path, 64).lstrip().lower()
    if not start or start.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise DownloadError("the server sent an empty file or a web page")
    if download.name.endswith(".zip") and not zipfile.is_zipfile(path):
        raise DownloadError("the server sent something other than a whole zip file")


class _ProgressBar:
    """Rich's bar, with the methods that pooch calls. Into a log it writes one line."""

    def __init__(self, name: str, folder: Path) -> None:
        from rich import console, progress

        self.total = 0
        self._announcement = f"Downloading {name} to {folder}"
        terminal = console.Console(stderr=True)
        columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
        self._bar = progress.Progress(*columns, console=terminal, disable=not terminal.is_terminal)
        self._task = self._bar.add_task(name, total=None)

    def __enter__(self) -> Any:
        print(self._announcement, file=sys.stderr)
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def update(self, count: int) -> None:
        self._bar.update(self._task, total=self.total or None, advance=count)

    def reset(self) -> None:
        self._bar.update(self._task, completed=0)

    def close(self) -> None:
        self._bar.live.stop()
