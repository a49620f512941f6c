"""Parsing a folder of Pascal VOC's XML files into arrays."""

import functools
import math
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from feedline.columns.parsed import Parsed, Writer, parsed
from feedline.io.find import files_under
from feedline.order.steps import offsets_of

_VERSION = 1


class _Object(NamedTuple):
    name: str
    box: list[float]
    difficult: bool


def parsed_folder(folder: Path) -> Parsed:
    """Every XML file under `folder`, and after them a row with no objects, for the images that have no file.

    A file that cannot be read is noted in the fact "problems", since it may belong to another split.
    """
    files = [folder / path for path in files_under(folder) if path.lower().endswith(".xml")]
    return parsed("voc", files, functools.partial(_parse, folder, files), _VERSION, str(folder))


def _parse(folder: Path, files: list[Path], writer: Writer) -> None:
    objects: list[_Object] = []
    counts, sizes, stated, problems = [0] * (len(files) + 1), np.zeros((len(files) + 1, 2), np.int64), [], []
    for row, path in enumerate(files):
        stated.append("")
        try:
            root = ElementTree.parse(path).getroot()
            if root.tag != "annotation":
                raise ValueError(f"it holds <{root.tag}>, where VOC's files hold <annotation>")
            own = [_object_of(element) for element in root.findall("object")]
            sizes[row] = [_number(root, "size", side, 0) for side in ("height", "width")]
        except (ElementTree.ParseError, ValueError, OverflowError) as error:
            problems.append((row, f"{path}: {error}"))
            continue
        stated[row] = (root.findtext("filename") or "").strip().replace("\\", "/").rpartition("/")[2]
        counts[row] = len(own)
        objects += own
    names = {name: number for number, name in enumerate(sorted({each.name for each in objects}))}
    writer.append_strings("stems", [path.relative_to(folder).with_suffix("").as_posix() for path in files])
    writer.append_strings("stated", stated)
    writer.append("sizes", sizes)
    writer.append("offsets", offsets_of(counts))
    corners = np.array([each.box for each in objects], np.float32).reshape(-1, 2, 2)
    writer.append("boxes", np.sort(corners, axis=1).reshape(-1, 4))
    writer.append("labels", np.array([names[each.name] for each in objects], np.int64))
    writer.append("difficult", np.array([each.difficult for each in objects], np.int64))
    writer.facts.update(names=list(names), problems=problems)


def _object_of(element: ElementTree.Element) -> _Object:
    name = (element.findtext("name") or "").strip()
    if not name:
        raise ValueError("an <object> has no <name>")
    box = [_number(element, "bndbox", edge) for edge in ("xmin", "ymin", "xmax", "ymax")]
    return _Object(name, box, (element.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true"))


def _number(element: ElementTree.Element, group: str, name: str, otherwise: float | None = None) -> float:
    # In two steps, since ElementTree follows a path in Python.
    parent = element.find(group)
    text = "" if parent is None else parent.findtext(name, "").strip()
    if not text and otherwise is not None:
        return otherwise
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"<{group}/{name}> must be a number, but is {repr(text) if text else 'missing'}")
