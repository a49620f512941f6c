"""What users' functions return: its type, found from a few rows, and the results of many as a column."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import MASK_NAMES, is_volume
from feedline.columns.column import PICTURES, Column
from feedline.columns.dense import DenseColumn
from feedline.columns.ragged import ImageListColumn, RaggedColumn
from feedline.io.storage import digest

Size = tuple[int, ...]

OBJECT = np.dtype(object)
_GREY_MODES = ("1", "L", "LA")
_MOST_PLANES = 4
_LABEL_NAMES = ("label", "labels", "target")
_NUMBERS_DIGESTED = 256


@dataclass(frozen=True)
class ResultType:
    """One of a function's results, as a typical row has it."""

    name: str
    kind: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_certain: bool = True
    """False for None, an empty array or a grey picture, which say little about the other rows."""

    @classmethod
    def of(cls, name: str, value: Any, kind: str) -> "ResultType":
        if kind in PICTURES or kind == "instances":
            picture = _picture(name, value, kind, None)
            is_grey = kind != "mask" and is_pil(value) and value.mode in _GREY_MODES
            return cls(name, kind, picture.dtype, picture.shape, not is_grey)
        if (array := numbers_of(value)) is None:
            return cls(name, "values", OBJECT, (), value is not None)
        if kind == "boxes":
            return cls(name, kind, np.dtype(np.float32), (len(array), 4))
        dtype = np.dtype(np.float32) if kind == "keypoints" else array.dtype
        if not array.size and isinstance(value, list | tuple) and kind == "values":
            dtype = np.dtype(np.int64)
        return cls(name, kind, dtype, array.shape, array.size > 0)

    def settled_by(self, other: "ResultType") -> "ResultType":
        """The type of this row and a later one. Where some rows are None, the column holds objects."""
        if self.is_certain or not other.is_certain:
            return self
        return replace(self, is_certain=True) if self.dtype == OBJECT else other

    @property
    def ragged(self) -> bool:
        """No few rows can show that all are of one length. Only a vector of soft or multi-hot labels must be."""
        is_label_vector = self.name == "label" and self.dtype.kind in "fb"
        return bool(self.shape) and self.kind not in PICTURES and not is_label_vector

    @functools.cached_property
    def _exact_types(self) -> tuple[type | None, ...]:
        """Those of the single numbers that need no checking."""
        return () if self.shape else (self.dtype.type, _PYTHON_TYPES.get(self.dtype))

    def fitted(self, value: Any) -> Any:
        """`value` in this type and in memory of its own, since a function may reuse a buffer."""
        if type(value) in self._exact_types:
            return value
        if (
            self.kind == "values"
            and type(value) is np.ndarray
            and value.shape == self.shape
            and value.dtype == self.dtype
        ):
            return value.copy()
        if self.dtype == OBJECT:
            return value
        if self.kind in PICTURES or self.kind == "instances":
            return self._fitted_picture(_picture(self.name, value, self.kind, (*self.shape, 1)[2]))
        array = numbers_of(value)
        if array is not None and not array.size and self.ragged:
            return np.empty((0, *self.shape[1:]), self.dtype)
        free = int(self.ragged)
        if array is None or array.ndim != len(self.shape) or array.shape[free:] != self.shape[free:]:
            found = repr(value)[:60] if array is None else f"of shape {array.shape}"
            raise self._misfit(found, f"{self.dtype} of shape {self.shape}")
        if self.kind == "boxes":
            _check_corners(self.name, array)
        return self._in_dtype(array)

    def column(self, values: Sequence[Any]) -> Column:
        """Fitted values."""
        column: Column
        if self.kind == "instances":
            from feedline.columns.instances import InstanceMasks

            return InstanceMasks(values)
        if not values:
            column = DenseColumn(np.empty((0, *self.shape), self.dtype))
        elif self.kind in PICTURES:
            column = ImageListColumn(values)
        elif self.ragged:
            column = RaggedColumn.of(values)
        else:
            column = DenseColumn(
                np.array(values, self.dtype) if self.shape else np.fromiter(values, self.dtype)
            )
        column.kind = self.kind
        return column

    def _fitted_picture(self, picture: Array) -> Array:
        if self.kind in ("mask", "instances") and picture.ndim == len(self.shape):
            if self.kind == "instances" or picture.shape[2:] == self.shape[2:]:
                return self._in_dtype(picture)
        elif picture.shape[2:] in ((1,), self.shape[2:]) and (
            picture.dtype == self.dtype or picture.dtype.kind == self.dtype.kind == "f"
        ):
            if picture.shape[2:] != self.shape[2:]:
                picture = np.broadcast_to(picture, (*picture.shape[:2], *self.shape[2:]))
            return np.array(picture, self.dtype)
        raise self._misfit(f"{picture.dtype} of shape {picture.shape}", f"{self.dtype} of shape {self.shape}")

    def _in_dtype(self, array: Array) -> Array:
        if array.dtype == self.dtype:
            return array.copy()
        with np.errstate(invalid="ignore"):
            converted = array.astype(self.dtype)
        if self.dtype.kind not in "fc" and (converted != array).any():
            raise self._misfit(str(array.dtype), str(self.dtype))
        return converted

    def _misfit(self, found: str, usual: str) -> "MisfitError":
        return MisfitError(f"{self.name!r} is {found}, but was {usual} in the row that was tried first")


