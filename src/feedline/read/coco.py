"""COCO's format: one JSON file of boxes, outlines, keypoints or captions, and a folder of images."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.boxes import Boxes
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.frames import Frame
from feedline.columns.instances import Outlines
from feedline.columns.keypoints import Keypoints
from feedline.columns.objects import as_folder, files_in
from feedline.columns.parsed import Parsed, parsed
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.address import Address
from feedline.read.annotations import labels_column
from feedline.read.common import existing, existing_file
from feedline.read.origin import by_reference

_VERSION = 1


@by_reference("annotations", "images", in_place=["images"])
def coco(
    annotations: PathLike,
    images: PathLike | None = None,
    masks: bool = False,
    *,
    upright: bool | None = None,
    check_sizes: bool = True,
    truncated: bool = False,
) -> Dataset:
    """Read a data set in COCO's format, as COCO, LVIS, CVAT, Label Studio and Roboflow write it.

    The file is parsed once, and opens from the cache after that.

    Parameters
    ----------
    annotations : path or address
        The JSON file.
    images : path or address, optional
        The folder that its file names start from. By default it is looked for beside the file, as in Roboflow's
        exports, and where COCO's own archives put it.
    masks : bool
        Whether to give a mask for each object too, drawn from its polygons or run lengths.
    upright : bool, optional
        For images with an EXIF orientation: whether the annotations were drawn on the picture as it is shown,
        and not as it is stored. By default the stated width and height decide, and failing that it is as stored.
    check_sizes : bool
        Whether a row fails when its image is not of the stated size.
    truncated : bool
        Whether to accept files that end early.

    Returns
    -------
    Dataset
        A row for each image, with objects or not: `image`, `boxes`, `labels` (the file's own category ids),
        `image_id` and `iscrowd`, then `keypoints` where the file has them, and `masks`. A file of captions gives
        `image`, `captions` and `image_id`.

    Examples
    --------
    >>> import json, pathlib, PIL.Image
    >>> PIL.Image.new("RGB", (8, 6)).save("a.jpg")
    >>> _ = pathlib.Path("a.json").write_text(json.dumps({
    ...     "images": [{"id": 1, "file_name": "a.jpg"}],
    ...     "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 4, 3]}],
    ...     "categories": [{"id": 3, "name": "car"}],
    ... }))
    >>> data = fl.read.coco("a.json", ".")
    >>> data[0].boxes.tolist(), data.classes[3]
    ([[1.0, 2.0, 5.0, 5.0]], 'car')
    """
    path = existing_file(annotations, "a COCO JSON file")
    found = parsed("coco", [path], functools.partial(_parse, path, masks), _VERSION, bool(masks))
    arrays, offsets = found.arrays, found.arrays["offsets"]
    folder, names = _located(path, images, arrays["names"].tobytes())
    image = EncodedImages(files_in(folder, names), truncated)
    ids = DenseColumn(arrays["numbers"]) if "numbers" in arrays else found.strings("ids")
    if "captions" in arrays:
        if masks:
            raise DataError(f"{path} has captions and no objects, so masks=True cannot be met")
        return Dataset(
            {"image": image, "captions": _Captions(found.strings("captions"), offsets), "image_id": ids}
        )
    frame = Frame(upright, arrays["sizes"], check_sizes)
    columns = {
        "image": image,
        "boxes": Boxes._of(arrays["boxes"], offsets, frame),
        "labels": labels_column(arrays["labels"], offsets, dict(found.facts["names"])),
        "image_id": ids,
        "iscrowd": RaggedColumn(arrays["iscrowd"], offsets),
    }
    return Dataset(columns | _optional_columns(found, frame, masks))


def _parse(path: Path, masks: bool, writer: Any) -> None:
    from feedline.read.coco_json import parse

    parse(path, masks, writer)


def _optional_columns(found: Parsed, frame: Frame, masks: bool) -> dict[str, Column]:
    arrays, columns = found.arrays, dict[str, Column]()
    if "keypoints" in arrays:
        columns["keypoints"] = Keypoints._of(
            arrays["keypoints"], arrays["offsets"], frame, found.facts["flip"]
        )
    if masks:
        columns["masks"] = Outlines(
            found.strings("outlines"), arrays["order"], arrays["offsets"], frame, False
        )
    return columns


def _located(path: Path, images: PathLike | None, names: bytes) -> tuple[Path | Address, bytes]:
    """The images' folder, and their paths from it: as written, or without the folders that they begin with."""
    if isinstance(images, Address):
        return as_folder(images), names
    split, top = path.stem.rpartition("_")[2], path.parent.parent
    beside = [path.parent, path.parent / "images", path.parent / "data"]
    folders = (
        [existing(images)] if images else [*beside, top / split, top / "images" / split, top / "images", top]
    )
    first = names[: names.index(0)].decode()
    for folder in folders:
        if (folder / first).is_file():
            return folder, names
    for folder in folders:
        if (folder / first.rpartition("/")[2]).is_file():
            own_names = [name.rpartition(b"/")[2] for name in names.split(b"\0")]
            if len(set(own_names)) == len(set(names.split(b"\0"))):
                return folder, b"\0".join(own_names)
    if not images:
        raise DataError(f"{path} names {first}, which is nowhere near it: pass the images' folder as images=")
    return folders[0], names


class _Captions(Column):
    """A list of strings for each row."""

    shape, dtype = (), np.dtype(object)

    def __init__(self, texts: StringColumn, offsets: Array) -> None:
        self._texts, self._offsets = texts, offsets

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def take(self, rows: Array) -> Array:
        lists = (self._texts.take(np.arange(*self._offsets[row : row + 2])).tolist() for row in rows.tolist())
        return np.fromiter(lists, object, len(rows))
