"""Whether Pillow and torchvision are as they shipped, for shortcuts that go round their code."""

import functools
import operator
import sys
from typing import Any

import torch

from feedline.torch.recording.patches import is_stock

_FUNCTIONS = "crop pad hflip vflip resize center_crop get_dimensions normalize pil_to_tensor rgb_to_grayscale"
_BYPASSED = {
    "PIL.Image": "open fromarray Image.convert Image.crop Image.resize Image.transpose",
    "torchvision.transforms.functional": f"{_FUNCTIONS} to_tensor convert_image_dtype",
    "torchvision.transforms.v2.functional": f"{_FUNCTIONS} to_image to_dtype",
    "torchvision.transforms.transforms": (
        "RandomCrop.forward RandomCrop.get_params RandomHorizontalFlip.forward ToTensor.__call__ Normalize.forward"
    ),
}
_GETTERS = {module: operator.attrgetter(*names.split()) for module, names in _BYPASSED.items()}


def are_untouched() -> bool:
    """Scripts replace such functions to change how every image is read or converted."""
    modules = torch.nn.modules.module
    if modules._global_forward_hooks or modules._global_forward_pre_hooks:
        return False
    return all(_are_stock(get(sys.modules[name])) for name, get in _GETTERS.items() if name in sys.modules)


@functools.lru_cache(16)
def _are_stock(functions: tuple[Any, ...]) -> bool:
    return all(map(is_stock, functions))
