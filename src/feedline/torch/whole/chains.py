"""The torchvision chains that the engine reproduces to the last bit, with PyTorch's own draws."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.torch.recording import levels, libraries
from feedline.torch.whole import draws
from feedline.torch.whole.draws import Draw, DrawnCrop, DrawnFlip
from feedline.torch.whole.watching import Look, looks_at, looks_into
from feedline.transforms import plans as p
from feedline.transforms.geometry import Pad
from feedline.transforms.planner import BYTES, Planner, Shapes
from feedline.transforms.translation import Translation, stock_name
from feedline.transforms.translation_rules import Form, Untranslatable, is_second_version

_FLIPS = {"RandomHorizontalFlip": p.FLIP_COLUMNS, "RandomVerticalFlip": p.FLIP_ROWS}
_ON_VALUES = ("ToDtype", "ConvertImageDtype", "Normalize", "ToPureTensor", "Identity")
_ON_ANY = (*_ON_VALUES, "ToTensor", "PILToTensor", "ToImage", "RandomCrop", "CenterCrop", "Pad", "RGB")
_ON_PILLOW = ("Resize", "Grayscale", "ImageClassification")
_HIDDEN_SETTINGS = ("_fill", "_forward_hooks", "_forward_pre_hooks", "_modules")
_MOST_KEYS_PLANNED = 1 << 13

Shape = tuple[int, int, int]


class StockChain:
    def __init__(self, transform: Any, shape: Shape | None) -> None:
        """`shape` is the images' height, width and channels, or None for photographs of any size."""
        self.steps: list[Any] = []
        self.draws: tuple[Draw, ...] = ()
        self.levels: levels.Levels | None = None
        """What the rendered bytes become, where the engine's own division by 255 would round otherwise."""
        self.gives_plain_samples = False
        """Whether a sample is a compact tensor of no subclass, as a row of a batch is."""
        self._shape, self._translation = shape, Translation(strict=True)
        for item in _flattened(transform):
            self._add(stock_name(item), item)
        if self._translation.form is Form.PILLOW:
            raise Untranslatable("the transform gives Pillow images rather than tensors")
        if self.draws and (shape is None or not draws.match_pytorchs()):
            raise Untranslatable("its draws cannot be made in bulk")
        self.kind = "uint8" if self._translation.form is Form.BYTES else "float32"
        self.dtype = self.kind if self.levels is None else "uint8"
        """What the engine renders."""
        planner = self._planned()
        self.result_shape = planner.channels, int(planner.heights[0]), int(planner.widths[0])

    def plan(self, keys: Array) -> p.Plan:
        """For images of one size. Planning takes far longer than rendering a few, so it is done for all keys."""
        if self._plan_of_every_key is None:
            return self._planned(keys).finish(np.dtype(self.dtype))
        return self._plan_of_every_key[keys.view(np.int64)]  # type: ignore[index]

    @functools.cached_property
    def _plan_of_every_key(self) -> p.Plan | None:
        if (count := draws.outcomes_of(self.draws)) > _MOST_KEYS_PLANNED:
            return None
        return self._planned(np.arange(count, dtype=np.uint64)).finish(np.dtype(self.dtype))

    def _add(self, name: str, item: Any) -> None:
        form = self._translation.form
        if name not in (*_FLIPS, *_ON_ANY, *(_ON_PILLOW if form is Form.PILLOW else ())):
            raise Untranslatable(f"{name} is not reproduced in bulk")
        steps = self._translation.of(item)
        if name not in _ON_VALUES:
            self.gives_plain_samples = name == "ToTensor"
        if form is Form.BYTES and self._translation.form is Form.FLOATS and is_second_version(item):
            self.levels = levels.unchanged(self._planned().channels)
        if name in _FLIPS:
            below = math.ceil(float(np.float32(item.p)) * draws.UNIT)
            self.steps.append(DrawnFlip(_FLIPS[name], self._draw(draws.UNIT, below)))
        elif self.levels is not None:
            if name not in _ON_VALUES:
                raise Untranslatable(f"{name} follows a conversion to floats")
            self.levels = levels.Levels(item(self.levels.table.clone()))
        elif min(getattr(steps[0] if steps else None, "padding", None) or [0]) < 0:
            raise Untranslatable(f"{name} has negative padding")
        elif name == "RandomCrop":
            self._add_crop(steps[0], is_second_version(item))
        else:
            self.steps += steps

    def _add_crop(self, crop: Any, draws_each_side_alone: bool) -> None:
        if crop.padding is not None:
            self.steps.append(Pad(crop.padding, crop.fill, crop.padding_mode))
        planner = self._planned()
        spare = int(planner.heights[0]) - crop.size[0], int(planner.widths[0]) - crop.size[1]
        if self._shape is None or min(spare) < 0:
            raise Untranslatable("RandomCrop does not fit in images of one size")
        top, left = (
            self._draw(side + 1) if (side if draws_each_side_alone else any(spare)) else None
            for side in spare
        )
        self.steps.append(DrawnCrop(crop.size, top, left))

    def _draw(self, modulus: int, below: int = -1) -> Draw:
        draw = Draw(modulus, draws.outcomes_of(self.draws), below)
        if draw.unit * draw.outcomes >= 1 << 63:
            raise Untranslatable("it draws more than a sample's key holds")
        self.draws += (draw,)
        return draw

    def _planned(self, keys: Array | None = None) -> Planner:
        """The steps so far, by default for one image."""
        *size, channels = self._shape or (1024, 1024, 3)
        keys = np.zeros(1, np.uint64) if keys is None else keys
        planner = Planner(keys, Shapes(np.tile(size, (len(keys), 1)), channels, BYTES))
        planner.apply(self.steps)
        return planner


