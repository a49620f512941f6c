"""torchvision's chains as ours. Objects are told by where their code comes from, so nothing is imported.

torchvision computes differently on Pillow images, byte tensors and float tensors, so the translation follows
which of them a sample is at each step. `translation_rules` has the transforms that keep it as it is.
"""

import copy
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from feedline.transforms.base import BatchTransform, Transform
from feedline.transforms.choice import RandomApply, RandomChoice
from feedline.transforms.colour import Normalize, ToTensor
from feedline.transforms.compose import WRAP_IT, Compose, Views
from feedline.transforms.geometry import CenterCrop
from feedline.transforms.mindspore import MindSporeTranslation, is_from_mindspore, merged
from feedline.transforms.planner import Planner
from feedline.transforms.resizing import Resize
from feedline.transforms.translation_rules import (
    RULES,
    SAME_ON_ANY,
    Form,
    Untranslatable,
    equivalent,
    is_second_version,
    leaves_unit_range,
    needs_unit_range,
)

Steps = list[Transform | BatchTransform]

_METHODS = ("__call__", "forward", "transform", "make_params", "get_params")
_CONTAINERS = ("Compose", "Sequential")


@dataclass(frozen=True)
class ToFloats(Transform):
    """Go on in floats, where `ToTensor` would stay with 8-bit arithmetic for as long as it can."""

    def plan(self, planner: Planner) -> None:
        planner.to_floats()


class Translation:
    def __init__(self, strict: bool) -> None:
        """`strict` also refuses what torchvision itself would, such as Normalize without ToTensor."""
        self.form, self._strict = Form.PILLOW, strict
        self._mindspore = MindSporeTranslation()
        self._unbounded_by: str | None = None
        """A step that may have taken floats outside 0..1."""

    def of_all(self, items: Iterable[Any]) -> Steps:
        return [step for item in items for step in self.of(item)]

    def of(self, item: Any) -> Steps:
        if isinstance(item, Transform | BatchTransform) and not self._strict:
            if isinstance(item, ToTensor | Normalize):
                self.form = Form.FLOATS
            return self._ours(item) if _is_foreign(item) else [item]
        if is_from_mindspore(item) and not self._strict:
            return [*self._mindspore.of(item)]
        name = stock_name(item)
        if name in _CONTAINERS:
            return self.of_all(item.transforms if name == "Compose" else item)
        if name == "RandomApply":
            return [RandomApply(self._by_chance(name, item.transforms), item.p)]
        if name == "RandomChoice":
            return [RandomChoice([self._by_chance(name, [option]) for option in item.transforms], item.p)]
        if name == "ImageClassification":
            return self._preset(item)
        if name not in RULES:
            return self._conversion(name, item)
        if name == "Normalize":
            self._expect(name, Form.FLOATS)
            self.form = Form.FLOATS
        elif name in ("RandomErasing", "GaussianNoise"):
            self._expect(name, Form.BYTES, Form.FLOATS)
        elif name in ("MixUp", "CutMix", "RandomIoUCrop", "SanitizeBoundingBoxes"):
            self._expect(name)
        step = equivalent(name, item, self.form)
        if self._unbounded_by and needs_unit_range(step):
            raise Untranslatable(f"{name} is made for values in 0..1: put it before {self._unbounded_by}")
        if self.form is Form.FLOATS and leaves_unit_range(step):
            self._unbounded_by = name
        return [ToFloats(), step] if self.form is Form.FLOATS and name not in SAME_ON_ANY else [step]

    def _ours(self, item: Transform | BatchTransform) -> Steps:
        """One of our containers, which holds other libraries' transforms."""
        if isinstance(item, RandomApply):
            return [RandomApply(self._by_chance("RandomApply", item.transforms), item.p)]
        if isinstance(item, RandomChoice):
            return [
                RandomChoice([self._by_chance("RandomChoice", [each]) for each in item.transforms], item.p)
            ]
        if isinstance(item, Views):
            branches = [copy.deepcopy(self) for _ in item.chains]
            chains = [
                merged(branch.of_all(chain)) for branch, chain in zip(branches, item.chains, strict=True)
            ]
            self.form = branches[0].form
            return [Views(*chains)]
        assert isinstance(item, Compose)
        return self.of_all(item.transforms)

    def _by_chance(self, owner: str, items: Iterable[Any]) -> Steps:
        before, steps = self.form, self.of_all(items)
        if self.form is not before:
            raise Untranslatable(f"{owner} turns only some samples into {self.form.value}")
        return steps

    def _conversion(self, name: str, item: Any) -> Steps:
        if name in ("Identity", "ToPureTensor"):
            return []
        if name in ("ClampBoundingBoxes", "ConvertBoundingBoxFormat") and not self._strict:
            if name == "ConvertBoundingBoxFormat" and str(item.format).upper().rpartition(".")[2] != "XYXY":
                raise Untranslatable(f"{name} asks for {item.format}, but boxes always come out as XYXY")
            return []
        if name in ("ToImage", "PILToTensor"):
            if not is_second_version(item):
                self._expect(name, Form.PILLOW)
            self.form = Form.BYTES if self.form is Form.PILLOW else self.form
            return []
        if name == "ToPILImage":
            if self.form is Form.FLOATS or item.mode is not None:
                raise Untranslatable("ToPILImage converts floats, or to another mode")
            if not is_second_version(item):
                self._expect(name, Form.BYTES)
            self.form = Form.PILLOW
            return []
        if name == "ToTensor":
            if self.form is not Form.PILLOW and is_second_version(item):
                return []  # It lets tensors pass, and does not scale them.
            self._expect(name, Form.PILLOW)
            if self._strict and str(default := sys.modules["torch"].get_default_dtype()) != "torch.float32":
                raise Untranslatable(f"ToTensor gives the default dtype, which is {default}")
        elif name in ("ToDtype", "ConvertImageDtype"):
            self._expect(name, Form.BYTES, Form.FLOATS)
            dtype = _dtype_of_images(item.dtype)
            if dtype == ("torch.float32" if self.form is Form.FLOATS else "torch.uint8"):
                return []
            if dtype != "torch.float32":
                raise Untranslatable(f"{name} converts to {dtype}, where only float32 is translated")
            if not getattr(item, "scale", True):
                raise Untranslatable("ToDtype makes floats in 0..255: pass scale=True")
        else:
            raise Untranslatable(f"{name} has no equivalent in Feedline")
        self.form = Form.FLOATS
        return [ToTensor()]

    def _preset(self, item: Any) -> Steps:
        """What `weights.transforms()` gives for a pretrained classifier."""
        if self.form is not Form.PILLOW:
            raise Untranslatable("ImageClassification is only translated for Pillow images")
        self.form = Form.FLOATS
        resize = Resize(item.resize_size, item.interpolation)
        return [resize, CenterCrop(item.crop_size), ToTensor(), Normalize(item.mean, item.std)]

    def _expect(self, name: str, *forms: Form) -> None:
        if self._strict and self.form not in forms:
            raise Untranslatable(f"{name} does not apply to {self.form.value}")


