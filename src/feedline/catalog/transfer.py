"""Downloading one file: its mirrors in turn, checked before it takes its name."""

import hashlib
import math
import os
import sys
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feedline import __version__
from feedline.catalog.schema import Download
from feedline.io import secrets
from feedline.io.address import Address
from feedline.io.storage import atomic_write
from feedline.printing import safe_message
from feedline.read.common import first_bytes

_TIMEOUT_SECONDS = 30
_TRIAL_SECONDS = 10
_FAIR_SPEED = 500_000

Mirror = str | Sequence[str | Address] | None


class DownloadError(Exception):
    """Says, a line an address, what went wrong."""


class _CrawlError(Exception):
    """The server is too slow to wait for. The argument is its speed, in bytes a second."""


def mirrors_of(mirror: Mirror) -> list[Address] | None:
    """As addresses, which keep their passwords out of messages and pickles."""
    if mirror is None:
        return None
    listed = [mirror] if isinstance(mirror, str) else mirror
    return [Address(base) if isinstance(base, str) else base for base in listed]


def addresses(download: Download, folder: str, mirror: Mirror) -> list[str]:
    """A user's mirrors take the place of the public addresses. `FEEDLINE_MIRROR` is laid out like a root."""
    if mirror is None:
        bases = [f"{base.rstrip('/')}/{folder}" for base in os.environ.get("FEEDLINE_MIRROR", "").split()]
        if not bases:
            return list(download.urls)
    else:
        bases = [base.url for base in mirrors_of(mirror) or ()]
    return [f"{base.rstrip('/')}/{download.name}" for base in bases]


def fetch(download: Download, urls: Sequence[str], folder: Path) -> Path:
    """Save the file in `folder`, from the first of `urls` that gives the right one at a fair speed.

    If all that answer are slow, the line may be the cause, so they are then given their time, the fastest first.
    """
    import requests
    import urllib3

    failures = []
    waiting, crawling = list(urls), dict[str, float]()
    while waiting or crawling:
        if is_first_try := bool(waiting):
            url = waiting.pop(0)
        else:
            del crawling[url := max(crawling, key=crawling.__getitem__)]
        may_give_way = is_first_try and bool(waiting or crawling)
        try:
            with atomic_write(folder / download.name) as partial:
                print(safe_message(f"Downloading {download.name} to {folder}"), file=sys.stderr)
                _transfer(url, partial, may_give_way)
                _verify(partial, download)
        except _CrawlError as slow:
            crawling[url] = slow.args[0]
        except (requests.RequestException, urllib3.exceptions.HTTPError, DownloadError) as error:
            secrets.remember(url, {})
            failures.append(secrets.scrubbed(f"  {url} failed: {error}"))
        else:
            return folder / download.name
    raise DownloadError("\n".join(failures))


def _transfer(url: str, target: Path, may_give_way: bool) -> None:
    import requests

    # Some hosts turn away the names of HTTP libraries.
    headers = {"User-Agent": f"feedline/{__version__}", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, timeout=_TIMEOUT_SECONDS, stream=True) as response:
        response.raise_for_status()
        body, size = response.raw, response.raw.length_remaining
        # Before version 2, urllib3 takes a cut response for a whole one, and cannot hand over just what has come.
        body.enforce_content_length = body.decode_content = True
        read, step = (body.read1, 1 << 16) if hasattr(body, "read1") else (body.read, 1 << 12)
        since, before = time.monotonic(), 0
        with target.open("wb") as file, _progress_bar() as bar:
            task = bar.add_task("", total=size)
            while (block := read(step)) or not body.closed:
                file.write(block)
                bar.update(task, completed=body.tell())
                if may_give_way and (seconds := time.monotonic() - since) > _TRIAL_SECONDS:
                    speed, left = (body.tell() - before) / seconds, (size or math.inf) - body.tell()
                    if speed < _FAIR_SPEED and left > 2 * _TRIAL_SECONDS * speed:
                        raise _CrawlError(speed)
                    since, before = time.monotonic(), body.tell()


def _verify(path: Path, download: Download) -> None:
    if download.checksum is not None:
        algorithm, expected = download.checksum.split(":")
        with path.open("rb") as file:
            actual = hashlib.file_digest(
                file, lambda: hashlib.new(algorithm, usedforsecurity=False)
            ).hexdigest()
        if actual != expected.lower():
            raise DownloadError(f"wrong checksum: its {algorithm} is {actual}, not {expected}")
        return
    start = first_bytes(path, 64).lstrip().lower()
    if not start or start.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise DownloadError("the server sent an empty file or a web page")
    if download.name.endswith(".zip") and not zipfile.is_zipfile(path):
        raise DownloadError("the server sent something other than a whole zip file")


def _progress_bar() -> Any:
    """It shows only on a terminal."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
    return progress.Progress(*columns, console=terminal, disable=not terminal.is_terminal)
