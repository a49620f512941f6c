"""Pillow images that know their size and mode, and get their pixels when something touches them."""

import weakref
from typing import Any, SupportsIndex

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from feedline.torch.recording import session
from feedline.torch.recording.disguise import disguised_as
from feedline.torch.recording.field import Request
from feedline.torch.recording.records import Record
from feedline.torch.recording.rendering import Pending
from feedline.torch.recording.steps import image_of

MODES = ("L", "RGB")
LONGEST_SIDE = 1 << 14
"""Of a deferred image. Beyond it, Pillow changes its arithmetic and applies its own limits."""

_BLANK = {name: value for name, value in vars(Image.Image()).items() if name != "_im"}


class DeferredImage(Image.Image, metaclass=disguised_as(Image.Image)):  # type: ignore[metaclass]
    """Pillow reaches all pixels through `_im`. The first use of that turns this into a plain image."""

    _plain: type = Image.Image
    _record: Record

    @property
    def _im(self) -> Any:
        self.force()
        return self._im

    @_im.setter
    def _im(self, core: Any) -> None:
        self.__class__ = self._plain
        del self._record
        self._im = core

    def load(self) -> Any:
        """Libraries call this to be done with a file, and seldom use what it returns."""
        if self.palette is None:
            return _PixelAccess(self)
        self.force()
        return self.load()

    def force(self) -> None:
        session.fulfil_early([self.request()])

    def request(self) -> Pending:
        record = self._record
        array = np.empty((record.size[1], record.size[0], len(record.mode)), np.uint8)

        def finish() -> None:
            self._im = image_of(array).im

        return Request(record, None, array.ctypes.data, True, array), finish

    def __eq__(self, other: object) -> bool:
        self.force()
        if isinstance(other, DeferredImage):
            other.force()
        return self == other

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self.force()
        return self.__reduce_ex__(protocol)


def _deferred_class(plain: Any) -> type:
    metaclass = disguised_as(plain, type(DeferredImage))
    return metaclass(f"Deferred{plain.__name__}", (DeferredImage, plain), {"_plain": plain})


_DEFERRED_FILES: dict[type, type] = {plain: _deferred_class(plain) for plain in (JpegImageFile, PngImageFile)}


class _PixelAccess:
    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._access: Any = None

    def __getitem__(self, place: tuple[int, int]) -> Any:
        return self._real()[place]

    def __setitem__(self, place: tuple[int, int], colour: Any) -> None:
        self._real()[place] = colour

    def _real(self) -> Any:
        if self._access is None:
            self._access = self._image.im.pixel_access(self._image.readonly)
        return self._access


def deferred(record: Record, info: dict[Any, Any]) -> DeferredImage:
    """A new image for the recording under way."""
    image = object.__new__(DeferredImage)
    image.__dict__.update(_BLANK, _record=record, _mode=record.mode, _size=record.size, info=info.copy())
    _track(image)
    return image


def defer_file(image: ImageFile, record: Record) -> None:
    """Leave an opened file as loading would, but without pixels."""
    if image._exclusive_fp and image.fp is not None:
        image.fp.close()
    image.fp, image.tile, image.readonly = None, [], 0
    del image._im
    image._record = record  # type: ignore[attr-defined]
    image.__class__ = _DEFERRED_FILES[type(image)]
    _track(image)


def pending_record(image: Any) -> Record | None:
    """The record of an image whose pixels do not exist yet. For steps that Pillow does quickly on real ones."""
    if type(image) is JpegImageFile or type(image) is PngImageFile:
        image.load()
    return image._record if isinstance(image, DeferredImage) and "transparency" not in image.info else None


def record_of(image: Any) -> Record | None:
    """As `pending_record`, but a real image gives a record of its pixels as they now are."""
    if (record := pending_record(image)) is not None:
        return record
    if not isinstance(image, Image.Image) or not type(image).__module__.startswith("PIL."):
        return None  # A subclass of the user's may have methods of its own.
    image.load()
    if image.mode not in MODES or not is_fair_size(*image.size) or "transparency" in image.info:
        return None
    pixels = np.frombuffer(image.tobytes(), np.uint8)
    return Record.of_array(pixels.reshape(image.height, image.width, -1))


def is_fair_size(width: int, height: int) -> bool:
    return 0 < width <= LONGEST_SIDE and 0 < height <= LONGEST_SIDE


def _track(image: Image.Image) -> None:
    if (recording := session.current.recording) is not None:
        recording.images.append(weakref.ref(image))
