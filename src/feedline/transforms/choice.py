"""Applying transforms by chance: for each image, or, where they are batch transforms, for each batch."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.order import streams
from feedline.transforms import arguments
from feedline.transforms.base import BatchTransform, Role, Transform
from feedline.transforms.compose import Compose, Steps, flattened, per_image
from feedline.transforms.planner import Planner

_CHOOSING = streams.stream("batch choice")


@dataclass(frozen=True)
class RandomApply(Transform):
    """Apply all of some transforms by chance, and otherwise none.

    Parameters
    ----------
    transforms : sequence of transforms
        Chance is drawn for each image; or, if they are batch transforms such as MixUp, for each batch.
    p : float
        The probability of doing so.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomApply([T.CenterCrop(8)], 1)))).image.shape
    (1, 3, 8, 8)
    """

    transforms: Sequence[Any]
    p: float = 0.5
    random = True

    def __new__(cls, transforms: Steps = None, p: float = 0.5) -> Any:
        if chain := _batch_chain("RandomApply", transforms):
            return BatchChoice((chain, ()), (arguments.probability(p), 1 - p))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self._settle(transforms=per_image("RandomApply", self.transforms), p=arguments.probability(self.p))

    def plan(self, planner: Planner) -> None:
        with planner.only(planner.draw(1)[0] < self.p):
            planner.apply(self.transforms)

    def parts(self) -> tuple[Transform, ...]:
        return tuple(self.transforms)


@dataclass(frozen=True)
class RandomChoice(Transform):
    """Apply one of some transforms, drawn for each image or, for batch transforms, for each batch.

    Parameters
    ----------
    transforms : sequence of transforms
        The options, each of which may be a list.
    p : sequence of float, optional
        Their weights. By default each is as likely.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomChoice([T.CenterCrop(8), T.Resize((8, 8))])))).image.shape
    (1, 3, 8, 8)
    """

    transforms: Sequence[Any]
    p: Sequence[float] | None = None
    random = True

    def __new__(cls, transforms: Steps = None, p: Sequence[float] | None = None) -> Any:
        if _batch_chain("RandomChoice", transforms):
            chains = tuple(_batch_chain("RandomChoice", option) for option in _options(transforms))
            return BatchChoice(chains, _shares(p, len(chains)))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        chains = [per_image("RandomChoice", option) for option in _options(self.transforms)]
        self._settle(transforms=tuple(chain[0] if len(chain) == 1 else Compose(chain) for chain in chains))
        self._settle(p=_shares(self.p, len(chains)))

    def plan(self, planner: Planner) -> None:
        chosen = _picks(self.p or (), planner.draw(1)[0])
        for option, transform in enumerate(self.transforms):
            with planner.only(chosen == option):
                planner.apply([transform])

    def parts(self) -> tuple[Transform, ...]:
        return tuple(self.transforms)


@dataclass(frozen=True)
class BatchChoice(BatchTransform):
    """What RandomChoice and RandomApply become when they hold batch transforms: one chain for each batch."""

    chains: tuple[tuple[BatchTransform, ...], ...]
    p: tuple[float, ...]

    @property
    def mixes_samples(self) -> bool:  # type: ignore[override]
        return any(transform.mixes_samples for transform in itertools.chain(*self.chains))

    def for_batches_of(self, roles: Mapping[str, Role]) -> Self:
        chains = tuple(tuple(transform.for_batches_of(roles) for transform in chain) for chain in self.chains)
        return BatchTransform.for_batches_of(replace(self, chains=chains), roles)

    def choose(self, keys: Array) -> list[tuple[BatchTransform, Array]]:
        """The transforms that this batch gets, each with its keys."""
        option = _picks(self.p, streams.draws(keys[:1], _CHOOSING, 1)[0]).sum()
        return [
            (transform, streams.keys_each(keys, np.full(len(keys), place)))
            for place, transform in enumerate(self.chains[option])
        ]

    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        for transform, own_keys in self.choose(keys):
            batch = transform.apply(batch, own_keys)
        return self.passed_over(batch)

    def passed_over(self, batch: dict[str, Array]) -> dict[str, Array]:
        for transform in itertools.chain(*self.chains):
            batch = transform.passed_over(batch)
        return batch


def _batch_chain(owner: str, transforms: Any) -> tuple[BatchTransform, ...]:
    """Empty unless they are batch transforms."""
    items = flattened(transforms)
    if not all(isinstance(item, Transform | BatchTransform) for item in items):
        return ()  # They are looked at again once they have been translated.
    chain = tuple(item for item in items if isinstance(item, BatchTransform))
    if 0 < len(chain) < len(items):
        raise TypeError(
            f"{type(chain[0]).__name__} works on whole batches, so it cannot share a {owner} with "
            "transforms of single images"
        )
    return chain


def _options(transforms: Any) -> list[Any]:
    if not isinstance(transforms, list | tuple) or not transforms:
        raise TypeError(f"RandomChoice needs a list of transforms to choose from, not {transforms!r}")
    return list(transforms)


def _shares(p: Any, count: int) -> tuple[float, ...]:
    weights = (1.0,) * count if p is None else arguments.finite("p", p)
    if len(weights) != count or min(weights) < 0 or not any(weights):
        raise ValueError(f"p must be {count} weights, none negative and not all zero, not {p!r}")
    return tuple(weight / sum(weights) for weight in weights)


def _picks(shares: Sequence[float], draws: Array) -> Array:
    ends = np.cumsum(shares)
    return (ends / ends[-1]).searchsorted(draws, side="right")
