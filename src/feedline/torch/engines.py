"""The engine behind each of PyTorch's data sets. All loaders over one data set share it, and its threads.

Users replace and edit a data set's arrays, files and transforms, so an engine is checked before each pass.
"""

import operator
import os
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pillow
from feedline.codecs.decoding import Decoder
from feedline.columns.cached import CachedImages
from feedline.columns.encoded import EncodedImages
from feedline.data.dataset import Dataset
from feedline.engine.engine import Engine
from feedline.engine.options import Options
from feedline.io.files import Files
from feedline.order.schedule import Schedule
from feedline.torch.stock import picked
from feedline.transforms.translation import Steps
from feedline.transforms.translation_rules import Untranslatable

# Some file systems keep times to two seconds.
_CLOCK_SLACK_NS = 2 * 10**9


@dataclass
class _Kept:
    """The engines over one state of a data set's contents, the latest last."""

    contents: Any
    dataset: Dataset
    engines: list[Engine] = field(default_factory=list)
    since_ns: int = field(default_factory=time.time_ns)

    def engine(self, steps: Steps, dtype: str, pin_memory: bool) -> Engine:
        for engine in self.engines:
            options = engine.options
            if (options.transform, options.dtype, options.pin_memory) == (steps, dtype, pin_memory):
                return engine
        options = Options(
            transform=steps,
            framework="torch",
            device="cpu",
            pin_memory=pin_memory,
            dtype=dtype,
            layout="chw",
            threads=None,
            cache="auto",
            decode="cpu",
            on_error="raise",
        )
        try:
            engine = Engine({name: self.dataset.source(name) for name in self.dataset.columns}, options)
        except (TypeError, ValueError) as error:
            raise Untranslatable(str(error)) from None
        # Two, since scripts switch one data set between a training and an evaluation chain.
        self.engines = [*self.engines[-1:], engine]
        return engine


_kept: dict[int, _Kept] = {}


def images_of(engine: Engine, schedule: Schedule, samples: int) -> Iterator[Any]:
    """A tensor for each batch."""
    return map(operator.itemgetter(0), engine.batches(schedule, 0, schedule.steps))


def for_arrays(owner: Any, arrays: dict[str, Array], steps: Steps, dtype: str, pin_memory: bool) -> Engine:
    """The engine reads the owner's own memory, so it sees edits in place."""
    places = [values.__array_interface__ for values in arrays.values()]
    kept = _kept.get(id(owner))
    if kept is None or kept.contents != places:
        kept = _keep(owner, places, Dataset(arrays))
    return kept.engine(steps, dtype, pin_memory)


def for_files(owner: Any, samples: Any, rows: Array, steps: Steps, dtype: str, pin_memory: bool) -> Engine:
    """Only `rows` are checked, so that a small subset of a large folder costs little."""
    kept, folder = _kept.get(id(owner)), Path.cwd()
    if kept is not None and kept.contents[:2] == (folder, len(samples)):
        paths = picked(kept.contents[2], rows)
        if [sample[0] for sample in picked(samples, rows)] == list(paths):
            engine = kept.engine(steps, dtype, pin_memory)
            if not _cache_is_stale(engine, kept, rows):
                return engine
    paths = [sample[0] for sample in samples]
    try:
        files = _files(getattr(owner, "root", None) or folder, folder, paths)
    except (TypeError, ValueError):
        raise Untranslatable(f"{type(owner).__name__}.samples holds other things than paths") from None
    dataset = Dataset({"image": _AsTorchvisionReads(files)})
    return _keep(owner, (folder, len(samples), paths), dataset).engine(steps, dtype, pin_memory)


def _keep(owner: Any, contents: Any, dataset: Dataset) -> _Kept:
    # By id, since a subclass may define equality.
    if id(owner) not in _kept:
        weakref.finalize(owner, _kept.pop, id(owner), None).atexit = False
    _kept[id(owner)] = kept = _Kept(contents, dataset)
    return kept


def _files(root: Any, folder: Path, paths: list[Any]) -> Files:
    """Named from the root where they can be, so that `fl.read.image_folder` shares their seek index."""
    prefix, elsewhere = os.fsencode(root).rstrip(b"/") + b"/", os.fsencode(folder)
    names = map(os.fsencode, paths)
    return Files(
        root,
        [
            name[len(prefix) :].lstrip(b"/") if name.startswith(prefix) else os.path.join(elsewhere, name)  # type: ignore[misc]  # noqa: PTH118
            for name in names
        ],
    )


def _cache_is_stale(engine: Engine, kept: _Kept, rows: Array) -> bool:
    column = engine.pipeline.pictures[0].stored.column
    if not isinstance(column, CachedImages):
        return False
    try:
        stats = map(os.stat, picked(kept.contents[2], rows[column.store.holds(rows)]))
        return any(
            max(stat.st_ctime_ns, stat.st_mtime_ns) > kept.since_ns - _CLOCK_SLACK_NS for stat in stats
        )
    except OSError:
        return True


class _AsTorchvisionReads(EncodedImages):
    """`Image.open(path).convert("RGB")`: no EXIF turn, no alpha, 16 bits clipped, and Pillow's global switches."""

    def decoder(self, rows: Array) -> Decoder:
        return _PlainDecoder(
            self.blobs.read(rows), lambda place: self.describe(int(rows[place])), False, True
        )


class _PlainDecoder(Decoder):
    def _decode_with_pillow(self, place: int) -> Array | None:
        if place in self.errors:
            return None
        try:
            image = pillow.open_image(self.files[place])
            pillow.check_size(image.height, image.width)
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
            if list(pixels.shape[:2]) != self.sizes[place].tolist():
                raise ValueError("its pixels do not have the size that its header states")
        except Exception as error:  # Pillow's decoders raise many kinds.
            self._fail(place, error)
            return None
        return pixels
