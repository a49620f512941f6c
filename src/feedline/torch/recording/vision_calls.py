"""torchvision's functions that are recorded. Its others reach Pillow's methods, or those of deferred tensors."""

import functools
import io
import operator
import sys
from typing import Any

import numpy as np
import torch
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from feedline.torch.recording import images, levels, session, tensors
from feedline.torch.recording.contents import fresh
from feedline.torch.recording.files import jpeg_can_wait
from feedline.torch.recording.patches import Patch
from feedline.torch.recording.pillow_calls import BLACK, cropped, four_sides, is_colour_array, padded
from feedline.torch.recording.records import Record
from feedline.transforms import plans as p

_FIRST, _SECOND = "torchvision.transforms.functional", "torchvision.transforms.v2.functional"
_FOR_PILLOW = "torchvision.transforms._functional_pil"
_UNCHANGED, _RGB = 0, 3  # The values of ImageReadMode.


def patches() -> list[Patch]:
    """For the parts of torchvision that have been imported."""
    first = _first_version() if _FIRST in sys.modules and "torchvision.io" in sys.modules else []
    return [*first, *_second_version()] if _SECOND in sys.modules else first


@functools.cache
def _first_version() -> list[Patch]:
    functional, for_pillow = sys.modules[_FIRST], sys.modules[_FOR_PILLOW]
    return [
        Patch(functional, "to_tensor", to_tensor),
        Patch(functional, "pil_to_tensor", _pil_to_tensor),
        Patch(functional, "normalize", normalize),
        Patch(functional, "resized_crop", functools.partial(_resized_crop, functional)),
        Patch(for_pillow, "pad", _pad),
        Patch(for_pillow, "adjust_hue", _adjust_hue),
        Patch(for_pillow, "to_grayscale", _to_grayscale),
        Patch(torch.ops.image, "decode_image", _decode),
        Patch(torch.ops.image, "decode_jpeg", _decode),
    ]


@functools.cache
def _second_version() -> list[Patch]:
    """It keeps references of its own to the first version's functions."""
    functional = sys.modules[_SECOND]
    kernels = functional._utils._KERNEL_REGISTRY
    tv_image = sys.modules["torchvision.tv_tensors"].Image
    resized_crop = functools.partial(_resized_crop, functional)
    return [
        Patch(functional, "pil_to_tensor", _pil_to_tensor),
        Patch(functional._type_conversion, "pil_to_tensor", _pil_to_tensor),
        Patch(kernels[functional.normalize], torch.Tensor, normalize),
        Patch(kernels[functional.pad], Image.Image, _pad),
        Patch(kernels[functional.adjust_hue], Image.Image, _adjust_hue),
        Patch(kernels[functional.resized_crop], torch.Tensor, resized_crop),
        Patch(kernels[functional.resized_crop], tv_image, resized_crop),
    ]


def to_tensor(pic: Any) -> Any:
    record = Record.of_array(pic.copy()) if is_colour_array(pic) else images.record_of(pic)
    if record is None:
        return NotImplemented
    return tensors.deferred(record, levels.over_255(len(record.mode), torch.get_default_dtype()))


def _pil_to_tensor(pic: Any) -> Any:
    if (record := images.record_of(pic)) is None:
        return NotImplemented
    return tensors.deferred(record, levels.unchanged(len(record.mode)), interleaved=True)


def normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
    """Its arithmetic would be recorded anyway, but with far more Python, and not for the stage kernel."""
    if type(tensor) is not tensors.DeferredTensor or not tensors.is_pending(tensor):
        return NotImplemented
    scaling = _numbers(mean), _numbers(std)
    before = tensor._content.levels
    result = tensors.with_levels(tensor, scaling, lambda table: _normalized(table, mean, std), inplace)
    if result is None:
        return NotImplemented
    if before is levels.over_255(len(before.bits), torch.float32):
        result._content.levels.scaling = scaling
    return result


