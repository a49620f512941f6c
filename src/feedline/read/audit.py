"""What `feedline inspect` and `feedline check` find out about boxes and masks."""

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.columns.frames import EXIF_TURNS, Shown, look_at, turned_sizes
from feedline.data.dataset import Dataset
from feedline.errors import DataError

# Rounding, and VOC's counting from 1, leave good boxes this far over an edge.
_TOLERANCE = 1.01


def objects_by_class(dataset: Dataset) -> dict[str, int]:
    """How many boxes each class has, the commonest first. Empty without `boxes` and their `labels`."""
    if "labels" not in dataset.columns or not _of_kind(dataset, "boxes"):
        return {}
    source = dataset.source("labels")
    labels = source.column.unpadded(source.locate(np.arange(len(dataset))))[0]
    ids, counts = np.unique(labels, return_counts=True)
    names, found = dict(enumerate(source.column.classes or [])), dict[str, int]()
    for place in np.argsort(-counts, kind="stable"):
        name = names.get(ids[place], str(ids[place]))
        found[name] = found.get(name, 0) + int(counts[place])
    return found


def target_problems(dataset: Dataset, rows: Array) -> list[tuple[int, str]]:
    """(row, message) for each of `rows` with a box that is empty or outside its image, or a mask of another size.

    Rows whose image cannot be read are passed over.
    """
    boxes, masks = _of_kind(dataset, "boxes"), _of_kind(dataset, "mask")
    if "image" not in dataset.columns or not (boxes or masks):
        return []
    image = dataset.source("image")
    shown = look_at(image, rows)
    places = np.arange(len(rows))
    found = [
        problem for name in boxes for problem in _box_problems(dataset.source(name), rows, shown, places)
    ]
    found += [
        problem for name in masks for problem in _mask_problems(name, dataset.source(name), rows, shown)
    ]
    located = image.locate(rows)
    named = [
        (place, image.column.describe(int(located[place])), why)
        for place, why in found
        if place not in shown.errors
    ]
    return sorted(
        (int(rows[place]), why if why.startswith(name) else f"{name}: {why}") for place, name, why in named
    )


def _of_kind(dataset: Dataset, kind: str) -> list[str]:
    return [name for name in dataset.columns if dataset.source(name).column.kind == kind]


def _box_problems(source: Source, rows: Array, shown: Shown, places: Array) -> list[tuple[int, str]]:
    try:
        boxes, counts = source.column.unpadded(source.locate(rows[places]))
    except DataError as error:
        if len(places) == 1:
            return [(int(places[0]), str(error))]
        halves = np.array_split(places, 2)
        return [problem for half in halves for problem in _box_problems(source, rows, shown, half)]
    owners, found = places.repeat(counts), []
    limits = np.tile(shown.sizes[owners, ::-1], 2) + _TOLERANCE
    outside = ((boxes < -_TOLERANCE) | (boxes > limits)).any(axis=1)
    empty = (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    for faulty, fault in [(outside, "reaches outside its image of {1} x {0}"), (empty, "is empty")]:
        having, firsts = np.unique(owners[faulty], return_index=True)
        for place, box in zip(having.tolist(), boxes[faulty][firsts], strict=True):
            edges = ", ".join(f"{edge:g}" for edge in box)
            found.append((place, f"the box ({edges}) {fault.format(*shown.sizes[place])}"))
    return found


def _mask_problems(name: str, source: Source, rows: Array, shown: Shown) -> list[tuple[int, str]]:
    masks = look_at(source, rows)
    stored = turned_sizes(shown.sizes, EXIF_TURNS[shown.orientations])
    misfits = (masks.sizes != shown.sizes).any(axis=1) & (masks.sizes != stored).any(axis=1)
    return [
        (
            place,
            f"its {name} is {masks.sizes[place, 1]} x {masks.sizes[place, 0]}, but it is {width} x {height}",
        )
        for place, (height, width) in enumerate(shown.sizes.tolist())
        if misfits[place] and place not in masks.errors
    ]
