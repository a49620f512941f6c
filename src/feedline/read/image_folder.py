"""Class folders: `root/<class>/**/<image>`."""

from collections.abc import Mapping, Sequence

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.objects import as_folder, files_in
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion, whole_number
from feedline.io.listing import list_images
from feedline.read.origin import by_reference

_LARGEST_ID = 10_000_000


@by_reference("root", in_place=["root"])
def image_folder(
    root: PathLike,
    classes: Sequence[str] | Mapping[str, int] | None = None,
    *,
    truncated: bool = False,
    as_stored: bool = False,
) -> Dataset:
    """`image` and `label`, from one folder a class, in the order of torchvision's ImageFolder.

    Labels number the sorted folder names, unless `classes` lists the names or maps them to ids: pass
    `train.classes` when reading a validation folder. `truncated` accepts files that end early.
    `as_stored` ignores EXIF orientation and drops alpha, as torchvision does.
    """
    folder = as_folder(root)
    images = list_images(folder)
    loose = images.pop("")
    counts = {name: paths.count(0) for name, paths in images.items()}
    if not any(counts.values()):
        found = "has images, but none in class folders" if loose else "holds no images"
        raise DataError(f"{root} {found}: the layout is <root>/<class>/<image>, such as cat/1.jpg")
    ids = _class_ids(list(counts) if classes is None else classes)
    for name, count in counts.items():
        if count and name not in ids:
            raise DataError(
                f"{folder / name} is not one of the {len(ids):,} classes given: add it to classes=, or read "
                f"every class and take a subset.{suggestion(name, ids)}"
            )
        if not count and classes is None:
            raise DataError(
                f"{folder / name} holds no images, yet would shift the labels of the classes after it: "
                "remove it, or name the classes with classes="
            )
    files = files_in(folder, b"".join([images.pop(name) for name in counts]))
    labels = np.repeat(np.array([ids.get(name, 0) for name in counts], np.int64), list(counts.values()))
    return Dataset(
        {"image": EncodedImages(files, truncated, as_stored), "label": DenseColumn(labels, _names_by_id(ids))}
    )


def _class_ids(classes: Sequence[str] | Mapping[str, int]) -> dict[str, int]:
    if isinstance(classes, str | bytes | set | frozenset):
        raise TypeError(f"classes must be a list of folder names or a dict from name to id, not {classes!r}")
    if isinstance(classes, Mapping):
        return {str(name): whole_number(f"classes[{name!r}]", label) for name, label in classes.items()}
    ids: dict[str, int] = {}
    for label, name in enumerate(map(str, classes)):
        if ids.setdefault(name, label) != label:
            raise ValueError(f"classes names {name!r} twice")
    return ids


def _names_by_id(ids: dict[str, int]) -> list[str] | None:
    """Ids that no folder has are named by their number; of folders that share an id, the first names it."""
    if max(ids.values()) > _LARGEST_ID:
        return None
    names = {label: name for name, label in reversed(ids.items())}
    return [names.get(label, f"<{label}>") for label in range(max(names) + 1)]
