"""YOLO's format: a YAML file that names the splits and classes, and a text file of objects for each image."""

import functools
import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.boxes import MOST_NORMALIZED, Boxes
from feedline.columns.column import Column
from feedline.columns.encoded import EncodedImages
from feedline.columns.frames import Frame
from feedline.columns.instances import Outlines
from feedline.columns.keypoints import Keypoints
from feedline.columns.objects import files_in
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.order.steps import offsets_of
from feedline.read.annotations import images_under, labels_column, some_of, without_suffix
from feedline.read.common import existing
from feedline.read.origin import by_reference
from feedline.read.split_names import is_split_name, matching_split

_VERSION = 1


@by_reference("data_yaml", remote=False)
def yolo(
    data_yaml: PathLike,
    split: str = "train",
    *,
    masks: bool = False,
    labels: str = "labels",
    truncated: bool = False,
) -> Dataset:
    """Read one split of a data set in YOLO's format, as Ultralytics takes it and Roboflow exports it.

    A line is a class and a box, a polygon, or with ``kpt_shape`` a box and keypoints, in fractions of the upright
    image. An image whose label file is missing or empty has no objects.

    Parameters
    ----------
    data_yaml : path
        The YAML file, or the folder that holds it.
    split : str
        One of its keys, such as "train" or "val". That names a folder, a text file of paths, or a list of those.
    masks : bool
        Whether to give a mask for each object too, drawn from its polygon.
    labels : str
        What stands in place of the last ``images`` in the path of a label file. Failing that, it is looked for
        beside its image.
    truncated : bool
        Whether to accept files that end early.

    Returns
    -------
    Dataset
        `image`, `boxes` and `labels`, then `keypoints` where there are any, and `masks`.

    Examples
    --------
    >>> import pathlib, PIL.Image
    >>> PIL.Image.new("RGB", (8, 4)).save("a.jpg")
    >>> _ = pathlib.Path("a.txt").write_text("1 0.5 0.5 0.5 0.5")
    >>> _ = pathlib.Path("data.yaml").write_text("{train: ., names: [cat, dog]}")
    >>> fl.read.yolo("data.yaml", "train")[0].boxes.tolist()
    [[2.0, 1.0, 6.0, 3.0]]
    """
    path, settings = _settings(data_yaml)
    key = matching_split(split, yolo_splits(path))
    if key is None:
        raise DataError(f"{path} has no split {split!r}: it has {yolo_splits(path)}")
    entries = settings[key] if isinstance(settings[key], list) else [settings[key]]
    images = [image for entry in entries for image in _images_in(_found(path, settings, str(entry)))]
    if not images:
        raise DataError(f"{path}: {key} names no images")
    texts = [_label_file(image, labels) for image in images]
    if not any(texts) and key != "test":
        raise DataError(
            f"{path}: no image of {key} has a label file. That of {images[0]} should be beside it, or have "
            f"{labels}/ in place of images/, with the suffix .txt"
        )
    names, points = _class_names(path, settings), tuple(settings.get("kpt_shape") or ())
    listed = hashlib.blake2b(os.fsencode("\0".join(texts))).hexdigest()
    parse = functools.partial(_parse, texts, points, masks)
    found = parsed("yolo", [text for text in texts if text], parse, _VERSION, listed, points, masks)
    arrays, offsets, frame = found.arrays, found.arrays["offsets"], Frame()
    if unnamed := sorted(set(np.unique(arrays["labels"]).tolist()) - names.keys()):
        warnings.warn(
            f"{key} has the classes {some_of(list(map(str, unnamed)))}, which {path} does not name: its names may "
            "be those of another numbering",
            stacklevel=3,
        )
        names |= {number: f"<{number}>" for number in unnamed}
    columns: dict[str, Column] = {
        "image": EncodedImages(
            files_in(path.parent, [image.removeprefix(f"{path.parent}{os.sep}") for image in images]),
            truncated,
        ),
        "boxes": Boxes._of(arrays["boxes"], offsets, frame, normalized=True),
        "labels": labels_column(arrays["labels"], offsets, names),
    }
    if points:
        flip = settings.get("flip_idx") or ()
        columns["keypoints"] = Keypoints._of(arrays["keypoints"], offsets, frame, flip, normalized=True)
    if masks:
        columns["masks"] = Outlines(found.strings("outlines"), np.arange(offsets[-1]), offsets, frame, True)
    return Dataset(columns)


def yolo_splits(data_yaml: PathLike) -> list[str]:
    """The keys of a YOLO file that name splits."""
    return [key for key, value in _settings(data_yaml)[1].items() if value and is_split_name(str(key))]


def _settings(data_yaml: PathLike) -> tuple[Path, dict[str, Any]]:
    import yaml

    path = existing(data_yaml)
    if path.is_dir():
        found = sorted(path.glob("data.y*ml")) or sorted(path.glob("[!.]*.y*ml"))
        if len(found) != 1:
            raise DataError(
                f"{path} holds {len(found)} YAML files: give the path of the one that names the splits"
            )
        path = found[0]
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise DataError(f"{path} is not a YOLO data file, which has keys such as train, val and names")
    if settings.get("names"):
        # As they are written, since YAML would take the class "no" for False.
        settings["names"] = yaml.load(path.read_bytes(), yaml.BaseLoader)["names"]
    return path, settings