class MisfitError(TypeError):
    """A function's results differ in type from row to row. That is no fault of the data, so none is skipped."""


_PYTHON_TYPES = {np.dtype(np.int64): int, np.dtype(np.float64): float, np.dtype(bool): bool}


def kinds_of(result: Mapping[str, Any], known: Mapping[str, str], size: Size | None) -> dict[str, str]:
    """The kind of each value: that in `known`, or what its type, name or shape says.

    `size` is that of the row's image, unless the result has an image of its own.
    """
    arrays = {name: None if is_pil(value) else numbers_of(value) for name, value in result.items()}
    shapes = {name: () if array is None else array.shape for name, array in arrays.items()}
    images = {
        name
        for name, value in result.items()
        if known.get(name) not in ("paired", "mask")
        and (is_pil(value) or (name == "image" and not is_volume(shapes[name])))
    }
    has_image = "image" in known.values() or bool(images)
    leader = next((name for name in ("image", *result) if name in images), None)
    if leader == "image" or size is None:
        size = picture_size(result.get(leader or "image"))
    else:
        leader = None

    def kind_of(name: str, value: Any) -> str:
        shape = shapes[name]
        is_picture = is_pil(value) or len(shape) in (2, 3)
        if name in known and (is_picture or known[name] not in PICTURES):
            return known[name]
        if has_image and name == "boxes" and (shape == (0,) or shape[1:] == (4,)):
            return "boxes"
        if has_image and is_picture and (name in MASK_NAMES or _is_torchvisions(value, "Mask")):
            return "instances" if name == "masks" and len(shape) == 3 and "boxes" in result else "mask"
        if has_image and _is_torchvisions(value, "BoundingBoxes"):
            return "boxes"
        if name != "image" and is_pil(value) and value.mode in ("P", "1") and len(result) > 1:
            return "mask"
        if has_image and name == "keypoints" and _are_pixels(arrays[name]):
            return "keypoints"
        if size and name != leader and (kind := _kind_on_image(name, value, size)):
            return kind
        return "image" if name in images else "values"

    return {name: kind_of(name, value) for name, value in result.items()}


def _kind_on_image(name: str, value: Any, size: Size) -> str | None:
    """The kind of a second picture that must follow an image of `size`, if this is one."""
    if is_pil(value):
        is_plane = len(value.getbands()) == 1 and (value.mode != "L" or name in _LABEL_NAMES)
    else:
        is_plane = np.shape(numbers_of(value)) in (size, (1, *size), (*size, 1))  # type: ignore[arg-type]
    if is_plane:
        return "mask"
    return "paired" if name == "target" and is_plainly_picture(value) else None


def _are_pixels(points: Array | None) -> bool:
    """Whether these are points, or none at all, and not fractions of the image."""
    if points is None or not points.size:
        return points is not None
    return points.ndim in (2, 3) and points.shape[-1] in (2, 3) and not are_fractions(points[..., :2])


def are_fractions(coordinates: Array) -> bool:
    return bool(coordinates.size and np.abs(coordinates).max() <= 1 and (coordinates % 1).any())


