"""Pascal VOC's format: an XML file of objects for each image, and perhaps a mask."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.boxes import Boxes
from feedline.columns.column import Column
from feedline.columns.encoded import EncodedImages
from feedline.columns.frames import Frame
from feedline.columns.masks import Masks
from feedline.columns.objects import files_in
from feedline.columns.parsed import Parsed
from feedline.columns.ragged import RaggedColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion
from feedline.order.steps import offsets_of, runs
from feedline.read.annotations import by_stem, images_under, labels_column, some_of, without_suffix
from feedline.read.common import existing
from feedline.read.folders import entries_of, subfolders_of
from feedline.read.labels import class_ids
from feedline.read.origin import by_reference
from feedline.read.siblings import numbered, splits_beside
from feedline.read.split_names import is_split_name, matching_split
from feedline.read.voc_xml import parsed_folder

# In the order of the ids in the challenge's masks.
_CHALLENGE = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *(
        "diningtable",
        "dog",
        "horse",
        "motorbike",
        "person",
        "pottedplant",
        "sheep",
        "sofa",
        "train",
        "tvmonitor",
    ),
)


class _Folders(NamedTuple):
    root: Path
    annotations: Path
    images: Path


@by_reference("root", remote=False)
def voc(
    root: PathLike,
    split: str | None = None,
    *,
    classes: Sequence[str] | Mapping[str, int] | None = None,
    masks: bool | None = None,
    upright: bool | None = None,
    check_sizes: bool = True,
    truncated: bool = False,
) -> Dataset:
    """Read a data set in Pascal VOC's format, as the challenge, LabelImg, labelme, CVAT and Roboflow write it.

    Parameters
    ----------
    root : path
        The folder that holds ``Annotations`` and ``JPEGImages``, or one with the XML files beside the images.
    split : str, optional
        A list in ``ImageSets``, or a subfolder such as ``valid``. By default, every image.
    classes : sequence of str or dict, optional
        The names in the order of their ids, or each one's id. By default they are those of ``class_names.txt`` or
        ``labelmap.txt``; or the challenge's own, from 1; or else the sorted names of all the splits, from 0.
    masks : bool, optional
        Whether to give ``SegmentationClass`` as `mask`. True keeps only the images that have one, by the lists in
        ``ImageSets/Segmentation``. By default it is given if every image has one.
    upright : bool, optional
        For images with an EXIF orientation: whether the boxes were drawn on the picture as it is shown, and not
        as it is stored. By default the stated width and height decide, and failing that it is as stored.
    check_sizes : bool
        Whether a row fails when its image is not of the stated size.
    truncated : bool
        Whether to accept files that end early.

    Returns
    -------
    Dataset
        `image`, `boxes` as they are written, `labels` and `difficult`, then any `mask`. An image that has no XML
        file has no objects.

    Examples
    --------
    >>> import pathlib, PIL.Image
    >>> PIL.Image.new("RGB", (8, 6)).save("a.jpg")
    >>> box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5.5</xmax><ymax>4</ymax></bndbox>"
    >>> _ = pathlib.Path("a.xml").write_text(f"<annotation><object><name>cell</name>{box}</object></annotation>")
    >>> data = fl.read.voc(".")
    >>> data[0].boxes.tolist(), data.classes
    ([[1.0, 2.0, 5.5, 4.0]], ['cell'])
    """
    folders, listed = _split_of(_folders_in(existing(root)), split, bool(masks))
    found = parsed_folder(folders.annotations)
    images = by_stem(folders.images, _pictures_in(folders))
    mask_folder = _child(folders.root, "SegmentationClass")
    mask_files = by_stem(mask_folder, images_under(mask_folder)) if mask_folder and masks is not False else {}
    if not found.arrays["sizes"][:-1].size and not mask_files:
        raise DataError(f"{root} holds no XML file: VOC's layout is Annotations/a.xml and JPEGImages/a.jpg")
    stems, rows = _rows(folders, found, images, listed)
    if masks:
        having = [stem in mask_files for stem in stems]
        if not any(having):
            raise DataError(
                f"{root} has no masks for these images in SegmentationClass, so masks=True cannot be met"
            )
        stems, rows = [stem for stem in stems if stem in mask_files], rows[having]
    ids = class_ids(_classes(folders, found, mask_folder is not None) if classes is None else classes)
    columns = {"image": EncodedImages(files_in(folders.images, [images[stem] for stem in stems]), truncated)}
    others = _objects(found, rows, ids, Frame(upright, found.arrays["sizes"][rows], check_sizes))
    if mask_folder and all(stem in mask_files for stem in stems):
        others["mask"] = Masks(
            files_in(mask_folder, [mask_files[stem] for stem in stems]), truncated=truncated
        )
        others["mask"].classes = others["labels"].classes
    return Dataset({**columns, **others})


def voc_splits(root: PathLike) -> list[str]:
    """The splits that `voc` can read from `root`."""
    top = _folders_in(existing(root)).root
    return [name for name in _lists(top, False) if is_split_name(name) and "_" not in name] or _split_folders(
        top
    )


def _child(folder: Path, *names: str) -> Path | None:
    """The subfolder with one of `names`, in any case."""
    present = {name.lower(): name for name in subfolders_of(folder)}
    return next((folder / present[name.lower()] for name in names if name.lower() in present), None)


def _folders_in(root: Path) -> _Folders:
    if not root.is_dir():
        raise DataError(f"{root} is a file: give the folder that holds Annotations and JPEGImages")
    inner = [name for name in subfolders_of(root) if name.upper().startswith("VOC")]
    if inner and not _child(root, "Annotations"):
        if len(inner) > 1:
            raise DataError(f"{root} holds {inner}: read each of them, and join them with fl.concat")
        return _folders_in(root / inner[0])
    return _Folders(
        root,
        _child(root, "Annotations", "xmls", "labels") or root,
        _child(root, "JPEGImages", "images") or root,
    )


def _pictures_in(folders: _Folders) -> list[str]:
    return [path for path in images_under(folders.images) if not path.startswith("Segmentation")]


def _lists(root: Path, for_masks: bool) -> dict[str, Path]:
    sets, lists = _child(root, "ImageSets"), dict[str, Path]()
    for task in ("Main", "Segmentation") if for_masks else ("Segmentation", "Main"):
        if folder := sets and _child(sets, task):
            lists |= {
                name[:-4]: folder / name for name in entries_of(folder) if name.lower().endswith(".txt")
            }
    return lists


def _split_folders(root: Path) -> list[str]:
    return [name for name in subfolders_of(root) if is_split_name(name)]


def _split_of(folders: _Folders, split: str | None, for_masks: bool) -> tuple[_Folders, list[str] | None]:
    """The split's folders, and its images' names if a file lists them."""
    if split is None:
        return folders, None
    lists = _lists(folders.root, for_masks)
    if name := matching_split(split, lists):
        lines = [line.strip() for line in lists[name].read_text("utf-8-sig").splitlines() if line.strip()]
        # The lists of single classes follow each name with 1, 0 or -1, which means that it is absent.
        return folders, [
            line.removesuffix(" 1").removesuffix(" 0").strip() for line in lines if line[-3:] != " -1"
        ]
    if name := matching_split(split, _split_folders(folders.root)):
        return _folders_in(folders.root / name), None
    raise DataError(f"{folders.root} has no split {split!r}: it has {voc_splits(folders.root) or 'none'}")


def _rows(
    folders: _Folders, found: Parsed, images: dict[str, str], listed: list[str] | None
) -> tuple[list[str], Array]:
    """The images' stems, and the place of each among the parsed files."""
    files = {}
    own, stated = (found.strings(name).whole().tolist() for name in ("stems", "stated"))
    taken = set(own)
    for row, (stem, name) in enumerate(zip(own, map(without_suffix, stated), strict=True)):
        # Files get renamed and <filename> does not, so it counts only where the file's own name fails.
        beside = stem.replace("Annotations/", "JPEGImages/").replace("annotations/", "images/")
        key = next((each for each in (stem, beside, name) if each in images), stem)
        files[stem if key in files or (key != stem and key in taken) else key] = row
    stems = (
        sorted({*images, *files})
        if listed is None
        else [each if each in images else without_suffix(each) for each in listed]
    )
    rows = np.array([files.get(stem, len(own)) for stem in stems], np.int64)
    for row, problem in found.facts["problems"]:
        if row in rows:
            raise DataError(problem)
    if absent := [stem for stem in stems if stem not in images]:
        raise DataError(
            f"{len(absent):,} of the {len(stems):,} images are missing from {folders.images}: {some_of(absent)}"
        )
    if not stems:
        raise DataError(f"{folders.root}: the split lists no images")
    return stems, rows