def translated(items: list[Any]) -> Steps:
    """A user's flat chain, with our transforms in place of torchvision's and MindSpore's."""
    if not any(map(_is_foreign, items)):
        return items
    try:
        return merged(Translation(strict=False).of_all(items))
    except Untranslatable as error:
        raise TypeError(f"the chain cannot be translated exactly: {error}. {WRAP_IT}") from None


def _is_foreign(item: Any) -> bool:
    """Whether it is another library's transform, or holds one."""
    return (
        any(map(_is_foreign, item.parts()))
        if isinstance(item, Transform)
        else not isinstance(item, BatchTransform)
    )


def _dtype_of_images(dtype: Any) -> str:
    """ToDtype may have a dtype for each type of input. Only an image's is translated: masks keep theirs."""
    if not isinstance(dtype, dict):
        return str(dtype)
    named = {getattr(key, "__name__", key): value for key, value in dtype.items()}
    return str(named.get("Image", named.get("Tensor", named.get("others"))))


def stock_name(item: Any) -> str:
    """The name of an object's class, if all that it does is torchvision's own code."""
    kind = type(item)
    name = getattr(item, "__name__", kind.__name__)
    if not kind.__module__.startswith(("torchvision.transforms.", "torch.nn.modules.")):
        stock = [base for base in kind.__mro__ if base.__module__.startswith("torchvision.")]
        what = f"a subclass of torchvision's {stock[0].__name__}" if stock else "not one of torchvision's"
        raise Untranslatable(f"the transform {name} is {what}")
    attributes = vars(item)
    if attributes.get("_forward_hooks") or attributes.get("_forward_pre_hooks"):
        raise Untranslatable(f"{name} has a hook")
    for method in _METHODS:
        function = getattr(kind, method, None)
        home = getattr(function, "__globals__", {}).get("__name__", "")
        if method in attributes or (function and not home.startswith(("torch.", "torchvision."))):
            raise Untranslatable(f"{name}.{method} has been replaced")
    return name
