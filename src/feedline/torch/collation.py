"""From recorded samples to a batch. A `collate_fn` of the user's sees only real images and tensors."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.data._utils import collate as pytorchs

from feedline.torch.memory import SMALL_BYTES, is_ordinary
from feedline.torch.recording import rendering, tensors
from feedline.torch.recording.contents import Allocate, Content
from feedline.torch.recording.field import Request
from feedline.torch.recording.images import DeferredImage
from feedline.torch.recording.patches import Patch, Patches, is_stock
from feedline.torch.recording.session import Recording
from feedline.torch.stock import origin

_PYTORCHS = "torch.utils.data._utils.collate."
_TIMMS = "timm.data.loader.fast_collate"


class Collation:
    """The making of one batch."""

    def __init__(self, recording: Recording, for_batch: Allocate) -> None:
        """`for_batch` gives empty tensors that may leave this process."""
        self._recording, self._for_batch = recording, for_batch
        self._requests: list[Request] = []
        self._finishes: list[Callable[[], None]] = []

    def batch_of(self, samples: list[Any], collate_fn: Callable[[Any], Any]) -> Any:
        """`samples` holds what `collate_fn` takes. It is emptied, so that only what the user keeps lives on."""
        if is_default(collate_fn):
            batch = self._by_default(samples.pop())
        elif origin(collate_fn) == _TIMMS and _are_pending_bytes(samples[0]):
            batch = self._as_timm(samples.pop(), collate_fn)
        else:
            self._render_all(samples[0])
            return self._by_user(samples.pop(), collate_fn)
        self._render_all(batch)
        return batch

    def _by_default(self, samples: Any) -> Any:
        functions = {**pytorchs.default_collate_fn_map, torch.Tensor: self._stacked}
        return pytorchs.collate(samples, collate_fn_map=functions)

    def _as_timm(self, samples: Sequence[Any], fast_collate: Any) -> Any:
        """It copies each image into a batch of bytes, and has its own ways with labels."""
        stand_in = torch.zeros(1, dtype=torch.uint8, device="cpu")
        _, *others = fast_collate([(stand_in, *sample[1:]) for sample in samples])
        return self._stacked([sample[0] for sample in samples]), *others

    def _by_user(self, samples: Any, collate_fn: Callable[[Any], Any]) -> Any:
        outer, _stacking.allocate = _stacking.allocate, self._for_batch
        try:
            with _STACKING_PATCHES.applied():
                return collate_fn(samples)
        finally:
            _stacking.allocate = outer

    def _stacked(self, batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
        """Deferred tensors are rendered straight into their places, once the whole batch is known."""
        if not any(map(tensors.is_pending, batch)):
            stack = _stack_into(self._for_batch, batch)
            return _stock_stack(batch) if stack is NotImplemented else stack
        if _keeps_subclasses() or (result := tensors.stacked(batch, self._for_batch)) is None:
            tensors.force(batch)
            return _stock_stack(batch)
        self._add(result[1])
        return result[0]

    def _render_all(self, result: Any) -> None:
        """Render what is requested, and every image and tensor that is still alive."""
        recording = self._recording
        contents: list[Content] = [content for alive in recording.tensors if (content := alive()) is not None]
        recording.tensors = []
        if any(content.is_stacked for content in contents):
            given = {leaf._content for leaf in _leaves(result) if tensors.is_deferred(leaf)}
            contents = [content for content in contents if not content.is_stacked or content in given]
        self._add([content.request(recording.pool.empty) for content in contents if content.real is None])
        self._add([image.request() for image in self._images_due(result)])
        recording.notes.add_batch([request.record for request in self._requests])
        recording.gain += rendering.fulfil(self._requests)
        for finish in self._finishes:
            finish()
        for content in contents:
            content.make_aliases_plain()
        self._requests, self._finishes = [], []

    def _add(self, pending: list[rendering.Pending]) -> None:
        self._requests += [request for request, _ in pending]
        self._finishes += [finish for _, finish in pending]

    def _images_due(self, result: Any) -> list[DeferredImage]:
        """Files that are only opened, as in a shuffle buffer, wait for the crops that a later batch will want."""
        recording = self._recording
        images = [image for alive in recording.images if isinstance(image := alive(), DeferredImage)]
        recording.images = []
        if not images:
            return []
        given = set(map(id, _leaves(result)))
        used = {request.record.original for request in self._requests}
        used |= {image._record.original for image in images if image._record.steps or id(image) in given}
        due = []
        for image in images:
            if image._record.original.is_used or image._record.original in used:
                due.append(image)
            else:
                recording.images.append(weakref.ref(image))
        return due


def is_default(collate_fn: Any) -> bool:
    """Whether it is PyTorch's own, and stacks tensors as ever."""
    stacks = pytorchs.default_collate_fn_map.get(torch.Tensor)
    return origin(collate_fn) == _PYTORCHS + "default_collate" and is_stock(stacks)


def _leaves(value: Any, depth: int = 6) -> Iterator[Any]:
    """The deferred things that samples hold, through containers and the attributes of users' own classes."""
    if isinstance(value, DeferredImage) or tensors.is_deferred(value):
        yield value
    elif depth and not isinstance(value, type | str | bytes | torch.Tensor):
        parts = value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", {})
        for part in parts.values() if isinstance(parts, dict) else parts:
            yield from _leaves(part, depth - 1)


def _are_pending_bytes(samples: Any) -> bool:
    return type(samples) is list and all(
        type(sample) is tuple
        and tensors.is_pending(sample[0])
        and (sample[0]._content.shape, sample[0]._content.levels.dtype) == (samples[0][0].shape, torch.uint8)
        for sample in samples
    )


def _keeps_subclasses() -> bool:
    """After `tv_tensors.set_return_type("TVTensor")`, a stack is of its parts' class."""
    helpers = sys.modules.get("torchvision.tv_tensors._torch_function_helpers")
    return helpers is not None and bool(helpers._must_return_subclass())


def _stock_stack(batch: Sequence[Any]) -> Any:
    return pytorchs.collate_tensor_fn(batch)


def _stack_into(allocate: Allocate, parts: Sequence[Any]) -> Any:
    """`torch.stack` into memory that is reused. NotImplemented for tensors that need PyTorch's own care."""
    if type(parts) not in (list, tuple) or not parts or not all(map(is_ordinary, parts)):
        return NotImplemented
    # PyTorch may keep the memory format of parts with more axes.
    if len({(part.shape, part.dtype) for part in parts}) > 1 or parts[0].ndim > 3:
        return NotImplemented
    return torch.stack(parts, out=allocate((len(parts), *parts[0].shape), parts[0].dtype))


class _Stacking(threading.local):
    allocate: Any = None


def _stack_for_user(tensors: Sequence[Any], dim: int = 0) -> Any:
    is_large = dim == 0 and len(tensors) * tensors[0].nbytes > SMALL_BYTES
    return _stack_into(_stacking.allocate, tensors) if is_large else NotImplemented


def _collate_for_user(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    return _stack_into(_stacking.allocate, batch)


_stacking = _Stacking()
_PATCHES = [
    Patch(torch, "stack", _stack_for_user),
    Patch(pytorchs.default_collate_fn_map, torch.Tensor, _collate_for_user),
]
_STACKING_PATCHES = Patches(lambda: _PATCHES, lambda: _stacking.allocate is not None)
