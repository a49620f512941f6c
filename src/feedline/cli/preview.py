"""`feedline preview`: samples as they are stored, each beside what a model would see of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.cli import output
from feedline.cli.chains import chain_for, normalization, step_names
from feedline.cli.scanning import some_rows
from feedline.cli.sheet import Tile, denormalised, picture_format, save_sheet, tile
from feedline.cli.sources import DataArgument
from feedline.data.dataset import Dataset
from feedline.data.display import scale_of, shown_values
from feedline.errors import DataError
from feedline.loader.loader import Loader
from feedline.partition.categories import has_one_value
from feedline.printing import counted
from feedline.transforms.chain import Chain

_MOST_MIXED = 64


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
    rows, groups, scale = _originals(dataset, some_rows(len(dataset), count, seed))
    while len(groups[0]) <= views:
        epoch = len(groups[0])
        for group, tiles in zip(
            groups, _augmented(dataset.subset(rows), chain, seed, epoch, scale), strict=True
        ):
            group += tiles[: views + 1 - len(group)]
    shown = f"each as stored, then {counted(views, 'view')} by {step_names(chain)}" if views else "as stored"
    save_sheet(groups, f"{Path(str(source)).name or source} ({source.chosen(split)}): {shown}", out)
    output.say(f"Wrote {out}: {counted(len(groups), 'sample')}, {shown}.")


def _originals(dataset: Dataset, rows: Array) -> tuple[list[int], list[list[Tile]], tuple[float, float]]:
    """The rows that can be read, the first tile of each, and the values that are drawn black and white."""
    images = dataset.source("image")
    is_float = images.column.dtype.kind == "f"
    scale = scale_of(images.take(rows[:_MOST_MIXED])) if is_float else (0.0, 1.0)
    kept, groups, errors = [], [], []
    for row, caption in zip(rows.tolist(), _captions(dataset, rows), strict=True):
        try:
            groups.append([tile(images.take(np.array([row]))[0], caption, scale)])
            kept.append(row)
        except DataError as error:
            errors.append(error)
    if not kept:
        raise errors[0]
    for failure in errors:
        output.note(f"warning: {failure}")
    return kept, groups, scale


def _captions(dataset: Dataset, rows: Array) -> list[str]:
    if _has_labels(dataset):
        return shown_values(dataset.source("label"), rows)
    images = dataset.source("image")
    return [Path(images.column.describe(row)).name for row in images.locate(rows).tolist()]


def _has_labels(dataset: Dataset) -> bool:
    return "label" in dataset.columns and has_one_value(dataset.source("label").column)


def _augmented(
    dataset: Dataset, chain: list[Any], seed: int, epoch: int, scale: tuple[float, float]
) -> Iterator[list[Tile]]:
    """The views of each row. Rows come one at a time, since their sizes may differ, unless they are mixed."""
    mixes, normalize = bool(Chain(chain).per_batch), normalization(chain)
    columns = ("image", "label") if mixes else ("image",)
    options: dict[str, Any] = {"seed": seed, "epoch": epoch, "layout": "hwc", "cache": False, "shard": False}
    with Loader(dataset, _MOST_MIXED if mixes else 1, transform=chain, columns=columns, **options) as loader:
        for batch in loader:
            views = batch.image if isinstance(batch.image, tuple) else (batch.image,)
            for place in range(len(views[0])):
                caption = _mixture(batch.label[place], dataset.classes) if mixes else ""
                yield [tile(denormalised(view[place], normalize), caption, scale) for view in views]


def _mixture(label: Array, classes: list[str] | None) -> str:
    """A soft label as its largest share, such as `62% cat`."""
    if label.ndim != 1:
        return ""
    top = int(label.argmax())
    return f"{label[top]:.0%} {classes[top] if classes else top}"
