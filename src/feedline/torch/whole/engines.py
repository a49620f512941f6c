"""The engine behind each stock data set. All loaders over one data set share it, and its threads.

Users replace and edit a data set's arrays, files and transforms, so an engine is checked before each pass.
"""

import os
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFile

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import Column, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.engine.engine import Engine
from feedline.engine.options import Options
from feedline.io.files import Files
from feedline.order.schedule import Schedule
from feedline.render.cpu.renderer import render
from feedline.render.targets import Target
from feedline.torch.memory import TensorPool
from feedline.torch.recording.widening import widen
from feedline.torch.settings import settings
from feedline.torch.stock import picked
from feedline.torch.whole.chains import StockChain
from feedline.transforms.translation import Steps
from feedline.transforms.translation_rules import Untranslatable

# Some file systems keep times to two seconds.
_CLOCK_SLACK_NS = 2 * 10**9
_UNSEEN, _TOO_FRESH = 0, 1


@dataclass
class _Kept:
    """The engines over one state of a data set's contents, the latest last."""

    contents: Any
    columns: dict[str, Column]
    engines: list[tuple[Any, Engine]] = field(default_factory=list)
    paths: list[Any] = field(default_factory=list)
    stamps: Array = field(default_factory=lambda: np.empty(0, np.int64))
    """Of each file, when it was first asked for."""

    def engine(self, steps: Steps, dtype: str, pin_memory: bool) -> Engine:
        chosen = {"transform": steps, "dtype": dtype, "pin_memory": pin_memory}
        chosen |= {"threads": settings.threads, "cache": settings.cache}
        for options, engine in self.engines:
            if options == chosen:
                return engine
        sources = {name: Source(column, None) for name, column in self.columns.items()}
        try:
            engine = Engine(sources, Options(framework="torch", decode="cpu", **chosen))  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise Untranslatable(str(error)) from None
        # Two, since scripts switch one data set between a training and an evaluation chain.
        self.engines = [*self.engines[-1:], (chosen, engine)]
        return engine


_kept: dict[int, _Kept] = {}


def images_of(engine: Engine, chain: StockChain, schedule: Schedule) -> Iterator[Any]:
    """A tensor for each batch."""
    pool = TensorPool()
    for batch in engine.batches(schedule, 0, schedule.steps):
        if chain.levels is not None:
            pool.begin_batch()
        yield _widened(batch[0], chain, pool)


def rendered_here(stack: Array, rows: Array, chain: StockChain, keys: Array, pool: TensorPool) -> Any:
    """One batch of (N, H, W, C) bytes that is too small for a job to pay."""
    pool.begin_batch()
    images = pool.empty((len(rows), *chain.result_shape), getattr(torch, chain.dtype))
    render(chain.plan(keys), Pixels.of_stack(stack, rows), Target(_addresses(images), chain.dtype, False))
    return _widened(images, chain, pool)


def for_arrays(owner: Any, arrays: dict[str, Array], steps: Steps, dtype: str, pin_memory: bool) -> Engine:
    """The engine reads these arrays' own memory, and lasts as long as `owner`."""
    places = [values.__array_interface__ for values in arrays.values()]
    kept = _kept.get(id(owner))
    if kept is None or kept.contents != places:
        kept = _keep(owner, _Kept(places, {name: _column(name, values) for name, values in arrays.items()}))
    return kept.engine(steps, dtype, pin_memory)


def for_files(owner: Any, samples: Any, rows: Array, steps: Steps, dtype: str, pin_memory: bool) -> Engine:
    """Only `rows` are checked, so that a small subset of a large folder costs little."""
    folder = Path.cwd()
    contents = folder, len(samples), Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    paths = [sample[0] for sample in picked(samples, rows)]
    if not all(isinstance(path, str | bytes | os.PathLike) for path in paths):
        raise Untranslatable(f"{type(owner).__name__}.samples holds other things than paths")
    stamps, kept = np.array(list(map(_stamp, paths)), np.int64), _kept.get(id(owner))
    if kept is None or kept.contents != contents or not _is_current(kept, rows, paths, stamps):
        every = [sample[0] for sample in samples]
        column = EncodedImages(_files(getattr(owner, "root", None) or folder, folder, every), mode="pillow")
        kept = _keep(owner, _Kept(contents, {"image": column}, [], every, np.zeros(len(every), np.int64)))
    kept.stamps[rows] = stamps
    return kept.engine(steps, dtype, pin_memory)


def _column(name: str, values: Array) -> Column:
    column = DenseColumn(values)
    column.kind = "image" if name == "image" else "values"
    return column


def _keep(owner: Any, kept: _Kept) -> _Kept:
    # By id, since a subclass may define equality.
    if id(owner) not in _kept:
        weakref.finalize(owner, _kept.pop, id(owner), None).atexit = False
    _kept[id(owner)] = kept
    return kept


def _files(root: Any, folder: Path, paths: list[Any]) -> Files:
    """Named from the root where they can be, which keeps the list of names short."""
    prefix, elsewhere = os.fsencode(root).rstrip(b"/") + b"/", os.fsencode(folder)
    names = map(os.fsencode, paths)
    return Files(
        root,
        [
            name[len(prefix) :].lstrip(b"/") if name.startswith(prefix) else os.path.join(elsewhere, name)  # type: ignore[misc]  # noqa: PTH118
            for name in names
        ],
    )


def _is_current(kept: _Kept, rows: Array, paths: list[Any], stamps: Array) -> bool:
    """Whether whatever the cache holds of `rows` came from the files that their paths now lead to."""
    before = kept.stamps[rows]
    is_same = (before == _UNSEEN) | ((before == stamps) & (before != _TOO_FRESH))
    return bool(is_same.all()) and list(picked(kept.paths, rows)) == paths


def _stamp(path: Any) -> int:
    """It changes when the file does, or when a link or folder on the way to it is swapped."""
    try:
        stat = os.stat(path)  # noqa: PTH116
    except OSError:
        return _TOO_FRESH
    if max(stat.st_ctime_ns, stat.st_mtime_ns) > time.time_ns() - _CLOCK_SLACK_NS:
        return _TOO_FRESH
    return hash((stat.st_dev, stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns))


def _addresses(batch: Any) -> Array:
    start, length = batch.data_ptr(), batch.nbytes
    return np.arange(start, start + length, length // batch.shape[0])


def _widened(images: Any, chain: StockChain, pool: TensorPool) -> Any:
    if chain.levels is None:
        return images
    values = pool.empty(images.shape, chain.levels.dtype)
    areas = np.full(len(images), images.shape[2] * images.shape[3])
    widen(
        _addresses(images), _addresses(values), areas, chain.levels.bits[None].repeat(len(images), 0), False
    )
    return values