class _Snapshot:
    """A chain, equal to any other with the same classes and settings as it has now."""

    def __init__(self, transform: Any) -> None:
        self.transform, self._settings = transform, tuple(map(_settings, _flattened(transform)))

    def __hash__(self) -> int:
        return len(self._settings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Snapshot) and self._settings == other._settings


def chain_of(transform: Any, shape: Shape | None) -> StockChain:
    """As the transform is at this moment. Raises Untranslatable."""
    if not libraries.are_untouched() or torch.get_default_dtype() != torch.float32:
        raise Untranslatable("Pillow, torchvision or the default dtype has been changed")
    chain = _chain_of(_Snapshot(transform), shape)
    if isinstance(chain, str):
        raise Untranslatable(chain)
    return chain


def looks_at_chain(transform: Any) -> Iterator[Look]:
    """At all that `chain_of` has gone by."""
    yield from libraries.looks()
    yield lambda: [torch.get_default_dtype()]
    waiting = [transform]
    while waiting:
        item = waiting.pop()
        yield from looks_at(item, "forward" if isinstance(item, torch.nn.Module) else "__call__")
        for value in _setting_values(item):
            yield from looks_into(value)
        waiting += _parts(item) or ()


@functools.lru_cache(32)
def _chain_of(snapshot: _Snapshot, shape: Shape | None) -> StockChain | str:
    try:
        return StockChain(snapshot.transform, shape)
    except (RuntimeError, TypeError, ValueError) as reason:
        return str(reason)
    finally:
        snapshot.transform = None


def _flattened(transform: Any) -> Iterator[Any]:
    if transform is None:
        return
    if (parts := _parts(transform)) is not None:
        for item in parts:
            yield from _flattened(item)
    elif type(transform).__name__ in (*_FLIPS, *_ON_ANY, *_ON_PILLOW):
        yield transform
    else:
        raise Untranslatable(f"{type(transform).__name__} is not reproduced in bulk")


def _parts(transform: Any) -> Any:
    """The steps of a chain, and None for a single step."""
    if type(transform).__name__ not in ("Compose", "Sequential"):
        return None
    return transform.transforms if stock_name(transform) == "Compose" else transform


def _setting_values(item: Any) -> list[Any]:
    return [value for name, value in vars(item).items() if name[0] != "_" or name in _HIDDEN_SETTINGS]


def _settings(item: Any) -> tuple[Any, ...]:
    kind = type(item)
    return (
        kind,
        kind.__call__,
        getattr(kind, "forward", None),
        getattr(kind, "transform", None),
        *map(_copied, _setting_values(item)),
    )


def _copied(value: Any) -> Any:
    if isinstance(value, np.ndarray | torch.Tensor):
        return value.tolist()
    if isinstance(value, dict):
        return list(map(_copied, value.items()))
    return list(map(_copied, value)) if isinstance(value, list | tuple) else value
