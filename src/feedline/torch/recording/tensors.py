"""Tensors of pixels that know their shape and dtype, and become plain tensors when something reads them."""

import functools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from feedline.torch.memory import is_ordinary
from feedline.torch.recording import session
from feedline.torch.recording.contents import Allocate, Content, fresh, requests_into
from feedline.torch.recording.disguise import disguised_as
from feedline.torch.recording.levels import Levels
from feedline.torch.recording.records import Record
from feedline.torch.recording.rendering import Pending
from feedline.transforms import plans as p

_CPU = torch.device("cpu")


class DeferredTensor(torch.Tensor, metaclass=disguised_as(torch.Tensor)):  # type: ignore[metaclass]
    """It has no memory, so that no way of reading it can see values that are not there yet."""

    _plain: type = torch.Tensor
    _content: Content

    @classmethod
    def of(cls, content: Content) -> Any:
        channels, _, width = shape = content.shape
        strides = (1, width * channels, channels) if content.interleaved else None
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, shape, strides, dtype=content.levels.dtype, device=_CPU
        )
        tensor._content = content
        content.aliases.append(weakref.ref(tensor))
        return tensor

    # torchvision asks for these at every step, and the way through `__torch_function__` is slow.
    ndim = 3
    device = _CPU
    shape = property(lambda self: self._content.shape)
    dtype = property(lambda self: self._content.levels.dtype)

    def is_floating_point(self) -> bool:
        return self._content.levels.dtype.is_floating_point

    def as_subclass(self, cls: type) -> Any:
        kind = _deferred_class(cls)
        if kind is not None and self._content.real is None:
            return kind.of(self._content)
        force([self])
        return self.as_subclass(getattr(cls, "_plain", cls))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if args and is_pending(args[0]):
            if func in _READ_NO_VALUES:
                with torch._C.DisableTorchFunctionSubclass():
                    return func(*args, **kwargs)
            if func in _RECORDED and (result := _RECORDED[func](func, *args, **kwargs)) is not None:
                return result
        elif func is torch.stack and (stack := _stack(*args, **kwargs)) is not None:
            return stack
        if force(tree_leaves((args, kwargs))):
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():  # They lie in some container of the user's.
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """For what bypasses `__torch_function__`, as `torch.tensor(image)` does."""
        kwargs = kwargs or {}
        if args and is_pending(args[0]):
            content = args[0]._content
            if func is torch.ops.aten.detach.default:
                return DeferredTensor.of(content)
            unchanged = {"dtype": content.levels.dtype, "device": _CPU}
            if func is torch.ops.aten._to_copy.default and kwargs == unchanged:
                return copy_of(args[0])
        _render_early(tree_leaves((args, kwargs)))
        args, kwargs = tree_map(
            lambda each: each._content.real if is_deferred(each) else each, (args, kwargs)
        )
        return func(*args, **kwargs)


def deferred(record: Record, levels: Levels, interleaved: bool = False) -> DeferredTensor:
    return DeferredTensor.of(Content(record, levels, interleaved))


def copy_of(tensor: DeferredTensor) -> DeferredTensor:
    content = tensor._content
    return type(tensor).of(Content(content.record, content.levels, content.interleaved, content.assignments))


def is_deferred(value: Any) -> bool:
    return isinstance(value, DeferredTensor)


def is_pending(value: Any) -> bool:
    return isinstance(value, DeferredTensor) and value._content.real is None


def force(values: Iterable[Any]) -> bool:
    """Make plain tensors of the deferred ones among `values`. Returns whether any has changed."""
    contents = [content for content in _render_early(values) if content.aliases]
    for content in contents:
        content.make_aliases_plain()
    return bool(contents)


def with_levels(tensor: Any, key: Hashable, operation: Callable[[torch.Tensor], Any], in_place: bool) -> Any:
    """The result of an operation on single values, or None if it cannot be recorded."""
    content = tensor._content
    if content.assignments or (levels := content.levels.after(key, operation)) is None:
        return None
    if not in_place:
        return deferred(content.record, levels, content.interleaved)
    content.levels = levels
    return tensor


def _render_early(values: Iterable[Any]) -> list[Content]:
    contents = list(dict.fromkeys(value._content for value in values if is_deferred(value)))
    if pending := [content.request(fresh) for content in contents if content.real is None]:
        session.fulfil_early(pending)
    return contents


def stacked(parts: Sequence[Any], allocate: Allocate) -> tuple[torch.Tensor, list[Pending]] | None:
    """A stack that holds its real parts, and what renders the others into it. None if they are not alike."""
    contents = [each._content if is_pending(each) else None for each in parts]
    kinds = {
        (content.shape, content.levels.dtype) if content else is_ordinary(each) and (each.shape, each.dtype)
        for content, each in zip(contents, parts, strict=True)
    }
    if len(kinds) > 1 or not any(contents):
        return None
    shape, dtype = kinds.pop()  # type: ignore[misc]
    stack = allocate((len(parts), *shape), dtype)
    for place, content in enumerate(contents):
        if content is None:
            stack[place] = parts[place]
    return stack, requests_into(stack, contents)


def _stack(tensors: Sequence[Any], dim: int = 0, **named: Any) -> Any:
    """Data sets that make their own batches, as WebDataset's do. The parts themselves stay deferred."""
    if dim != 0 or named or not all(type(each) is DeferredTensor or is_ordinary(each) for each in tensors):
        return None
    if (result := stacked(tensors, _for_stack)) is None:
        return None
    session.fulfil_early(result[1])
    for each in filter(is_pending, tensors):
        each._content.is_stacked = True
    return result[0]


