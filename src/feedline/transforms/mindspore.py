"""MindSpore's vision transforms as ours. Objects are told by where their code comes from, so nothing is imported.

MindSpore computes with OpenCV on arrays, which does not antialias, and with Pillow after `Decode(to_pil=True)`
or `ToPIL`. Its pixels stay on a scale of 0..255 until a transform says otherwise.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.transforms import colour, degrading, geometry, resizing, tone, warps
from feedline.transforms.base import Transform
from feedline.transforms.choice import RandomApply, RandomChoice
from feedline.transforms.moves import NO_FILL
from feedline.transforms.planner import Planner
from feedline.transforms.plans import CONSTANT
from feedline.transforms.translation_rules import Untranslatable

_ONLY_A_CHANCE: dict[str, Callable[[float], Transform]] = {
    "RandomHorizontalFlip": geometry.RandomHorizontalFlip,
    "RandomVerticalFlip": geometry.RandomVerticalFlip,
    "RandomGrayscale": tone.RandomGrayscale,
    "RandomInvert": tone.RandomInvert,
}
_ON_PILLOW = {"NEAREST": "nearest", "BILINEAR": "bilinear", "BICUBIC": "bicubic"}


@dataclass(frozen=True)
class Rescale(Transform):
    """value * factors + shifts, where 8-bit values run from 0 to 255."""

    factors: tuple[float, ...]
    shifts: tuple[float, ...]

    def plan(self, planner: Planner) -> None:
        factors = np.array(self.factors) * (255 if planner.in_levels else 1)
        planner.normalize((-np.array(self.shifts) / factors).tolist(), (1 / factors).tolist())

    def then(self, other: "Rescale") -> "Rescale":
        factors = np.array(other.factors)
        return _rescale(factors * self.factors, factors * self.shifts + other.shifts)


@dataclass(frozen=True)
class Crop(Transform):
    """A rectangle at a fixed corner; or at the centre, which MindSpore rounds down."""

    size: tuple[int, int]
    corner: tuple[int, int] | None = None

    def plan(self, planner: Planner) -> None:
        height, width = self.size
        if self.corner is None:
            down, across = np.maximum(height - planner.heights, 0), np.maximum(width - planner.widths, 0)
            planner.pad((across + 1) // 2, (down + 1) // 2, across // 2, down // 2, CONSTANT, NO_FILL)
        top, left = self.corner or ((planner.heights - height) // 2, (planner.widths - width) // 2)
        fits = (top + height <= planner.heights) & (left + width <= planner.widths)
        planner.require(fits, lambda _: f"{self.size} at {self.corner} reaches outside the image")
        planner.crop(top, left, height, width)


class MindSporeTranslation:
    """Follows one chain from its start."""

    def __init__(self) -> None:
        self._on_pillow = False

    def of_all(self, items: Iterable[Any]) -> list[Transform]:
        return merged([step for item in items for step in self.of(item)])

    def of(self, item: Any) -> list[Transform]:
        kind = type(item)
        if not kind.__module__.startswith("mindspore.dataset."):
            raise Untranslatable(
                f"the transform {getattr(item, '__name__', kind.__name__)} is not one of MindSpore's"
            )
        try:
            return self._structure(kind.__name__, item)
        except Untranslatable:
            raise
        except (TypeError, ValueError) as error:
            raise Untranslatable(f"{kind.__name__}: {error}") from None

    def _structure(self, name: str, item: Any) -> list[Transform]:
        if name == "Compose":
            return self.of_all(item.transforms)
        if name == "RandomApply":
            return [RandomApply(self.of_all(item.transforms), item.prob)]
        if name == "RandomChoice":
            return [RandomChoice([self.of(option) for option in item.transforms])]
        if name in ("Decode", "ToPIL", "HWC2CHW"):
            # The loader decodes, and puts channels first.
            self._on_pillow = name == "ToPIL" or (name == "Decode" and item.to_pil)
            return []
        if name in ("Rescale", "Normalize", "ToTensor", "TypeCast", "ToType"):
            self._on_pillow = False
            return [_scaling(name, item)]
        return [self._geometry(name, item) or _colour(name, item)]

    def _geometry(self, name: str, item: Any) -> Transform | None:
        match name:
            case "Resize":
                return resizing.Resize(item.py_size, **self._sampling(item.interpolation))
            case "RandomResizedCrop" | "RandomCropDecodeResize":
                if item.max_attempts != geometry.ATTEMPTS:
                    raise ValueError(f"only max_attempts={geometry.ATTEMPTS} is translated")
                sampling = self._sampling(item.interpolation)
                return resizing.RandomResizedCrop(item.size, item.scale, item.ratio, **sampling)
            case "CenterCrop":
                size = item.size[0], item.size[-1]
                return geometry.CenterCrop(size) if self._on_pillow else Crop(size)
            case "Crop":
                return Crop((item.size[0], item.size[-1]), tuple(item.coordinates))
            case "Pad":
                return geometry.Pad(item.padding, _fill(item), item.padding_mode.value)
            case "RandomCrop":
                mode = item.padding_mode.value
                return geometry.RandomCrop(item.size, item.padding, item.pad_if_needed, _fill(item), mode)
            case "HorizontalFlip" | "VerticalFlip":
                return _ONLY_A_CHANCE[f"Random{name}"](1.0)
            case "RandomRotation":
                if item.resample.name not in _ON_PILLOW or item.expand or item.py_center is not None:
                    raise ValueError(
                        "only a turn about the centre, without expand, by a plain filter is translated"
                    )
                return warps.RandomRotation(item.degrees, _ON_PILLOW[item.resample.name], fill=_fill(item))
        return None

    def _sampling(self, mode: Any) -> dict[str, Any]:
        if self._on_pillow and mode.name in _ON_PILLOW:
            return {"interpolation": _ON_PILLOW[mode.name]}
        if mode.name == "PILCUBIC":
            return {"interpolation": "bicubic"}
        if mode.name == "BILINEAR":
            return {"interpolation": "bilinear", "antialias": False}
        raise ValueError(f"Inter.{mode.name} has no equivalent: use Inter.BILINEAR or Inter.PILCUBIC")


def is_from_mindspore(item: Any) -> bool:
    """Also true of subclasses, so that they are refused for the right reason."""
    return any(kind.__module__.startswith("mindspore.") for kind in type(item).__mro__)


def merged(steps: list[Any]) -> list[Any]:
    """With each run of rescalings as one, which costs one pass."""
    result: list[Any] = []
    for step in steps:
        if isinstance(step, Rescale) and result and isinstance(result[-1], Rescale):
            step = result.pop().then(step)
        result.append(step)
    return result


def _colour(name: str, item: Any) -> Transform:
    if name in _ONLY_A_CHANCE:
        return _ONLY_A_CHANCE[name](item.prob)
    match name:
        case "RandomColorAdjust":
            return colour.ColorJitter(item.brightness, item.contrast, item.saturation, item.hue)
        case "Grayscale":
            return colour.Grayscale(item.num_output_channels)
        case "Invert":
            return tone.RandomInvert(1.0)
        case "RandomErasing":
            return degrading.RandomErasing(item.prob, item.scale, item.ratio, item.value)
    raise Untranslatable(f"{name} has no equivalent in Feedline")


def _scaling(name: str, item: Any) -> Rescale:
    if name == "Rescale":
        return _rescale(item.rescale, item.shift)
    if name == "Normalize":
        return _rescale(1 / np.array(item.std), -np.array(item.mean) / item.std)
    if (dtype := item.output_type if name == "ToTensor" else item.data_type) != "float32":
        raise ValueError(f"it converts to {dtype}, where only float32 is translated")
    return _rescale(1 / 255 if name == "ToTensor" else 1, 0)


def _rescale(factors: Any, shifts: Any) -> Rescale:
    factors, shifts = np.broadcast_arrays(np.atleast_1d(factors), shifts)
    if not factors.all():
        raise ValueError("it multiplies by zero")
    return Rescale(tuple(factors.tolist()), tuple(shifts.tolist()))


def _fill(item: Any) -> Any:
    """MindSpore repeats one number three times, which would not suit a grey image."""
    return item.fill_value[0] if len(set(item.fill_value)) == 1 else item.fill_value
