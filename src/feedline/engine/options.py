"""The options that every user of the engine shares, checked once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from feedline.columns.budget import cache_budget
from feedline.errors import one_of, whole_number
from feedline.render.targets import STORAGE
from feedline.transforms.base import BatchTransform, Transform

Transforms: TypeAlias = Transform | BatchTransform | Callable[..., Any] | Sequence[Any] | None
"""One transform or a list of them, where a callable is one of another library's."""
Collate: TypeAlias = Literal["dict", "list"] | Callable[[list[dict[str, Any]]], Any] | None
Framework: TypeAlias = Literal["numpy", "torch", "jax", "paddle", "mindspore", "tensorflow"]
ImageLayout: TypeAlias = Literal["chw", "hwc", "channels_last"]
Cache: TypeAlias = Literal["auto", False] | int
Decode: TypeAlias = Literal["auto", "cpu", "gpu"]
OnError: TypeAlias = Literal["raise", "skip"]

_MOST_THREADS = 1024


@dataclass(kw_only=True)
class Options:
    """`Loader` describes each."""

    transform: Any = None
    collate: Collate = None
    pad: Mapping[str, Any] | None = None
    framework: Framework = "numpy"
    device: Any = "cpu"
    pin_memory: bool = False
    dtype: Any = "float32"
    layout: ImageLayout = "chw"
    threads: int | None = None
    workers: int = 0
    cache: Cache = "auto"
    decode: Decode = "auto"
    on_error: OnError = "raise"
    hidden: tuple[str, ...] = ()
    """Columns that others depend on, but that are not handed over."""
    chains_differ: bool = False
    """Whether `transform` is only typical, and the schedule gives each sample's own."""

    def __post_init__(self) -> None:
        # NumPy's and the frameworks' own dtype objects are taken by their names.
        self.dtype = one_of("dtype", getattr(self.dtype, "__name__", str(self.dtype)).split(".")[-1], STORAGE)
        self.device = str(self.device)
        one_of("layout", self.layout, ("chw", "hwc", "channels_last"))
        one_of("decode", self.decode, ("auto", "cpu", "gpu"))
        one_of("on_error", self.on_error, ("raise", "skip"))
        if not callable(self.collate):
            one_of("collate", self.collate, (None, "dict", "list"))
        if not isinstance(self.pad, Mapping | None):
            raise TypeError(f'pad must map columns to values, as in {{"input_ids": 0}}, not {self.pad!r}')
        self.workers = _count("workers", self.workers)
        if self.threads is not None:
            self.threads = _count("threads", self.threads)
        if self.cache is not False and self.cache != "auto":
            self.cache = cache_budget(self.cache).total


def _count(name: str, value: int) -> int:
    if whole_number(name, value) > _MOST_THREADS:
        raise ValueError(f"{name} must be at most {_MOST_THREADS:,}, not {value:,}")
    return int(value)
