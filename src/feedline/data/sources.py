"""What a data set does to its columns: takes new ones in, derives some from others, maps and resizes them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from feedline.columns.coerce import MASK_NAMES, with_kind_of_name, with_kind_of_size
from feedline.columns.column import Source
from feedline.columns.derived import Lengths
from feedline.columns.rows import image_of

Sources = Mapping[str, Source]


def taken_in(sources: Sources, new: Iterable[str]) -> dict[str, Source]:
    """With the `new` columns of the kinds that their names imply, and placed on the image."""
    held = dict(sources)
    for name in sorted(new, key=lambda name: name != "image"):
        beside_image = name in MASK_NAMES and image_of(held) is not None
        held[name] = held[name]._replace(column=with_kind_of_name(name, held[name].column, beside_image))
    image = image_of(held)
    for name in new:
        if image is not None:
            held[name] = held[name]._replace(column=with_kind_of_size(name, held[name].column, image.column))
        if image is not None and held[name].rows is None:
            held[name] = Source(held[name].column.on_image(image), None)
    return held


def derived(sources: Sources, name: str) -> Source | None:
    """The column "path", "size" or "NAME_length", if there is something to derive it from."""
    image, measured = image_of(sources), sources.get(name.removesuffix("_length"))
    if image is not None and (name == "size" or (name == "path" and image.column.decoded)):
        from feedline.columns.images import ImagePaths, ImageSizes

        return Source((ImageSizes if name == "size" else ImagePaths)(image.column), image.rows)
    # Rows that happen to be of one length are not stored as ragged.
    if measured is not None and (measured.column.ragged or measured.column.shape):
        return Source(Lengths(measured.column), measured.rows)
    return None


def mapped(
    sources: Sources, inputs: Sources, index: Source, function: Callable[..., Any], batched: bool
) -> dict[str, Source]:
    """`sources`, with the columns that `function` makes of `inputs` added or replaced."""
    from feedline.columns.computed import Computation

    kinds = {name: column.kind for name, (column, _) in sources.items() if column.kind != "values"}
    image = image_of(sources)
    made = Computation(function, inputs, index, _takes_rng(function), batched).columns(kinds, image)
    if not made:
        raise ValueError("the function returned no columns: it must return a dict of the new ones")
    result = {**sources, **{name: Source(column, None) for name, column in made.items()}}
    masks = [name for name, kind in kinds.items() if kind == "mask" and name not in made]
    if masks and image is not None and image.column.decoded and image is not image_of(result):
        # The function's pictures no longer say how EXIF had turned them, so the masks are turned beforehand.
        stored = {name: source for name, source in sources.items() if name in masks or source is image}
        upright = Computation(_Only(masks), stored, index).columns(kinds)
        result.update({name: Source(column, None) for name, column in upright.items()})
    return result


def resized(sources: Sources, max_side: int) -> dict[str, Source]:
    """With the image shrunk, and whatever lies on it."""
    from feedline.columns.points import Rescaled
    from feedline.columns.resized import ResizedImages

    if (image := image_of(sources)) is None:
        raise ValueError(f"there is no image to resize among the columns {list(sources)}")
    result, smaller = dict(sources), Source(ResizedImages(image.column, max_side), image.rows)
    for name, source in sources.items():
        if source is image:
            result[name] = smaller
        elif source.column.kind == "mask":
            result[name] = Source(ResizedImages(source.column, max_side), source.rows)
        elif source.column.kind in ("boxes", "keypoints"):
            result[name] = Source(Rescaled(source, image, smaller), None)
        elif source.column.kind == "instances":
            raise ValueError(f"the instance masks in {name!r} cannot be stored smaller: use T.Resize instead")
    return result


class _Only:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in self._names}


def _takes_rng(function: Callable[..., Any]) -> bool:
    """A second parameter with a default, as in `lambda row, k=k`, is the function's own unless it is `rng`."""
    if not callable(function):
        raise TypeError(f"map takes a function of a row, not {function!r}")
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Built-in functions may have no signature.
        return False
    positional = [
        each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return len(positional) > 1 and (
        positional[1].name == "rng" or positional[1].default is inspect.Parameter.empty
    )
