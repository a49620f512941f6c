"""Whether Pillow and torchvision are as they shipped, for shortcuts that go round their code."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch

from feedline.torch.recording.patches import is_stock

_FUNCTIONS = "crop pad resize center_crop get_dimensions normalize pil_to_tensor rgb_to_grayscale"
_BYPASSED = {
    "PIL.Image": "open fromarray blend Image.convert Image.crop Image.resize Image.transpose",
    "PIL.ImageEnhance": "Brightness.enhance Contrast.enhance Color.enhance",
    "torchvision.transforms.functional": (
        f"{_FUNCTIONS} hflip vflip to_tensor convert_image_dtype "
        "adjust_brightness adjust_contrast adjust_saturation adjust_hue"
    ),
    "torchvision.transforms.v2.functional": f"{_FUNCTIONS} horizontal_flip vertical_flip to_image to_dtype",
    "torchvision.transforms.transforms": (
        "RandomCrop.forward RandomCrop.get_params RandomHorizontalFlip.forward ToTensor.__call__ Normalize.forward "
        "ColorJitter.forward"
    ),
}
_GETTERS = {module: operator.attrgetter(*names.split()) for module, names in _BYPASSED.items()}


def are_untouched() -> bool:
    """Scripts replace such functions to change how every image is read or converted."""
    return not any(_hooks()) and all(_are_stock(name, get(sys.modules[name])) for name, get in _imported())


def looks() -> list[Callable[[], Iterable[Any]]]:
    """Calls that give all that `are_untouched` goes by."""
    functions = [functools.partial(get, sys.modules[name]) for name, get in _imported()]
    return [*functions, *(hooks.keys for hooks in _hooks())]


def _imported() -> list[tuple[str, Any]]:
    return [(name, get) for name, get in _GETTERS.items() if name in sys.modules]


def _hooks() -> tuple[dict[int, Any], ...]:
    modules = torch.nn.modules.module
    return modules._global_forward_hooks, modules._global_forward_pre_hooks


@functools.lru_cache(16)
def _are_stock(module: str, functions: tuple[Any, ...]) -> bool:
    return all(map(is_stock, functions, [name.split(".")[-1] for name in _BYPASSED[module].split()]))
