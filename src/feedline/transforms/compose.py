"""Transforms that hold other transforms, or users' own code."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.transforms.base import BatchTransform, Transform
from feedline.transforms.planner import Planner

Steps: TypeAlias = Transform | BatchTransform | Callable[..., Any] | Sequence["Steps"] | None
"""A transform of ours, torchvision's or MindSpore's, or lists of them."""

WRAP_IT = "Wrap your own function as T.Lambda(lambda image, rng: ...)"
_LIBRARIES = ("torchvision.", "torch.nn.", "mindspore.")


@dataclass(frozen=True)
class Compose(Transform):
    """One transform after another. A plain list does the same.

    Parameters
    ----------
    transforms : sequence of transforms
        Ours, torchvision's or MindSpore's.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.Compose([T.Resize(10), T.CenterCrop(8)])))).image.shape
    (1, 3, 8, 8)
    """

    transforms: Sequence[Any]

    def __post_init__(self) -> None:
        self._settle(transforms=tuple(flattened(self.transforms)))

    def plan(self, planner: Planner) -> None:
        planner.apply(self.transforms)

    def parts(self) -> tuple[Transform, ...]:
        return tuple(self.transforms)


@dataclass(frozen=True)
class Lambda(Transform):
    """Call your own function on each image, and go on with the array that it returns.

    Masks, boxes and keypoints cannot follow what it does, so where there are any, a function that moves or resizes
    the image is refused. To tell, it may also be called on a test pattern.

    Parameters
    ----------
    function : callable
        ``function(image, rng)`` gets an (H, W, C) array that is its own to change: of the source's
        dtype, or float32 after Normalize. `rng` is a NumPy Generator seeded for this sample. Calls come
        from several threads, ahead of the loop.
    aligned : bool
        Your word that each result shows the same scene as its image, edge to edge. Nothing is checked
        then, and targets are resized along with it.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.Lambda(lambda image, rng: image[..., :1])))).image.shape
    (1, 1, 20, 30)
    """

    function: Callable[[Array, np.random.Generator], Array]
    aligned: bool = False
    random = True

    def __post_init__(self) -> None:
        if not callable(self.function) or not _takes_two(self.function):
            raise TypeError(f"Lambda needs a function of (image, rng), not {self.function!r}")

    def plan(self, planner: Planner) -> None:
        planner.call(self.function, self.aligned)


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # Built-in functions may have no signature.
        pass
    return True


@dataclass(frozen=True, init=False)
class Views(Transform):
    """Make `image` a tuple, with one independently augmented view for each chain.

    What comes before it in a chain is shared by the views. What comes after is drawn for each.

    Parameters
    ----------
    *chains : transform or list of transforms
        What makes each view.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> batch = next(iter(fl.Loader(data, 1, transform=T.Views(T.RandomCrop(16), T.RandomCrop(8)))))
    >>> [view.shape for view in batch.image]
    [(1, 3, 16, 16), (1, 3, 8, 8)]
    """

    chains: tuple[tuple[Transform, ...], ...]
    random = True

    def __init__(self, *chains: Steps) -> None:
        if not chains:
            raise ValueError("Views needs a chain for each view, as in T.Views(augment, augment)")
        self._settle(chains=tuple(per_image("Views", chain) for chain in chains))

    def plan(self, planner: Planner) -> None:
        planner.scope = planner.view + 1
        planner.apply(self.chains[planner.view])

    def parts(self) -> tuple[Transform, ...]:
        return tuple(transform for chain in self.chains for transform in chain)


def flattened(transform: Steps) -> list[Any]:
    """None, one transform, or lists and Composes of them to any depth, as a flat list.

    Other libraries' transforms stay as they are, until a Chain translates them.
    """
    items = list(_unnested(transform))
    for item in items:
        modules = [kind.__module__ for kind in type(item).__mro__]
        if not isinstance(item, Transform | BatchTransform) and not any(
            m.startswith(_LIBRARIES) for m in modules
        ):
            raise TypeError(
                f"{item!r} is not a Feedline transform, nor one of torchvision's or MindSpore's. {WRAP_IT}"
            )
    return items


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
