"""The options that Loader and Rounds share, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from feedline.columns.budget import cache_budget
from feedline.data.dataset import Dataset
from feedline.errors import one_of, whole_number
from feedline.render.targets import STORAGE

# Columns that say whose a row is, rather than what it holds.
_BOOKKEEPING = ("client", "lane")
_MOST_THREADS = 1024


@dataclass
class Options:
    transform: Any
    columns: Sequence[str] | None
    masks: Sequence[str]
    framework: str
    device: Any
    pin_memory: bool
    dtype: Any
    layout: str
    threads: int | None
    cache: Any
    decode: str
    on_error: str
    chains_differ: bool = False
    """Whether `transform` is only typical, and the schedule gives each sample's own."""

    def __post_init__(self) -> None:
        self.columns = None if self.columns is None else _names(self.columns)
        self.masks = _names(self.masks)
        # NumPy's and the frameworks' own dtype objects are taken by their names.
        self.dtype = one_of("dtype", getattr(self.dtype, "__name__", str(self.dtype)).split(".")[-1], STORAGE)
        self.device = str(self.device)
        one_of("layout", self.layout, ("chw", "hwc", "channels_last"))
        one_of("decode", self.decode, ("auto", "cpu", "gpu"))
        one_of("on_error", self.on_error, ("raise", "skip"))
        if self.threads is not None:
            self.threads = whole_number("threads", self.threads, 1)
            if self.threads > _MOST_THREADS:
                raise ValueError(f"threads must be at most {_MOST_THREADS:,}, not {self.threads:,}")
        if self.cache is not False and self.cache != "auto":
            self.cache = cache_budget(self.cache).total

    def fields(self, dataset: Dataset) -> tuple[str, ...]:
        """The columns of a batch."""
        if self.columns is not None:
            chosen = tuple(self.columns)
        elif {"image", "label"} <= set(dataset.columns):
            chosen = tuple(dict.fromkeys(("image", "label", *self.masks)))
        else:
            chosen = tuple(name for name in dataset.columns if name not in _BOOKKEEPING) or dataset.columns
            chosen = tuple(sorted(chosen, key=lambda name: name != "image"))
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"columns must name each column once, not {chosen}")
        for name in (*chosen, *self.masks):
            try:
                dataset.source(name)
            except KeyError as error:
                raise ValueError(error.args[0]) from None
        return chosen


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
