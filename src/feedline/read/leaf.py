"""The JSON files of the LEAF benchmark."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.encoded import EncodedImages
from feedline.columns.objects import as_folder, files_in
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.read.common import dataset_of, existing
from feedline.read.fields import Fields, stored_columns
from feedline.read.locate import locate_images, require_all
from feedline.read.origin import by_reference

_VERSION = 2
_FEMNIST_SHAPE = (28, 28)
_CELEBA_FOLDER = "raw/img_align_celeba"


@by_reference("path", "images", in_place=["images"])
def leaf(
    path: PathLike, split: str | None = None, *, images: PathLike | None = None, truncated: bool = False
) -> Dataset:
    """Read the JSON files of the LEAF benchmark.

    FEMNIST gives a float32 28x28 `image`, and CelebA an `image` with its file name as `x`. Shakespeare gives
    a string and the next character, Sent140 the strings `x_0`, `x_1` and so on, of which the last is the
    tweet, and Synthetic a float32 `x`. Reddit's nested sequences are not read.

    Files are parsed one at a time, each in memory. Labels that are all whole are class ids, even if written
    `3.0`. NaN and infinity are refused.

    Parameters
    ----------
    path : path or address
        One file, a folder of them, or a folder with the splits' folders in it or in its `data`.
    split : str, optional
        The subfolder to read; "train" by default.
    images : path or address, optional
        The folder of the image files that `x` names. CelebA's is found where LEAF puts it.
    truncated : bool, default False
        Accept image files that end early.
    storage_options : dict, optional
        For fsspec, if the paths are addresses.

    Returns
    -------
    Dataset
        `x`, or `image` where it holds pictures; `y` as `label`; and the users as `client`.

    Examples
    --------
    >>> import json, pathlib
    >>> users = {"ann": {"x": [[0.5, 1.5]], "y": [3]}}
    >>> _ = pathlib.Path("train.json").write_text(json.dumps({"users": ["ann"], "user_data": users}))
    >>> fl.read.leaf("train.json").columns
    ('x', 'label', 'client')
    """
    source = existing(path)
    files = _json_files(source, split)
    found = parsed("leaf", files, lambda writer: _parse(source, files, writer), _VERSION)
    columns = stored_columns(found, source)
    if found.facts["kinds"].get("x") == "text":
        if images is None and columns["x"].item(0).endswith(".jpg"):
            images = next(filter(Path.is_dir, (up / _CELEBA_FOLDER for up in files[0].parents[:3])), None)
        if images is not None:
            names, folder = columns["x"].whole().tolist(), as_folder(images)
            paths = locate_images(source, folder, names)
            require_all(source, folder, names, paths, "Is images= the right folder?")
            columns["image"] = EncodedImages(files_in(folder, list(filter(None, paths))), truncated)
    elif images is not None:
        raise DataError(f"{source} holds no names of image files, so images= does not apply")
    return dataset_of(path, columns)


def _json_files(source: Path, split: str | None) -> list[Path]:
    if source.is_file():
        return [source]
    folders = [source / (split or "train"), source / "data" / (split or "train")]
    if split in (None, source.name):
        folders.insert(0, source)
    for folder in folders:
        if files := sorted(
            file for file in folder.glob("*.[jJ][sS][oO][nN]") if not file.name.startswith(".")
        ):
            return files
    raise DataError(f"there are no .json files in {' or '.join(map(str, folders))}")


def _parse(source: Path, files: list[Path], writer: Writer) -> None:
    fields = Fields(source, writer)
    homes: dict[str, Path] = {}
    counts: list[int] = []
    labels: list[Array] = []
    for file in files:
        for user, (x, y) in _users(file).items():
            if homes.setdefault(user, file) != file:
                raise DataError(
                    f"user {user!r} is in both {homes[user]} and {file}: read one split at a time"
                )
            counts.append(len(y))
            if y:
                owner = f"user {user!r} of {file.name}"
                _add_inputs(fields, x, owner)
                if all(isinstance(value, str) for value in y):
                    fields.add_strings("label", y, owner)
                else:
                    labels.append(_numbers(fields, "y", y, owner))
                    fields.require_alike("label", "numbers", labels[-1].shape[1:], owner)
    if not any(counts):
        raise DataError(f"{source} holds no examples")
    if labels:
        fields.store("label", _class_ids_if_whole(np.concatenate(labels)))
    places = {user: place for place, user in enumerate(sorted(homes))}
    fields.name_clients(list(places))
    fields.add_owners([places[user] for user in homes], counts)


def _class_ids_if_whole(labels: Array) -> Array:
    """JSON has one kind of number, and some generators write class 3 as 3.0."""
    are_whole = labels.dtype.kind == "f" and ((labels == labels.round()) & (np.abs(labels) < 2**53)).all()
    return labels.astype(np.int64) if are_whole else labels


def _users(file: Path) -> dict[str, tuple[list[Any], list[Any]]]:
    try:
        content = json.loads(file.read_bytes())
        data = content["user_data"]
        users = {user: (data[user]["x"], data[user]["y"]) for user in data}
        listed = [str(user) for user in content["users"]]
        declared = dict(zip(listed, content["num_samples"], strict=True)) if "num_samples" in content else {}
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file} is truncated, or is not LEAF's JSON: {error}") from None
    except (KeyError, TypeError) as error:
        raise DataError(
            f"{file} is not LEAF's JSON, which has 'users', and 'user_data' with each one's 'x' and 'y' "
            f"({error!r})"
        ) from None
    if odd := users.keys() ^ set(listed):
        raise DataError(f"{file}: user {min(odd)!r} is in only one of 'users' and 'user_data'")
    for user, (x, y) in users.items():
        if not isinstance(x, list) or not isinstance(y, list):
            raise DataError(f"{file}: the 'x' and 'y' of user {user!r} must be lists")
        if not len(x) == len(y) == declared.get(user, len(y)):
            raise DataError(
                f"{file}: user {user!r} has {len(x):,} 'x' and {len(y):,} 'y' values"
                + (f", and 'num_samples' says {declared[user]!r}" if declared else "")
            )
    return {user: users[user] for user in listed}


def _add_inputs(fields: Fields, x: list[Any], owner: str) -> None:
    first = x[0]
    if all(isinstance(row, str) for row in x):
        fields.add_strings("x", x, owner)
    elif isinstance(first, list) and first and isinstance(first[0], str):
        if not all(isinstance(row, list) and list(map(type, row)) == [str] * len(first) for row in x):
            raise DataError(
                f"{fields.source}: 'x' in {owner} starts with the string {first[0]!r:.40}, "
                f"but its rows are not all {len(first)} strings"
            )
        fields.require_alike("x", "text", (len(first),), owner)
        for place, strings in enumerate(zip(*x, strict=True)):
            fields.add_strings(f"x_{place}", strings, owner)
    else:
        rows = _numbers(fields, "x", x, owner).astype(np.float32)
        fields.require_alike("x", rows.dtype, rows.shape[1:], owner)
        rows = rows.reshape(-1, *_FEMNIST_SHAPE) if rows.shape[1:] == (784,) else rows
        fields.add("image" if rows.ndim > 2 else "x", rows, owner)


def _numbers(fields: Fields, key: str, rows: list[Any], owner: str) -> Array:
    try:
        array = np.array(rows)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "bif":
        raise DataError(
            f"{fields.source}: the rows of {key!r} in {owner} are neither strings nor numbers of one shape"
        )
    if len(odd := array[~(np.abs(array) <= np.finfo(np.float32).max)]):
        raise DataError(f"{fields.source}: {key!r} in {owner} holds {odd[0]}, which is no finite float32")
    return array