def _class_names(path: Path, settings: dict[str, Any]) -> dict[int, str]:
    names = settings.get("names") or [f"<{number}>" for number in range(int(settings.get("nc") or 0))]
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not numbered or not isinstance(numbered, dict) or not all(str(key).isdecimal() for key in numbered):
        raise DataError(f"{path} needs names: a list of the classes, or each one's name after its number")
    return {int(number): str(name) for number, name in numbered.items()}


def _found(path: Path, settings: dict[str, Any], entry: str) -> Path:
    """`path:` is often that of the author's machine, and Roboflow begins each split with a ../ too many."""
    entry, top = entry.replace("\\", "/"), Path(str(settings.get("path") or ".")).expanduser()
    parts = Path(entry).parts
    shortened = [path.parent.joinpath(*parts[start:]) for start in range(len(parts))]
    inside_first = shortened[1:2] if parts[:1] == ("..",) and "roboflow" in settings else []
    for place in [*inside_first, path.parent / top / entry, path.parent / top.name / entry, *shortened]:
        # Shortened to nothing but `images`, it would be every split's.
        if place.exists() and (len(parts) == 1 or place != path.parent / "images"):
            return Path(os.path.normpath(place))
    raise FileNotFoundError(f"{path} names {entry}, but {path.parent / top / entry} does not exist")


def _images_in(place: Path) -> list[str]:
    if place.is_dir():
        return [f"{place}{os.sep}{name}" for name in images_under(place)]
    lines = [line.strip().replace("\\", "/") for line in _lines_of(str(place))]
    return [os.path.normpath(place.parent / line) for line in lines if line]


def _label_file(image: str, labels: str) -> str:
    """Empty where there is none."""
    beside = without_suffix(image)
    above, found, below = beside.rpartition(f"{os.sep}images{os.sep}")
    places = [f"{above}{os.sep}{labels}{os.sep}{below}", beside] if found else [beside]
    return next(filter(os.path.isfile, (place + end for place in places for end in (".txt", ".TXT"))), "")


def _lines_of(file: str) -> list[str]:
    try:
        return Path(file).read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(f"{file} is not UTF-8 text: save it as that") from None


def _parse(files: list[str], points: tuple[int, ...], masks: bool, writer: Writer) -> None:
    counts, labels, boxes, rests = [], [], [], list[Any]()
    for file in files:
        lines = [(at, line) for at, line in enumerate(_lines_of(file) if file else [], 1) if line.strip()]
        counts.append(len(lines))
        for at, line in lines:
            try:
                label, box, rest = _object_in(line, points, masks)
            except ValueError as error:
                raise DataError(f"{file}, line {at}: {error}") from None
            labels.append(label)
            boxes.append(box)
            rests.append(json.dumps([rest]) if masks else rest if points else None)
    writer.append("offsets", offsets_of(counts))
    writer.append("labels", np.array(labels, np.int64))
    writer.append("boxes", np.array(boxes, np.float32).reshape(-1, 4))
    if masks:
        writer.append_strings("outlines", rests)
    if points:
        writer.append("keypoints", _with_visibility(np.array(rests, np.float32).reshape(-1, *points)))


def _object_in(line: str, points: tuple[int, ...], masks: bool) -> tuple[int, Any, Any]:
    """A line's class, its box as corners, and its keypoints or polygon."""
    try:
        label, *numbers = map(float, line.split())
    except ValueError:
        raise ValueError(f"expected numbers with spaces between them, not {line[:60]!r}") from None
    if not (0 <= label < 1 << 31 and label.is_integer()):
        raise ValueError(f"the class must be a whole number from 0, not {label:g}")
    is_polygon = not points and len(numbers) >= 6 and len(numbers) % 2 == 0
    expected = 4 + (points[0] * points[1] if points else 0)
    if not is_polygon and len(numbers) != expected:
        other = "" if points else ", or a polygon. Keypoints need kpt_shape in the YAML file"
        raise ValueError(
            f"it has {len(numbers)} numbers after the class, where {expected} are expected{other}"
        )
    if masks and not is_polygon:
        raise ValueError("it has a box and no polygon, so masks=True cannot be met")
    if not all(abs(number) <= MOST_NORMALIZED for number in (numbers if is_polygon else numbers[:4])):
        raise ValueError("its coordinates are not fractions of the image's width and height")
    if is_polygon:
        xs, ys = numbers[::2], numbers[1::2]
        return int(label), (min(xs), min(ys), max(xs), max(ys)), numbers
    x, y, across, down = numbers[0], numbers[1], abs(numbers[2]) / 2, abs(numbers[3]) / 2
    return int(label), (x - across, y - down, x + across, y + down), numbers[4:]


def _with_visibility(points: Array) -> Array:
    """Without one of their own, points are visible unless they are negative."""
    if points.shape[2] == 3:
        return points
    return np.concatenate([points, (points >= 0).all(axis=2, keepdims=True)], axis=2, dtype=np.float32)
