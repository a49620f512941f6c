"""Our transform for each of torchvision's, and the kinds of image on which the two give the same pixels."""

import dataclasses
import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.transforms import (
    arguments,
    colour,
    degrading,
    detection,
    geometry,
    mixing,
    policies,
    resizing,
    scaling,
    tone,
    warps,
)
from feedline.transforms.base import BatchTransform, Transform
from feedline.transforms.planner import Planner


class Untranslatable(ValueError):
    """Feedline cannot reproduce something of PyTorch's exactly. The message is a clause that names it."""


class Form(enum.Enum):
    PILLOW = "Pillow images"
    BYTES = "uint8 tensors"
    FLOATS = "float tensors"


@dataclass(frozen=True)
class RGB(Transform):
    """Repeat a grey image's channel three times."""

    def plan(self, planner: Planner) -> None:
        if planner.channels == 1:
            planner.set_channels(3)


def _rules(forms: tuple[Form, ...], *kinds: Any) -> dict[str, tuple[Any, tuple[Form, ...]]]:
    return {kind.__name__: (kind, forms) for kind in kinds}


# These give the same values whether they work on bytes or on floats, so bytes are converted last.
SAME_ON_ANY = _rules(
    tuple(Form),
    *(geometry.CenterCrop, geometry.Pad, geometry.RandomCrop),
    *(geometry.RandomHorizontalFlip, geometry.RandomVerticalFlip),
    *(detection.RandomIoUCrop, detection.RandomZoomOut, detection.SanitizeBoundingBoxes),
    *(RGB, colour.Normalize, degrading.RandomErasing, mixing.MixUp, mixing.CutMix),
)
RULES = {
    **SAME_ON_ANY,
    **_rules(
        tuple(Form),
        *(resizing.Resize, resizing.RandomResizedCrop, degrading.GaussianBlur, degrading.GaussianNoise),
        *(scaling.ScaleJitter, scaling.RandomShortestSize, scaling.RandomResize),
        *(tone.RandomInvert, tone.RandomSolarize),
    ),
    **_rules((Form.PILLOW, Form.BYTES), tone.RandomPosterize, tone.RandomEqualize),
    # On uint8 tensors torchvision rounds in other places than Pillow does.
    **_rules(
        (Form.PILLOW, Form.FLOATS),
        *(colour.ColorJitter, colour.Grayscale, tone.RandomGrayscale),
        *(tone.RandomAutocontrast, tone.RandomAdjustSharpness, detection.RandomPhotometricDistort),
    ),
    # On tensors it samples a grid, with other centres and edges.
    **_rules(
        (Form.PILLOW,),
        *(warps.RandomRotation, warps.RandomAffine, warps.RandomPerspective),
        *(policies.AutoAugment, policies.RandAugment, policies.TrivialAugmentWide),
    ),
}


def equivalent(name: str, item: Any, form: Form) -> Transform | BatchTransform:
    """Our transforms take torchvision's arguments, and theirs keep them as attributes, with a few changes."""
    kind, forms = RULES[name]
    if form not in forms:
        raise Untranslatable(
            f"{name} has other arithmetic on {form.value} than on Pillow images: put it before the conversion"
        )
    values = {
        field.name: getattr(item, field.name)
        for field in dataclasses.fields(kind)
        if hasattr(item, field.name)
    }
    try:
        if "fill" in values:
            values["fill"] = _fill(getattr(item, "_fill", {"others": item.fill}), form)
        if "antialias" in values:
            _check_resizing(item, form)
            values["antialias"] = True
        if name == "RandomCrop" and is_second_version(item) and item.padding:
            values["padding"] = _padding_in_one_go(item)
        if name == "RandomAffine":
            values["v2"] = is_second_version(item)
        if name == "RandomIoUCrop":
            values["sampler_options"] = item.options
        if name == "RandomErasing" and item.value is None:
            values["value"] = "random"
        if name == "RandomErasing" and values["value"] == "random" and form is Form.BYTES:
            raise ValueError("random values wrap around on uint8 tensors")
        if name == "GaussianNoise" and not item.clip and form is Form.BYTES:
            raise ValueError("without clip, values wrap around on uint8 tensors")
        if name in ("MixUp", "CutMix"):
            if getattr(item._labels_getter, "__name__", "") != "_find_labels_default_heuristic":
                raise ValueError("it has a labels_getter")
            values["alpha"] = float(item._dist.concentration1)  # It never reads `alpha` again.
        return kind(**values)
    except (TypeError, ValueError) as error:
        raise Untranslatable(f"{name}: {error}") from None


def leaves_unit_range(step: Any) -> bool:
    if isinstance(step, degrading.RandomErasing):
        return step.value == "random" or not all(0 <= level <= 1 for level in arguments.listed(step.value))
    overshoots = getattr(step, "interpolation", None) == "bicubic" or not getattr(step, "clip", True)
    return overshoots or isinstance(step, colour.Normalize)


def needs_unit_range(step: Any) -> bool:
    """Outside 0..1, torchvision's results for these are accidents of its formulas."""
    return isinstance(step, tone.RandomAdjustSharpness) or getattr(step, "hue", None) is not None


def is_second_version(item: Any) -> bool:
    return type(item).__module__.startswith("torchvision.transforms.v2")


def _fill(by_type: dict[Any, Any], form: Form) -> arguments.Fill:
    """The second version keeps a fill for each type of input."""
    named = {
        key if isinstance(key, str) else f"{key.__module__.partition('.')[0]}.{key.__name__}": value
        for key, value in by_type.items()
    }
    types = ["PIL.Image"] if form is Form.PILLOW else ["torch.Tensor", "torchvision.Image"]
    found = [named.get(name, named.get("others")) for name in types if named.keys() & {name, "others"}]
    if not found or found[0] != found[-1]:
        raise ValueError(f'its fill does not say what {form.value} get: give their value as "others"')
    image = arguments.fill_of(found[0]).image
    mask = arguments.fill_of(named.get("torchvision.Mask", named.get("others"))).mask
    return arguments.Fill(image if form is Form.FLOATS else tuple(np.trunc(image).tolist()), mask)


def _check_resizing(item: Any, form: Form) -> None:
    """Pillow ignores `antialias`. Tensors have its filters only with it, and other nearest neighbours."""
    if form is Form.PILLOW:
        return
    name = arguments.filter_name(item.interpolation)
    if name not in ("nearest", "bilinear", "bicubic"):
        raise ValueError(f"{name} resizing is reproduced only on Pillow images")
    if name == "nearest":
        raise ValueError("nearest sampling picks other pixels on tensors than on Pillow images")
    if not item.antialias:
        raise ValueError("it resizes tensors without antialiasing: pass antialias=True")
    if name == "bicubic" and form is Form.BYTES:
        raise ValueError("bicubic resizing has other arithmetic on uint8 tensors than on Pillow images")


def _padding_in_one_go(item: Any) -> tuple[int, ...]:
    left, right, top, bottom = item.padding
    if item.pad_if_needed and (item.padding_mode in ("reflect", "symmetric") or min(item.padding) < 0):
        raise ValueError("it joins padding and pad_if_needed into one mirrored or negative pad")
    return left, top, right, bottom
