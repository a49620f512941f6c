"""Parsing a COCO file into arrays, a few thousand annotations at a time, without a Python object for each corner."""

import codecs
import itertools
import json
import mmap
import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from feedline.aliases import Array
from feedline.columns.instances import run_lengths
from feedline.columns.parsed import Writer
from feedline.errors import DataError
from feedline.order.steps import offsets_of

_AT_ONCE = 8192
_ABSENT = msgspec.Raw(b"null")
_LEAVES_FOLDER = re.compile(r"^([A-Za-z]:|[a-z]+:/)?/|(^|/)\.\./")
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    coco_url: str | None = None
    height: float | None = None
    width: float | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int = ""
    keypoints: list[str | int] | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | None = None
    bbox: tuple[float, ...] | None = None
    iscrowd: int | bool | None = 0
    keypoints: list[float] | None = None
    caption: str | None = None
    segmentation: msgspec.Raw = _ABSENT


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[msgspec.Raw] | None = None
    categories: list[_Category] | None = None


def parse(path: Path, with_masks: bool, writer: Writer) -> None:
    """Write the images' names, ids and sizes, and their annotations image by image."""
    _Parser(path, _outline_of(path), with_masks, writer).run()


def _outline_of(path: Path) -> _File:
    """The annotations stay as text in the mapped file, which is let go with the last of them."""
    try:
        with path.open("rb") as file:
            text = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        start = len(codecs.BOM_UTF8) if text[:3].tobytes() == codecs.BOM_UTF8 else 0
        return msgspec.json.decode(text[start:], type=_File, strict=False)
    except (ValueError, msgspec.DecodeError) as error:
        raise DataError(
            f'{path} is not a COCO file, a JSON object with "images" and "annotations": {error}'
        ) from None


