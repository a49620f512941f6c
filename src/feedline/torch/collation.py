"""The one `collate_fn` that is translated: torchvision's way of applying MixUp and CutMix."""

import dis
import inspect
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from feedline.errors import DataError
from feedline.order import streams
from feedline.torch.stock import origin, outer_names
from feedline.transforms.choice import RandomChoice
from feedline.transforms.translation import stock_name
from feedline.transforms.translation_rules import Form, Untranslatable, equivalent

_DEFAULT = "torch.utils.data._utils.collate.default_collate"
# Instructions that depend on how a name is reached rather than on what is done with it.
_BOOKKEEPING = ("COPY_FREE_VARS", "NOP", "PUSH_NULL")


def mixer_in(collate_fn: Any) -> Any:
    """None for the default. For `lambda batch: mix(*default_collate(batch))`, our equivalent of `mix`."""
    if origin(collate_fn) == _DEFAULT:
        return None
    if inspect.isfunction(collate_fn) and collate_fn.__code__.co_argcount == 1:
        outline, values = _read(collate_fn)
        if outline == _MIXING and origin(values[1]) == _DEFAULT:
            return _translated(values[0])
    raise Untranslatable("it has a collate_fn")


def mixed(mixer: Any, batch: list[Any], key: np.uint64, number: int) -> tuple[Any, Any]:
    """The pass's batch of that number, changed in place."""
    images, labels = batch
    if not isinstance(labels, torch.Tensor) or labels.dtype != (torch.int64, torch.float32)[labels.ndim > 1]:
        raise DataError("the labels to mix are neither int64 classes nor float32 weights")
    keys = streams.keys_at(key ^ _PURPOSE, np.full(len(labels), number))
    try:
        columns = mixer.apply({"image": images.numpy(), "label": labels.detach().numpy()}, keys)
    except ValueError as error:
        raise DataError(str(error)) from None
    return images, torch.from_numpy(columns["label"])


def _translated(item: Any) -> Any:
    name = stock_name(item)
    if name == "RandomChoice":
        return RandomChoice(list(map(_translated, item.transforms)), item.p)
    if name not in ("MixUp", "CutMix"):
        raise Untranslatable(f"its collate_fn applies {name} to whole batches")
    return equivalent(name, item, Form.FLOATS)


def _read(function: Any) -> tuple[list[Any], list[Any]]:
    """A function's instructions, and the outer values that they load."""
    names, outline, values = outer_names(function), list[Any](), list[Any]()
    for step in dis.get_instructions(function):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            outline.append("value")
            values.append(names.get(step.argval))
        elif (
            step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            and outline[-1] == "value"
            and inspect.ismodule(values[-1])
        ):
            values[-1] = getattr(values[-1], step.argval, None)
        elif step.opname not in _BOOKKEEPING:
            outline.append((step.opname, step.arg))
    return outline, values


def _mixing_with(mix: Any) -> Any:
    return lambda batch: mix(*default_collate(batch))


_MIXING = _read(_mixing_with(None))[0]
_PURPOSE = streams.stream("mixing")