def _for_stack(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if (recording := session.current.recording) is None:
        return fresh(shape, dtype)
    recording.pool.begin_batch()  # Earlier stacks may have been only a step on the way.
    return recording.for_stacks(shape, dtype)


def _deferred_class(plain: Any) -> Any:
    """What stands for a class of tensor while deferred, if anything does."""
    if plain is torch.Tensor:
        return DeferredTensor
    if issubclass(plain, DeferredTensor):
        return plain
    is_image = plain is getattr(sys.modules.get("torchvision.tv_tensors"), "Image", None)
    return _deferred_tv_image(plain) if is_image else None


@functools.cache
def _deferred_tv_image(plain: Any) -> Any:
    class DeferredTvImage(DeferredTensor, plain, metaclass=disguised_as(plain, type(DeferredTensor))):  # type: ignore[metaclass]
        _plain = plain
        wrap = staticmethod(lambda tensor, like, **named: tensor.as_subclass(plain))

    return DeferredTvImage


def _key_of(operand: Any) -> Hashable | None:
    """Names an argument that is the same for all pixels of a channel. None for any other."""
    if type(operand) is torch.Tensor:
        is_small = operand.numel() <= 3 and operand.shape[-2:].numel() == 1 and not operand.requires_grad
        return (operand.dtype, operand.shape, repr(operand.tolist())) if is_small and operand.is_cpu else None
    return repr(operand) if operand is None or isinstance(operand, int | float | torch.dtype) else None


def _arithmetic(func: Any, tensor: Any, *operands: Any, **named: Any) -> Any:
    keys = tuple(map(_key_of, (*operands, *named.values())))
    if None in keys or tensor._plain is not torch.Tensor:
        return None
    key = (func, keys, *named, torch.get_default_dtype())
    return with_levels(tensor, key, lambda table: func(table, *operands, **named), func in _IN_PLACE)


def _convert(func: Any, tensor: Any, *dtype: Any, **named: Any) -> Any:
    if "copy" in named or len(dtype) > 1 or (result := _arithmetic(func, tensor, *dtype, **named)) is None:
        return None
    return tensor if result._content.levels is tensor._content.levels else result


def _contiguous(func: Any, tensor: Any, **named: Any) -> Any:
    content = tensor._content
    if named or tensor._plain is not torch.Tensor:
        return None
    if tensor.is_contiguous():
        return tensor
    return DeferredTensor.of(Content(content.record, content.levels, False, content.assignments))


def _flip(func: Any, tensor: Any, *axes: Any, **named: Any) -> Any:
    content = tensor._content
    axes = tuple(axes[0]) if len(axes) == 1 and isinstance(axes[0], list | tuple) else axes
    orientation = {(-1,): p.FLIP_COLUMNS, (2,): p.FLIP_COLUMNS, (-2,): p.FLIP_ROWS, (1,): p.FLIP_ROWS}.get(
        axes
    )
    if orientation is None or named or content.assignments or tensor._plain is not torch.Tensor:
        return None
    return deferred(content.record.then(("flip", None, (orientation,))), content.levels, content.interleaved)


def _assign(func: Any, tensor: Any, index: Any, value: Any) -> Any:
    """A rectangle that is erased. It is filled after rendering, by this same assignment."""
    parts = index if type(index) is tuple else (index,)
    if not all(part is Ellipsis or _is_plain_slice(part) for part in parts):
        return None
    if type(value) is torch.Tensor and value.is_cpu and not value.requires_grad:
        region = torch.empty((), device=_CPU).expand(tensor._content.shape)[index].shape
        sides = zip(reversed(value.shape), reversed(region), strict=False)
        if value.ndim > 3 or any(given not in (1, wanted) for given, wanted in sides):
            return None
        value = value.clone()
    elif type(value) not in (int, float) or not 0 <= value <= 127 or len(parts) > 3:  # Any dtype holds those.
        return None
    tensor._content.assignments += ((index, value),)
    return tensor


def _is_plain_slice(part: Any) -> bool:
    if type(part) is not slice or part.step is not None:
        return False
    return all(end is None or type(end) is int for end in (part.start, part.stop))


def _methods(names: str) -> list[Any]:
    return [getattr(torch.Tensor, name) for name in names.split()]


_IN_PLACE = frozenset(_methods("add_ sub_ mul_ div_ clamp_ __iadd__ __isub__ __imul__ __itruediv__"))
_READ_NO_VALUES = frozenset(
    [
        *_methods("size dim numel is_contiguous __len__ __hash__"),
        *(attribute.__get__ for attribute in _methods("requires_grad is_cuda layout")),
    ]
)
_RECORDED: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys(_IN_PLACE, _arithmetic),
    **dict.fromkeys(_methods("add sub mul div clamp __add__ __sub__ __mul__ __truediv__"), _arithmetic),
    **dict.fromkeys([*_methods("__radd__ __rsub__ __rmul__"), torch.clamp], _arithmetic),
    **dict.fromkeys(_methods("to float double half bfloat16 long int"), _convert),
    **dict.fromkeys([torch.Tensor.flip, torch.flip], _flip),
    torch.Tensor.clone: lambda func, tensor, **named: None if named else copy_of(tensor),
    torch.Tensor.contiguous: _contiguous,
    torch.Tensor.detach: lambda func, tensor: type(tensor).of(tensor._content),
    torch.Tensor.requires_grad_: lambda func, tensor, requires_grad=True: None if requires_grad else tensor,
    torch.Tensor.__setitem__: _assign,
}
"""Each takes PyTorch's function and its arguments, and returns None if the values are needed."""