def _classes(folders: _Folders, found: Parsed, has_masks: bool) -> Sequence[str]:
    for name in ("class_names.txt", "labelmap.txt"):
        if (folders.root / name).is_file():
            lines = (folders.root / name).read_text("utf-8-sig").splitlines()
            names = [line.partition(":")[0].strip() for line in lines if line.strip() and line[0] != "#"]
            return [name for name in names if name != "__ignore__"]
    others = splits_beside(folders.root, is_folder=True) if is_split_name(folders.root.name) else {}
    names = numbered(
        found.facts["names"],
        {split: functools.partial(_names_in, places) for split, places in others.items()},
    )
    is_challenge = set(names) <= set(_CHALLENGE) and (has_masks or len(names) == len(_CHALLENGE) - 1)
    return _CHALLENGE if is_challenge else names


def _names_in(roots: Sequence[object]) -> list[str]:
    return [
        name
        for root in roots
        for name in parsed_folder(_folders_in(Path(str(root))).annotations).facts["names"]
    ]


def _objects(found: Parsed, rows: Array, ids: dict[str, int], frame: Frame) -> dict[str, Column]:
    arrays, names = found.arrays, found.facts["names"]
    counts = np.diff(arrays["offsets"])[rows]
    chosen, offsets = runs(arrays["offsets"][rows], counts), offsets_of(counts)
    labels = np.array([ids.get(name, -1) for name in names], np.int64)[arrays["labels"][chosen]]
    if (labels < 0).any():
        stray = names[arrays["labels"][chosen[labels.argmin()]]]
        raise DataError(
            f"the class {stray!r} is not one of the {len(ids)} that are listed.{suggestion(stray, ids)}"
        )
    return {
        "boxes": Boxes._of(arrays["boxes"][chosen], offsets, frame),
        "labels": labels_column(labels, offsets, {number: name for name, number in reversed(ids.items())}),
        "difficult": RaggedColumn(arrays["difficult"][chosen], offsets),
    }
