"""Tables and NumPy archives, and the folders of the images that they name, as Kaggle and Hugging Face lay them out."""

import re
import zipfile
from functools import partial
from pathlib import Path

from feedline.columns.ragged import StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.listing import is_image_name
from feedline.read.annotated import Splits
from feedline.read.folders import contents_of, holds_images, only_one, plain_suffix
from feedline.read.image_table import image_root, image_table, usual_roles
from feedline.read.locate import locate_images
from feedline.read.npz import npz
from feedline.read.part_names import names_images, names_masks
from feedline.read.split_names import by_split, is_split_name, split_of
from feedline.read.table import table
from feedline.read.unlabelled import unlabelled

_MOST_FOLDERS, _MOST_COLUMNS, _ROWS_TRIED = 24, 3, 4


def table_splits(place: Path, files: list[Path], truncated: bool) -> Splits:
    """`files` are `place` or lie in it."""
    home = files[0].parent
    files = [file for file in files if not re.search("submission", file.name, re.IGNORECASE)] or files
    names = [file.name for file in files]
    # Beside `train.csv`, a table that names no split describes the classes or the like.
    if "train" in map(split_of, names):
        names = list(filter(split_of, names))
    own = (split_of(home.name) if is_split_name(home.name) else None) or "train"

    def read(split: str, tables: list[Path]) -> Dataset:
        homes = _image_folders(home, split, tables[0])
        rooted = {
            file: root for file in tables[:_MOST_FOLDERS] if homes and (root := image_root(file, homes))
        }
        if rooted:
            file = only_one(place, list(rooted))
            return image_table(file, rooted[file], truncated=truncated)
        if len(tables) > 1 and len({re.sub(r"\d+", "", file.name) for file in tables}) == 1:
            return table(tables)
        file = only_one(place, tables)
        # A bare `id` beside a `target` is any table's; other headings name images that are elsewhere.
        roles = usual_roles(file) if plain_suffix(file.name) in (".csv", ".tsv") else {}
        if "label" in roles and roles.get("image", "id").lower() != "id":
            return image_table(file, next(filter(holds_images, homes), None), truncated=truncated)
        plain = table(file, truncated=truncated)
        if found := _unusual_image_column(plain, file, homes):
            return image_table(file, found[1], columns={"image": found[0]}, truncated=truncated)
        return plain

    found: Splits = {
        split: partial(read, split, [home / name for name in own_names])
        for split, own_names in by_split(names, own).items()
    }
    # Kaggle's test images often have no table but the sample submission.
    for folder in contents_of(home).folders if place.is_dir() else []:
        if (
            split_of(folder.name) == "test"
            and not names_masks(folder.name)
            and holds_images(_unwrapped(folder))
        ):
            found.setdefault("test", partial(unlabelled, folder, truncated=truncated))
    return found


def has_image_column(file: Path) -> bool:
    """Whether a table has a usual heading for images, or its first column's text names some nearby."""
    try:
        homes = _image_folders(file.parent, "train", file)
        return "image" in usual_roles(file) or bool(_unusual_image_column(table(file), file, homes))
    except DataError:
        return True  # Reading it will say what is wrong.


def npz_splits(home: Path, files: list[Path]) -> Splits:
    """By the names of the archives under `home`, or else of their arrays, as in `x_train` and `x_test`."""
    own = (split_of(home.name) if is_split_name(home.name) else None) or "train"
    groups = by_split([file.relative_to(home).as_posix() for file in files], own)
    if len(groups) == 1 and zipfile.is_zipfile(files[0]):
        with zipfile.ZipFile(files[0]) as archive:
            inner = dict.fromkeys(filter(None, map(split_of, archive.namelist())))
        if inner:
            return {split: partial(npz, list(files), split=split) for split in inner}
    return {split: partial(npz, [home / name for name in names]) for split, names in groups.items()}


def _image_folders(home: Path, split: str, file: Path) -> list[Path]:
    """Where a table's images may lie, the likeliest first: the splits' folders may hold files named alike."""
    contents = contents_of(home)
    tops = [folder for folder in contents.folders if not names_masks(folder.name)]
    wrappers = [folder for folder in tops if names_images(folder.name) and not split_of(folder.name)]
    inner = [entry for folder in wrappers for entry in contents_of(folder).folders if split_of(entry.name)]

    def rank(folder: Path) -> tuple[bool, bool, bool]:
        is_own = folder.name == file.stem or split_of(folder.name) == split_of(split)
        return not is_own, split_of(folder.name) is not None, not names_images(folder.name)

    ranked = sorted([*tops, *inner], key=rank)[:_MOST_FOLDERS]
    found = [place for folder in ranked for place in dict.fromkeys([folder, _unwrapped(folder)])]
    return [*found, home] if found or contents.has_images else []


def _unusual_image_column(rows: Dataset, file: Path, homes: list[Path]) -> tuple[str, Path] | None:
    """A column of text, such as `id_code`, whose first rows name images in one of `homes`; and that folder."""
    if "image" in rows.columns:
        return None
    first = rows.subset(slice(_ROWS_TRIED))
    for name in [name for name in rows.columns if type(rows.source(name).column) is StringColumn][
        :_MOST_COLUMNS
    ]:
        for home in homes:
            paths = locate_images(file, home, first.column(name).tolist())
            if all(path and is_image_name(Path(path).name) for path in paths):
                return name, home
    return None


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often gives `train/train`."""
    inner = [] if holds_images(folder) else contents_of(folder).folders
    return inner[0] if len(inner) == 1 else folder
