"""The drop-in's settings, which belong to the process since scripts make their loaders with PyTorch's arguments."""

from dataclasses import dataclass
from typing import Literal

from feedline.columns.budget import cache_budget
from feedline.errors import whole_number

CacheSize = Literal["auto", False] | int


@dataclass
class Settings:
    threads: int | None = None
    cache: CacheSize = "auto"


settings = Settings()


def configure(threads: int | None = None, cache: CacheSize = "auto") -> None:
    """Set the threads and the pixel cache of every drop-in loader in this process, from its next pass on.

    Parameters
    ----------
    threads : int, optional
        The threads that render for one loader, shared out among its workers. By default, this rank's
        share of the CPUs.
    cache : "auto", False or int, default "auto"
        Memory for decoded images, in bytes. It applies to an ImageFolder that
        takes the whole-data-set path.

    Examples
    --------
    >>> import feedline.torch
    >>> feedline.torch.configure(threads=4, cache=False)
    >>> feedline.torch.configure()
    """
    if cache is not False and cache != "auto":
        cache = cache_budget(cache).total
    settings.threads = None if threads is None else whole_number("threads", threads, 1)
    settings.cache = cache