def _check_corners(name: str, boxes: Array) -> None:
    """Such boxes would be dropped as empty, or moved to the wrong place, without a word."""
    if not (boxes[:, 2:] >= boxes[:, :2]).all() or are_fractions(boxes):
        raise ValueError(
            f"{name!r} must be left, top, right and bottom in pixels, to move with the image, but is "
            f"{boxes.tolist()!r:.100}: convert them, or give them another name"
        )


def picture_size(value: Any) -> Size | None:
    """The height and width of a value, if it could be a picture."""
    if is_pil(value):
        return value.height, value.width
    array = numbers_of(value)
    if array is None or array.ndim not in (2, 3):
        return None
    return array.shape[1:] if is_planar(value, array.shape) else array.shape[:2]


def is_plainly_picture(value: Any) -> bool:
    """Whether it is a PIL image, a matrix of bytes, or has a few planes."""
    array = None if is_pil(value) else numbers_of(value)
    if array is None:
        return is_pil(value)
    if array.ndim == 3:
        return array.shape[0 if is_planar(value, array.shape) else 2] <= _MOST_PLANES
    return array.ndim == 2 and array.dtype == np.uint8


def digests_of(result: Mapping[str, Any]) -> dict[str, str]:
    """Short digests of the values, without what differs between machines: paths, and a float's last digits."""

    def telling(value: Any) -> object:
        if (array := np.asarray(value) if is_pil(value) else numbers_of(value)) is None:
            return value if isinstance(value, str) and not {"/", "\\"}.intersection(value) else None
        numbers = array.flat[:: array.size // _NUMBERS_DIGESTED + 1].tolist()
        return array.shape, [f"{number:.3g}" for number in numbers] if array.dtype.kind in "fc" else numbers

    return {name: digest(telling(value))[:4] for name, value in result.items()}


def is_pil(value: Any) -> bool:
    return hasattr(value, "getbands")


def numbers_of(value: Any) -> Array | None:
    """A number, an array, any framework's tensor or a list of numbers, as an array. None for anything else."""
    if _is_torchvisions(value, "BoundingBoxes"):
        from torchvision.transforms.v2.functional import convert_bounding_box_format

        value = convert_bounding_box_format(value, new_format="XYXY")
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    elif not isinstance(value, (int, float, list, tuple)) and not hasattr(value, "__array__"):
        return None
    try:
        array = np.asarray(value)
    except ValueError:  # Lists of lists of unequal length.
        return None
    return array if array.dtype.kind in "biufc" else None


def is_planar(value: Any, shape: tuple[int, ...]) -> bool:
    """Whether a picture has its channels first, as tensors usually do and arrays seldom."""
    if len(shape) != 3:
        return False
    if shape[2] > _MOST_PLANES:
        return shape[0] < min(shape[1:]) or shape[0] <= _MOST_PLANES
    return hasattr(value, "detach") and shape[0] in (1, 3) and shape[2] not in (1, 3)


def _is_torchvisions(value: Any, name: str) -> bool:
    return type(value).__name__ == name and type(value).__module__.startswith("torchvision.")


def _picture(name: str, value: Any, kind: str, channels: int | None) -> Array:
    """An image as (H, W, C), a mask as (H, W), or instance masks as (N, H, W)."""
    if is_pil(value):
        from feedline.codecs import pillow

        if kind == "mask" or pillow.bands_and_dtype(value)[1] != np.uint8:
            array = pillow.samples(value, False, indices=kind == "mask")
        else:
            array = pillow.as_shown(value, False, over_white=True)
            is_grey = value.mode in _GREY_MODES and channels in (None, 1)
            array = array[..., :1] if is_grey else np.broadcast_to(array, (*array.shape[:2], 3))
    elif (found := numbers_of(value)) is None or found.ndim not in (2, 3):
        shown = repr(value)[:60] if found is None else f"of shape {found.shape}"
        raise MisfitError(f"{name!r} must be a picture (a PIL image, an array or a tensor), but is {shown}")
    elif kind == "instances":
        return found
    else:
        array = np.moveaxis(found, 0, 2) if is_planar(value, found.shape) else np.atleast_3d(found)
    return array[..., 0] if kind == "mask" and array.shape[2] == 1 else array