class _Parser:
    def __init__(self, path: Path, content: _File, with_masks: bool, writer: Writer) -> None:
        self._path, self._with_masks, self._writer = path, with_masks, writer
        self._images, self._categories = content.images, content.categories or []
        self._annotations = content.annotations or []
        self._rows: dict[int | str, int] = {image.id: row for row, image in enumerate(self._images)}
        self._sizes = np.array([(image.height or 0, image.width or 0) for image in self._images], np.int64)
        self._parts: dict[str, list[Array]] = {}
        self._captions: list[str] = []

    def run(self) -> None:
        self._write_images()
        for start in range(0, max(len(self._annotations), 1), _AT_ONCE):
            self._add(self._decoded(start))
        self._annotations.clear()
        owners = np.concatenate(self._parts.pop("owners"))
        order, writer = owners.argsort(kind="stable"), self._writer
        writer.append("offsets", offsets_of(np.bincount(owners, minlength=len(self._images))))
        writer.append("order", order)
        if self._captions:
            if len(self._captions) < len(owners):
                raise DataError(f"{self._path} mixes captions with other annotations: keep them in two files")
            writer.append_strings("captions", [self._captions[place] for place in order.tolist()])
            return
        self._write_keypoints(self._parts.pop("keypoints"), order)
        labels = np.concatenate(self._parts["labels"])
        if min([labels.min(initial=0), *(category.id for category in self._categories)]) < 0:
            raise DataError(f"{self._path} has a negative category id, which would be taken for padding")
        for name in list(self._parts):
            writer.append(name, np.concatenate(self._parts.pop(name))[order])
        named = {category.id: str(category.name).strip() for category in self._categories}
        writer.facts["names"] = [
            (number, named.get(number) or f"<{number}>") for number in {*named, *np.unique(labels).tolist()}
        ]

    def _write_images(self) -> None:
        if not self._images:
            raise DataError(f"{self._path} lists no images")
        if len(self._rows) < len(self._images):
            twice = next(image.id for row, image in enumerate(self._images) if self._rows[image.id] != row)
            raise DataError(f"{self._path} has two images with the id {twice!r}")
        names = "".join(f"{self._name_of(image)}\0" for image in self._images).encode()
        self._writer.append("names", np.frombuffer(names, np.uint8))
        self._writer.append("sizes", self._sizes)
        ids = list(self._rows)
        if all(isinstance(each, int) and abs(each) < 1 << 63 for each in ids):
            self._writer.append("numbers", np.array(ids, np.int64))
        else:
            self._writer.append_strings("ids", [str(each) for each in ids])

    def _name_of(self, image: _Image) -> str:
        """A path that would lead out of the images' folder is one of the annotator's machine."""
        name = (image.file_name or image.coco_url or "").replace("\\", "/")
        if not name or "\0" in name:
            raise DataError(f"{self._path}: the image with the id {image.id!r} has no usable file_name")
        return name.rpartition("/")[2] if "/" in name and _LEAVES_FOLDER.search(name) else name

    def _decoded(self, start: int) -> list[_Annotation]:
        text = b"[%b]" % b",".join(self._annotations[start : start + _AT_ONCE])
        try:
            return msgspec.json.decode(text, type=list[_Annotation], strict=False)
        except msgspec.ValidationError as error:
            where = re.sub(r"\$\[(\d+)\]", lambda found: f"annotations[{start + int(found[1])}]", str(error))
            raise DataError(f"{self._path}: {where}") from None

    def _add(self, annotations: list[_Annotation]) -> None:
        rows = self._rows
        owners = [
            rows[each.image_id] if each.image_id in rows else self._row_of(each) for each in annotations
        ]
        self._keep("owners", np.array(owners, np.int32))
        self._captions += [each.caption for each in annotations if each.caption is not None]
        if self._captions:
            return
        labels = [each.category_id for each in annotations]
        if None in labels:
            raise DataError(
                f"{self._place(annotations[labels.index(None)])} has no category_id. If this is a panoptic file, "
                "read its PNGs with fl.read.pairs"
            )
        self._keep("labels", np.array(labels, np.int64))
        self._keep("iscrowd", np.array([each.iscrowd or 0 for each in annotations], np.int64))
        boxes = [
            each.bbox if each.bbox and len(each.bbox) == 4 else self._box_around(each) for each in annotations
        ]
        corners = np.fromiter(itertools.chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 2, 2)
        # A box that was drawn from its far corner has a negative size.
        self._keep("boxes", np.sort(corners.cumsum(axis=1), axis=1).reshape(-1, 4).astype(np.float32))
        self._keep("keypoints", self._keypoints_of(annotations))
        if self._with_masks:
            outlines = [each.segmentation for each in annotations]
            for each in annotations:
                if len(each.segmentation) <= len(_ABSENT):
                    raise DataError(f"{self._place(each)} has no segmentation, so masks=True cannot be met")
            joined = np.frombuffer(b"".join(outlines), np.uint8)
            self._writer.append_ragged("outlines", joined, np.array(list(map(len, outlines)), np.int64))

    def _keep(self, name: str, values: Array) -> None:
        self._parts.setdefault(name, []).append(values)

    def _place(self, annotation: _Annotation) -> str:
        return f"{self._path}: an annotation of the image {annotation.image_id!r}"

    def _row_of(self, annotation: _Annotation) -> int:
        """Tools that write an id as a number in one place may write it as text in another."""
        text = str(annotation.image_id)
        for form in (text, int(text) if text.isdecimal() else text):
            if form in self._rows:
                return self._rows[form]
        raise DataError(f"{self._place(annotation)} is there, but that image is not listed")

    def _box_around(self, annotation: _Annotation) -> Any:
        from pycocotools.mask import toBbox

        try:
            outline = json.loads(bytes(annotation.segmentation))
            if annotation.bbox or not outline:
                raise ValueError(f"it has {annotation.bbox}")
            return toBbox(run_lengths(outline, *self._sizes[self._row_of(annotation)].tolist()))
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(f"{self._place(annotation)} needs a bbox of four numbers: {error}") from None

    def _keypoints_of(self, annotations: list[_Annotation]) -> Array:
        """(annotations, the most numbers that any has), filled up with zeros."""
        having = [(place, each) for place, each in enumerate(annotations) if each.keypoints]
        numbers = np.zeros(
            (len(annotations), max((len(each.keypoints or ()) for _, each in having), default=0)), np.float32
        )
        for place, each in having:
            if (count := len(each.keypoints or ())) % 3:
                raise DataError(f"{self._place(each)} has {count} keypoint numbers, not three for each point")
            numbers[place, :count] = each.keypoints
        return numbers

    def _write_keypoints(self, parts: list[Array], order: Array) -> None:
        width = max(part.shape[1] for part in parts)
        if width:
            numbers = np.concatenate([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts])
            self._writer.append("keypoints", numbers[order].reshape(len(order), -1, 3))
            named = [category.keypoints for category in self._categories if category.keypoints]
            flips = {tuple(_opposite_pairs(names)) for names in named}
            # One swap serves the whole column, so categories that disagree get none.
            self._writer.facts["flip"] = flips.pop() if len(flips) == 1 else []


def _opposite_pairs(names: list[str | int]) -> list[tuple[int, int]]:
    """The places of the names that differ only in being left or right."""
    plain = [re.sub(r"(?<=[A-Za-z])(?=[A-Z][a-z])", "_", str(name)).lower() for name in names]
    opposite = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in plain]
    return [
        (place, plain.index(name))
        for place, name in enumerate(opposite)
        if name in plain[place + 1 :] and name != plain[place]
    ]
