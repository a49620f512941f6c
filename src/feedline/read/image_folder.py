"""Class folders: `root/<class>/**/<image>`, and `root/<domain>/<class>/**/<image>`."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.objects import as_folder, files_in
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion
from feedline.read.folders import Place, subfolders_of
from feedline.read.image_trees import Group, class_groups, inner_splits
from feedline.read.labels import class_ids, names_by_id
from feedline.read.origin import by_reference
from feedline.read.part_names import are_images_and_masks, names_annotations
from feedline.read.siblings import numbered, splits_beside
from feedline.read.split_names import are_splits, by_split, matching_split


@by_reference("root", in_place=["root"])
def image_folder(
    root: PathLike,
    classes: Sequence[str] | Mapping[str, int] | None = None,
    *,
    split: str | None = None,
    truncated: bool = False,
    as_stored: bool = False,
) -> Dataset:
    """Read images from one folder a class, in the order of torchvision's ImageFolder.

    Parameters
    ----------
    root : path or address
        Holds `<class>/<image>`, with images at any depth under their class. If its folders all hold much the
        same subfolders, it may be `<domain>/<class>/<image>`, whose domains become `client`. The folders'
        names and numbers tell which level holds the classes; where they do not, `classes` must.
    classes : list of str or dict, optional
        The class folders in the order of their ids, or a dict from folder to id, which reads only the
        folders that it names. By default they are numbered in sorted order, alike in all the splits that
        lie beside `root`.
    split : str, optional
        Which split to read, if `root` or each of its folders is divided into splits.
    truncated : bool, default False
        Accept image files that end early.
    as_stored : bool, default False
        Ignore EXIF orientation and drop alpha, as torchvision does.
    storage_options : dict, optional
        For fsspec, if `root` is an address.

    Returns
    -------
    Dataset
        `image`, `label` and, for domains, `client`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> for folder in ("train/cat", "train/dog", "val/dog"):
    ...     Path(folder).mkdir(parents=True)
    ...     Image.new("RGB", (8, 8)).save(f"{folder}/1.png")
    >>> val = fl.read.image_folder("val")
    >>> val.classes, val.column("label").tolist()
    (['cat', 'dog'], [1])
    """
    folder = as_folder(root)
    if split is not None and (own := _split_folder(folder, split)):
        folder, split = own, None
    ids = None if classes is None else class_ids(classes)
    groups = class_groups(folder, split, ids or ())
    if ids is None:
        ids = class_ids(_all_classes(folder, groups, split))
    elif isinstance(classes, Mapping):
        groups = _only_those_named(folder, groups, split, ids)
    groups = [group for group in groups if group.paths]
    names, counts = [group.levels[-1] for group in groups], [group.paths.count(0) for group in groups]
    for group, name in zip(groups, names, strict=True):
        if name not in ids:
            raise DataError(
                f"{folder / '/'.join(group.levels)} is not one of the {len(ids):,} classes given: add it to "
                f"classes=, or make that a dict, which reads only the folders it names.{suggestion(name, ids)}"
            )
    files = files_in(folder, b"".join(group.paths for group in groups))
    labels = np.repeat(np.array([ids[name] for name in names], np.int64), counts)
    columns: dict[str, Column] = {
        "image": EncodedImages(files, truncated, as_stored),
        "label": DenseColumn(labels, names_by_id(ids)),
    }
    if len(groups[0].levels) > 1:
        domains, codes = np.unique([group.levels[0] for group in groups], return_inverse=True)
        columns["client"] = CategoryColumn(np.repeat(codes.astype(np.int32), counts), domains)
    return Dataset(columns)


def _split_folder(root: Place, split: str) -> Place | None:
    names = subfolders_of(root)
    splits = by_split(names, are_folders=True) if are_splits(names) else {}
    chosen = matching_split(split, splits)
    return root / splits[chosen][0] if chosen else None


def _all_classes(root: Place, groups: list[Group], split: str | None) -> list[str]:
    """The classes of `root` and of the splits beside it, in the order of their ids."""
    has_domains = len(groups[0].levels) > 1
    own = {group.levels[-1] for group in groups if group.paths}

    def within(other: str) -> Collection[str]:
        return {group.levels[-1] for group in class_groups(root, other, own) if group.paths}

    def beside(other: str, folders: list[Place]) -> Collection[str]:
        if str(folders[0]) == str(root):
            return own
        if has_domains:
            return {group.levels[-1] for group in class_groups(folders[0], None, own) if group.levels[1:]}
        names = [name for name in subfolders_of(folders[0]) if not names_annotations(name)]
        # A lone folder, such as `test/unknown`, holds images that have no labels.
        is_placeholder = len(names) == 1 and other != "train"
        return () if is_placeholder or are_images_and_masks(names) else names

    if split is None:
        found = splits_beside(root, is_folder=True)
        classes = numbered(own, {name: partial(beside, name, folders) for name, folders in found.items()})
    else:
        classes = numbered(own, {name: partial(within, name) for name in inner_splits(root)})
    for name in sorted({group.levels[0] for group in groups if not group.paths}.difference(classes)):
        raise DataError(
            f"{root / name} holds no images. If it is a class, its images are missing; if not, name the "
            "classes with classes=, since it would shift the labels after it."
        )
    return classes


def _only_those_named(
    root: Place, groups: list[Group], split: str | None, ids: dict[str, int]
) -> list[Group]:
    kept = [group for group in groups if group.paths and group.levels[-1] in ids]
    if len(kept) < sum(bool(group.paths) for group in groups):
        # A mistyped name must not cost a class without a word.
        present = _all_classes(root, [group for group in groups if group.paths], split)
        for name in sorted(ids.keys() - {*present, *(group.levels[-1] for group in groups)}):
            raise DataError(f"classes= names {name!r}, which {root} lacks.{suggestion(name, present)}")
    if not kept:
        raise DataError(f"{root} holds no images of the classes {list(ids)[:10]}")
    return kept
