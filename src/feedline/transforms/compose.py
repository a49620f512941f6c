"""Transforms that hold other transforms, or users' own code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from feedline.transforms.base import BatchTransform, Transform
from feedline.transforms.planner import Planner


@dataclass(frozen=True)
class Compose(Transform):
    """One transform after another. A plain list does the same."""

    transforms: Any

    def __post_init__(self) -> None:
        self._settle(transforms=tuple(flattened(self.transforms)))

    def plan(self, planner: Planner) -> None:
        planner.apply(self.transforms)

    def parts(self) -> tuple[Transform, ...]:
        return self.transforms


@dataclass(frozen=True)
class Lambda(Transform):
    """Call `function(image, rng)` on each (H, W, C) array, and go on with the array that it returns.

    The image is the function's own to change. It has the source's dtype, or float32 after Normalize. `rng`
    is a NumPy Generator seeded for this sample. Calls come from several threads, ahead of the loop.
    """

    function: Callable[..., Any]
    aligned: bool = False
    random = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"Lambda needs a function of (image, rng), not {self.function!r}")

    def plan(self, planner: Planner) -> None:
        planner.call(self.function, self.aligned)


@dataclass(frozen=True, init=False)
class Views(Transform):
    """Make `image` a tuple, with one independently augmented view for each chain.

    What comes before it in a chain is shared by the views. What comes after is drawn for each.
    """

    chains: tuple[tuple[Transform, ...], ...]
    random = True

    def __init__(self, *chains: Any) -> None:
        if not chains:
            raise ValueError("Views needs a chain for each view, as in T.Views(augment, augment)")
        self._settle(chains=tuple(per_image("Views", chain) for chain in chains))

    def plan(self, planner: Planner) -> None:
        planner.scope = planner.view + 1
        planner.apply(self.chains[planner.view])

    def parts(self) -> tuple[Transform, ...]:
        return tuple(transform for chain in self.chains for transform in chain)


def flattened(transform: Any) -> list[Transform | BatchTransform]:
    """None, one transform, or lists and Composes of them to any depth, as a flat list of our own."""
    items = list(_unnested(transform))
    foreign = [item for item in items if not isinstance(item, Transform | BatchTransform)]
    if not foreign:
        return items
    # The translation builds transforms that are themselves made with this function.
    from feedline.transforms.translation import Translation, is_from_torch
    from feedline.transforms.translation_rules import Untranslatable

    advice = "Wrap your own function as T.Lambda(lambda image, rng: ...)"
    for item in foreign:
        if not is_from_torch(item):
            raise TypeError(f"{item!r} is not a Feedline transform, nor one of torchvision's. {advice}")
    try:
        return Translation(strict=False).of_all(items)
    except Untranslatable as error:
        raise TypeError(f"the torchvision chain cannot be translated exactly: {error}. {advice}") from None


def _unnested(transform: Any) -> Iterator[Any]:
    if isinstance(transform, Compose):
        yield from transform.transforms
    elif isinstance(transform, list | tuple):
        for item in transform:
            yield from _unnested(item)
    elif isinstance(transform, type):
        raise TypeError(f"{transform.__name__} is a class: call it, as in T.{transform.__name__}()")
    elif transform is not None:
        yield transform


def per_image(owner: str, transform: Any) -> tuple[Transform, ...]:
    """`flattened`, for the inside of another transform, where batch transforms and views have no meaning."""
    transforms = []
    for item in flattened(transform):
        if isinstance(item, BatchTransform | Views):
            raise TypeError(f"{type(item).__name__} cannot go inside {owner}: put it in the outermost chain")
        transforms.append(item)
    return tuple(transforms)
