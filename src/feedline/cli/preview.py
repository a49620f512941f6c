"""`feedline preview`: samples as they are stored, each beside what a model would see of it."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.cli import output
from feedline.cli.chains import chain_for, normalization, step_names
from feedline.cli.overlays import DRAWN_KINDS, overlaid
from feedline.cli.scanning import some_rows
from feedline.cli.sheet import LARGE_TILE, TILE, Tile, denormalised, picture_format, save_sheet, tile
from feedline.cli.sources import DataArgument
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.data.display import scale_of, shown_values
from feedline.errors import DataError
from feedline.loader.loader import Loader
from feedline.order import streams
from feedline.partition.categories import has_one_value
from feedline.printing import counted
from feedline.transforms.chain import Chain

_MOST_MIXED = 64
_TEXT_NAMES = ("captions", "caption", "text", "txt")


def preview(
    source: DataArgument,
    split: str | None,
    preset: str,
    size: int | None,
    count: int,
    views: int,
    seed: int,
    out: Path,
) -> None:
    picture_format(out)
    dataset = source.open(split)
    if "image" not in dataset.columns or not len(dataset):
        raise ValueError(f"{source} has no images to show: it is {dataset!r}")
    chain = chain_for(dataset, preset, size)
    views = views if chain else 0
    rows = some_rows(len(dataset), count, seed)
    painter = _Painter(dataset, rows)
    kept, groups = _originals(dataset, rows, painter)
    while len(groups[0]) <= views:
        for place, tiles in _augmented(dataset.subset(kept), chain, seed, len(groups[0]), painter):
            groups[place] += tiles[: views + 1 - len(groups[place])]
    shown = f"each as stored, then {counted(views, 'view')} by {step_names(chain)}" if views else "as stored"
    save_sheet(groups, f"{Path(str(source)).name or source} ({source.chosen(split)}): {shown}", out)
    output.say(f"Wrote {out}: {counted(len(groups), 'sample')}, {shown}.")


class _Painter:
    """Makes the tiles of one data set's rows."""

    def __init__(self, dataset: Dataset, rows: Array) -> None:
        images = dataset.source("image")
        is_deep = images.column.dtype != np.uint8
        self.scale = _scale_of(images, rows[:_MOST_MIXED]) if is_deep else (0.0, 1.0)
        """The values that are drawn black and white."""
        kinds = {name: dataset.source(name).column.kind for name in dataset.columns}
        self._kinds = {name: kind for name, kind in kinds.items() if kind in DRAWN_KINDS}
        labels = ["labels"] if "labels" in kinds and "boxes" in kinds.values() else []
        self._classes = dataset.source("labels").column.classes if labels else None
        self.columns = ["image", *self._kinds, *labels]
        self._side = LARGE_TILE if self._kinds or _text_column(dataset) else TILE

    def tile(self, image: Array, row: Mapping[str, Any], caption: str) -> Tile:
        plain = tile(image, caption, self.scale, self._side)
        return plain._replace(picture=overlaid(plain.picture, image.shape, row, self._kinds, self._classes))


def _scale_of(images: Source, rows: Array) -> tuple[float, float]:
    levels = [np.zeros(1)]
    for row in images.locate(rows).tolist():
        with contextlib.suppress(DataError):  # It is reported when it is drawn.
            levels.append(images.column.item(row).ravel()[::7])
    return scale_of(np.concatenate(levels[1:] or levels).astype(np.float32))


def _originals(dataset: Dataset, rows: Array, painter: _Painter) -> tuple[list[int], list[list[Tile]]]:
    """The rows that can be read, and the first tile of each."""
    drawn = dataset.select(*painter.columns)
    kept, groups, errors = [], [], []
    for number, caption in zip(rows.tolist(), _captions(dataset, rows), strict=True):
        try:
            row = dict(zip(painter.columns, drawn[number], strict=True))
            groups.append([painter.tile(row["image"], row, caption)])
            kept.append(number)
        except DataError as error:
            errors.append(error)
    if not kept:
        raise errors[0]
    for failure in errors:
        output.note(f"warning: {failure}")
    return kept, groups


def _captions(dataset: Dataset, rows: Array) -> list[str]:
    if name := _text_column(dataset):
        texts = dataset.source(name).take(rows).tolist()
        return [
            " ".join(str(text[0] if isinstance(text, list) and text else text or "").split())
            for text in texts
        ]
    if _has_labels(dataset):
        return shown_values(dataset.source("label"), rows)
    images = dataset.source("image")
    return [Path(images.column.describe(row)).name for row in images.locate(rows).tolist()]


def _text_column(dataset: Dataset) -> str | None:
    names = [name for name in _TEXT_NAMES if name in dataset.columns]
    return next((name for name in names if dataset.source(name).column.dtype.kind in "OU"), None)


def _has_labels(dataset: Dataset) -> bool:
    return "label" in dataset.columns and has_one_value(dataset.source("label").column)


def _augmented(
    dataset: Dataset, chain: list[Any], seed: int, epoch: int, painter: _Painter
) -> Iterator[tuple[int, list[Tile]]]:
    """Each row's number and views. Rows come one at a time, since their sizes may differ, unless they are mixed."""
    mixes, normalize = bool(Chain(chain).per_batch), normalization(chain)
    labels = ["label"] if mixes and "label" in dataset.columns else []
    # Neighbours in a data set are mostly of one class, and mixing them would show nothing.
    order = streams.shuffled(streams.stream(seed, "preview", epoch), len(dataset))
    names, places = [*painter.columns, *labels], iter(order.tolist())
    options: dict[str, Any] = {"seed": seed, "epoch": epoch, "layout": "hwc", "cache": False, "shard": False}
    with Loader(
        dataset.subset(order), _MOST_MIXED if mixes else 1, transform=chain, columns=names, **options
    ) as loader:
        for batch in loader:
            count = len(batch.image) if isinstance(batch.image, tuple) else 1
            views = [
                [each[view] if isinstance(each, tuple) else each for each in batch] for view in range(count)
            ]
            for rows in zip(*(zip(*view, strict=True) for view in views), strict=True):
                named = [dict(zip(names, row, strict=True)) for row in rows]
                caption = _mixture(named[0]["label"], dataset.classes) if labels else ""
                yield (
                    next(places),
                    [painter.tile(denormalised(row["image"], normalize), row, caption) for row in named],
                )


def _mixture(label: Array, classes: list[str] | None) -> str:
    """A soft label as its largest share, such as `62% cat`."""
    if label.ndim != 1:
        return ""
    top = int(label.argmax())
    return f"{label[top]:.0%} {classes[top] if classes else top}"