def _normalized(table: Any, mean: Any, std: Any) -> Any:
    with session.recording_into(None):
        return sys.modules[_FIRST].normalize(table, mean, std)


def _numbers(values: Any) -> tuple[float, ...]:
    if type(values) not in (list, tuple):
        values = values.tolist() if isinstance(values, np.ndarray | torch.Tensor) else values
    return tuple(map(float, values)) if isinstance(values, list | tuple) else (float(values),)


def _resized_crop(
    module: Any, img: Any, top: int, left: int, height: int, width: int, size: Any, *more: Any, **named: Any
) -> Any:
    """Tensors are resized by PyTorch, whose rounding is its own. Only the crop has to be decoded, though."""
    if not tensors.is_pending(img) or img._content.assignments or list(size) == [height, width]:
        return NotImplemented
    content = img._content
    top, left, height, width = map(operator.index, (top, left, height, width))
    rows, columns = content.shape[1:]
    is_inside = min(top, left) >= 0 and top + height <= rows and left + width <= columns
    if not is_inside or not content.levels.is_unchanged or len(size) != 2:
        return NotImplemented
    if (record := cropped(content.record, top, left, height, width)) is None:
        return NotImplemented
    # The layout of the result depends on the crop's strides, so it goes into an otherwise blank image.
    whole = content.empty(fresh)
    whole[:, top : top + height, left : left + width].copy_(
        tensors.deferred(record, content.levels, content.interleaved)
    )
    return module.resized_crop(whole.as_subclass(img._plain), top, left, height, width, size, *more, **named)


def _pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Constant padding goes through Pillow."""
    if padding_mode not in p.PADDING_MODES[1:] or (record := images.record_of(img)) is None:
        return NotImplemented
    sides = four_sides(padding[0] if type(padding) is not int and len(padding) == 1 else padding)
    if max(sides[::2]) >= record.size[0] or max(sides[1::2]) >= record.size[1]:
        return NotImplemented
    record = padded(record, sides, padding_mode, BLACK)
    return NotImplemented if record is None else images.deferred(record, {})


def _adjust_hue(img: Any, hue_factor: float) -> Any:
    if not isinstance(hue_factor, float) or not -0.5 <= hue_factor <= 0.5 or img.mode != "RGB":
        return NotImplemented
    if (record := images.record_of(img)) is None:
        return NotImplemented
    return images.deferred(record.then(("jitter", None, (p.HUE, hue_factor))), {})


def _to_grayscale(img: Any, num_output_channels: int) -> Any:
    if num_output_channels != 3 or (record := images.record_of(img)) is None:
        return NotImplemented
    return images.deferred(record.in_mode("L").in_mode("RGB"), {})


def _decode(data: Any, mode: int, apply_exif_orientation: bool = False) -> Any:
    if (
        apply_exif_orientation
        or mode not in (_UNCHANGED, _RGB)
        or data.dtype != torch.uint8
        or data.ndim != 1
    ):
        return NotImplemented
    if not jpeg_can_wait(file := data.numpy().tobytes()) or not _decodes_as_pillow():
        return NotImplemented
    try:
        opened = JpegImageFile(io.BytesIO(file))
    except SyntaxError:
        return NotImplemented
    if not images.is_fair_size(*opened.size):
        return NotImplemented
    record = Record.of_file(file, opened.size, opened.mode)
    record = record.in_mode("RGB") if mode == _RGB else record
    return tensors.deferred(record, levels.unchanged(len(record.mode)), interleaved=True)


@functools.cache
def _decodes_as_pillow() -> bool:
    """Some builds of torchvision have another libjpeg, which fills in colour differently."""
    with session.recording_into(None):
        file = io.BytesIO()
        Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)).save(
            file, "JPEG"
        )
        theirs = torch.ops.image.decode_jpeg(
            torch.frombuffer(file.getbuffer(), dtype=torch.uint8).clone(), _RGB, False
        )
        file.seek(0)
        return np.array_equal(theirs.permute(1, 2, 0).numpy(), np.asarray(JpegImageFile(file)))
