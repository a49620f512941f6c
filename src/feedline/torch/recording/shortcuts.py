"""torchvision's commonest steps without their layers of Python, which is most of what a small image costs.

Each makes the draws that torchvision's own class makes, and declines before drawing.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from feedline.torch.recording import images, libraries, session, tensors, vision_calls
from feedline.torch.recording.patches import Patch
from feedline.torch.recording.pillow_calls import BLACK, padded
from feedline.transforms import plans as p

_TRANSFORMS = "torchvision.transforms.transforms"
# ColorJitter's operations in its own order, with the least and most that each takes.
_JITTERS = ((p.BRIGHTNESS, 0, 1e6), (p.CONTRAST, 0, 1e6), (p.SATURATION, 0, 1e6), (p.HUE, -0.5, 0.5))
_MIRROR = ("flip", None, (p.FLIP_COLUMNS,))


def patches() -> list[Patch]:
    return _patches() if _TRANSFORMS in sys.modules and libraries.are_untouched() else []


@functools.cache
def _patches() -> list[Patch]:
    module = sys.modules[_TRANSFORMS]
    shortcuts: dict[Any, Callable[[Any, Any], Any]] = {
        module.RandomCrop: _random_crop,
        module.RandomHorizontalFlip: _random_flip,
        module.ColorJitter: _jitter,
        module.ToTensor: _to_tensor,
        module.Normalize: _normalize,
    }
    compose = functools.partial(_compose, shortcuts)
    return [
        Patch(module.Compose, "__call__", compose, passes_errors_on=True),
        Patch(torch, "tensor", _tensor),
    ]


def _compose(shortcuts: dict[Any, Callable[[Any, Any], Any]], chain: Any, img: Any) -> Any:
    is_new = False
    for step in chain.transforms:
        shortcut, result = shortcuts.get(type(step)), None
        if shortcut is not None and _is_as_made(step):
            result = _normalize(step, img, is_new) if shortcut is _normalize else shortcut(step, img)
        is_new = result is not None and shortcut is _to_tensor
        img = step(img) if result is None else result
    return img


def _is_as_made(step: Any) -> bool:
    own = step.__dict__
    return not (
        own.get("_forward_hooks") or own.get("_forward_pre_hooks") or "forward" in own or "get_params" in own
    )


def _random_crop(step: Any, image: Any) -> Any:
    is_usual = type(step.padding) is int and step.fill == 0 and step.padding_mode == "constant"
    if not is_usual or step.pad_if_needed or type(image) is not images.DeferredImage:
        return None
    record = images.pending_record(image)
    record = record and padded(record, (step.padding,) * 4, "constant", BLACK)
    height, width = step.size
    if record is None or not (0 < height < record.size[1] and 0 < width < record.size[0]):
        return None
    scalar = session.current.recording.whole_number  # type: ignore[union-attr]
    top = scalar.random_(record.size[1] - height + 1).item()
    left = scalar.random_(record.size[0] - width + 1).item()
    return images.deferred(
        record.then(("crop", None, (top, left, height, width)), (width, height)), image.info
    )


def _random_flip(step: Any, image: Any) -> Any:
    if type(image) is not images.DeferredImage or (record := images.pending_record(image)) is None:
        return None
    fraction = session.current.recording.fraction  # type: ignore[union-attr]
    if fraction.dtype is not torch.get_default_dtype():
        return None
    is_flipped = fraction.uniform_().item() < _as_compared(step.p, fraction.dtype)
    return images.deferred(record.then(_MIRROR), image.info) if is_flipped else image


@functools.lru_cache(64)
def _as_compared(probability: float, dtype: torch.dtype) -> float:
    """PyTorch rounds a number to the dtype of the tensor that it is compared with."""
    return torch.as_tensor(np.float64(probability), device="cpu").to(dtype).item()


def _jitter(step: Any, image: Any) -> Any:
    if type(image) is not images.DeferredImage or (record := images.pending_record(image)) is None:
        return None
    spans = step.brightness, step.contrast, step.saturation, step.hue
    is_valid = all(
        span is None or least <= span[0] <= span[1] <= most
        for span, (_, least, most) in zip(spans, _JITTERS, strict=True)
    )
    if not is_valid or record.mode != "RGB" or torch.get_default_dtype() is not torch.float32:
        return None
    order, *factors = step.get_params(*spans)
    info = image.info
    for place in order.tolist():
        if factors[place] is not None:
            operation = _JITTERS[place][0]
            record = record.then(("jitter", None, (operation, factors[place])))
            info = info if operation == p.SATURATION else {}
    return image if record is image._record else images.deferred(record, info)


def _to_tensor(step: Any, image: Any) -> Any:
    result = vision_calls.to_tensor(image) if type(image) is images.DeferredImage else NotImplemented
    return None if result is NotImplemented else result


def _normalize(step: Any, tensor: Any, is_new: bool = False) -> Any:
    """`is_new` says that nothing else holds the tensor."""
    if type(step.mean) not in (list, tuple) or type(step.std) not in (list, tuple):
        return None
    result = vision_calls.normalize(tensor, step.mean, step.std, step.inplace or is_new)
    return None if result is NotImplemented else result


def _tensor(data: Any, *arguments: Any, **named: Any) -> Any:
    """Federated scripts copy each image so."""
    is_plain_copy = type(data) is tensors.DeferredTensor and not arguments and not named
    return tensors.copy_of(data) if is_plain_copy and tensors.is_pending(data) else NotImplemented
