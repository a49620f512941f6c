"""CIFAR-10 and CIFAR-100, in their Python and binary versions."""

import gzip
import lzma
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of
from feedline.read.common import existing, first_bytes
from feedline.read.origin import by_reference
from feedline.read.pickles import as_text, unpickle_dictionary

_PIXELS = 3 * 32 * 32
_LARGEST_FILE = 2 << 30
_CIFAR10 = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
_CIFAR100 = {"train": ["train"], "test": ["test"]}
_BATCHES = {stem: split for layout in (_CIFAR10, _CIFAR100) for split in layout for stem in layout[split]}
_NAME_LISTS = {
    "batches.meta.txt": "label_names",
    "fine_label_names.txt": "fine_label_names",
    "coarse_label_names.txt": "coarse_label_names",
}
_NAME_FILES = ("batches.meta", "meta", *_NAME_LISTS)
_CIFAR10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


@by_reference("path")
def cifar(path: PathLike, split: Literal["train", "test"] = "train") -> Dataset:
    """Read CIFAR-10 or CIFAR-100, in the Python or the binary version.

    A batch file is read whole, and may have up to 2 GiB. `classes` has the fine names. A pickle that names
    anything but plain values and arrays of numbers is refused unrun.

    Parameters
    ----------
    path : path or address
        The tarball, its unpacked folder, the folder that holds either, or one batch file.
    split : {"train", "test"}, default "train"
        Which batches to read.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    Dataset
        `image`, `label` and, for CIFAR-100, `coarse_label`.

    Examples
    --------
    >>> np.full((2, 3073), 3, np.uint8).tofile("test_batch.bin")
    >>> test = fl.read.cifar("test_batch.bin", "test")
    >>> test[0].image.shape, test.classes[test[0].label]
    ((32, 32, 3), 'cat')
    """
    one_of("split", split, ("train", "test"))
    source = existing(path)
    if source.is_dir():
        source = _folder_or_tarball(source)
    if source.is_dir():
        files = _known_files(source)
        batches = _batches_of(split, source, [file.name for file in files])
        sources = [
            *(source / name for name in batches),
            *(file for file in files if file.name in _NAME_FILES),
        ]
        found = parsed("cifar", sources, lambda writer: _parse_files(writer, split, sources), split)
    elif _is_tarball(source):
        found = parsed("cifar", [source], lambda writer: _parse_tarball(writer, source))
        _batches_of(split, source, found.facts["members"])
    else:
        if split == "test" and _BATCHES.get(source.stem) == "train":
            raise DataError(
                f"{source} is a training batch: for split='test', give its folder or the test batch"
            )
        sources = [source, *(file for file in _known_files(source.parent) if file.name in _NAME_FILES)]
        found = parsed("cifar", sources, lambda writer: _parse_files(writer, split, sources), split)
    # The pixels stay planar, which is what the renderer reads fastest.
    columns = {"image": DenseColumn(found.arrays[f"{split}/image"].transpose(0, 2, 3, 1))}
    for name, classes in found.facts["classes"].items():
        columns[name] = DenseColumn(found.arrays[f"{split}/{name}"], classes)
    return Dataset(columns)


def is_batch_name(name: str) -> bool:
    return name.removesuffix(".bin") in _BATCHES


def holds_records(file: Path) -> bool:
    """Whether `file` has the size of binary CIFAR records, and labels where they should be."""
    start, size = np.frombuffer(first_bytes(file, 64 * (_PIXELS + 2)), np.uint8), file.stat().st_size
    is_cifar10 = size % (_PIXELS + 1) == 0 and (start[:: _PIXELS + 1] < 10).all()
    is_cifar100 = size % (_PIXELS + 2) == 0 and (start[:: _PIXELS + 2] < 20).all()
    return bool(is_cifar10 or is_cifar100) or (file.parent / "fine_label_names.txt").exists()


def _is_tarball(path: Path) -> bool:
    start = first_bytes(path, 262)
    return start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or start[257:] == b"ustar"


def _known_files(folder: Path) -> list[Path]:
    names = [*_BATCHES, *(f"{stem}.bin" for stem in _BATCHES), *_NAME_FILES]
    return [folder / name for name in names if (folder / name).is_file()]


def _folder_or_tarball(folder: Path) -> Path:
    """`folder` if it holds batches, or else the one CIFAR data set that lies in it."""
    if _known_files(folder):
        return folder
    inside = [entry for entry in sorted(folder.glob("cifar*")) if entry.is_dir() and _known_files(entry)]
    inside = inside or sorted(folder.glob("cifar*.tar*"))
    if len(inside) > 1:
        raise DataError(f"{folder} holds {[entry.name for entry in inside]}: give the path of one of them")
    return inside[0] if inside else folder


def _batches_of(split: str, source: Path, present: list[str]) -> list[str]:
    """The names of the split's batch files, in order."""
    for layout in (_CIFAR10, _CIFAR100):
        for suffix in ("", ".bin"):
            names = [stem + suffix for stem in layout[split]]
            if missing := [name for name in names if name not in present]:
                if len(missing) < len(names):
                    raise DataError(f"{source} lacks {', '.join(missing)}. Download or unpack it again.")
            else:
                return names
    raise DataError(
        f"{source} has no CIFAR batches for split={split!r}: expected {_CIFAR10[split][0]} or {split}, "
        "with or without .bin"
    )


def _parse_files(writer: Writer, split: str, files: list[Path]) -> None:
    for file in files:
        _check_size(str(file), file.stat().st_size)
    contents = {file.name: file.read_bytes() for file in files}
    batches = [name for name in contents if name not in _NAME_FILES]
    if not batches:
        raise DataError(f"{files[0]} holds class names, not images: give its folder")
    _write_split(writer, split, files[0].parent, batches, contents)


def _parse_tarball(writer: Writer, source: Path) -> None:
    """Both splits at once, since reaching either means inflating the whole archive."""
    contents = {}
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if member.isfile() and (is_batch_name(name) or name in _NAME_FILES):
                    _check_size(f"{source}/{name}", member.size)
                    if name in contents:
                        raise DataError(
                            f"{source} holds more than one {name}: unpack it, and give one folder"
                        )
                    contents[name] = archive.extractfile(member).read()  # type: ignore[union-attr]
            # A compressed stream is compared with its checksum only at its very end.
            while archive.fileobj.read(1 << 20):  # type: ignore[union-attr]
                pass
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        cause = str(error).splitlines()[0]
        raise DataError(
            f"{source} is truncated, damaged or not a tarball ({cause}). Download it again."
        ) from None
    writer.facts["members"] = list(contents)
    for split in ("train", "test"):
        try:
            batches = _batches_of(split, source, list(contents))
        except DataError:
            continue  # Reported if this split is asked for.
        _write_split(writer, split, source, batches, contents)


def _check_size(name: str, size: int) -> None:
    if size > _LARGEST_FILE:
        raise DataError(f"{name} has {size:,} bytes, and a CIFAR batch may have at most 2 GiB")


def _write_split(
    writer: Writer, split: str, home: Path, batches: list[str], contents: dict[str, bytes]
) -> None:
    names = _class_names(home, contents)
    for batch in batches:
        content = contents.pop(batch)
        is_binary = batch.endswith(".bin") or content[:1] < b"\x14"
        pixels, labels = (_binary_batch if is_binary else _python_batch)(home / batch, content)
        if "coarse_label" in labels:
            classes = {
                "label": names.get("fine_label_names"),
                "coarse_label": names.get("coarse_label_names"),
            }
        else:
            classes = {"label": names.get("label_names", _CIFAR10_CLASSES)}
        if writer.facts.setdefault("classes", classes) != classes:
            raise DataError(f"{home} mixes batches of CIFAR-10 and CIFAR-100")
        writer.append(f"{split}/image", pixels.reshape(-1, 3, 32, 32))
        for column, values in labels.items():
            count = len(classes[column] or range(100 if column == "label" else 20))
            if len(strays := np.flatnonzero((values < 0) | (values >= count))):
                raise DataError(
                    f"{home / batch} is damaged or not CIFAR: record {strays[0]} has {column} "
                    f"{values[strays[0]]}, but there are {count} classes"
                )
            writer.append(f"{split}/{column}", values.astype(np.int64))


def _binary_batch(path: Path, content: bytes) -> tuple[Array, dict[str, Array]]:
    # CIFAR-100's records start with two labels, CIFAR-10's with one.
    label_bytes = [1] if "_batch" in path.stem else [1, 2]
    fitting = [count for count in label_bytes if len(content) % (_PIXELS + count) == 0]
    if not content or not fitting:
        raise DataError(
            f"{path} is truncated or not CIFAR: its {len(content):,} bytes are not whole records of "
            "3,073 bytes (CIFAR-10) or 3,074 (CIFAR-100). If it holds tokens, use fl.text.tokens."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, _PIXELS + fitting[-1])
    if fitting[-1] == 1:
        return records[:, 1:], {"label": records[:, 0]}
    return records[:, 2:], {"label": records[:, 1], "coarse_label": records[:, 0]}


def _python_batch(path: Path, content: bytes) -> tuple[Array, dict[str, Array]]:
    batch = unpickle_dictionary(str(path), content)
    pixels = batch.get("data")
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.shape[1:] != (_PIXELS,):
        raise DataError(f"{path} is not a CIFAR batch: it has no uint8 'data' of shape (N, 3072)")
    is_cifar100 = "fine_labels" in batch
    keys = {"label": "fine_labels", "coarse_label": "coarse_labels"} if is_cifar100 else {"label": "labels"}
    labels = {}
    for column, key in keys.items():
        values = batch.get(key)
        values = values.tolist() if isinstance(values, np.ndarray) else values
        if not isinstance(values, list) or [type(value) for value in values] != [int] * len(pixels):
            raise DataError(
                f"{path} is not a CIFAR batch: {key!r} is not a list of {len(pixels):,} class ids"
            )
        labels[column] = np.array(values)
    return pixels, labels


def _class_names(home: Path, contents: dict[str, bytes]) -> dict[str, list[str]]:
    names = {}
    for file in filter(contents.__contains__, _NAME_FILES):
        if file in _NAME_LISTS:
            lines = contents[file].decode("utf-8-sig", "replace").splitlines()
            names[_NAME_LISTS[file]] = [line.strip() for line in lines if line.strip()]
        else:
            for key, values in unpickle_dictionary(str(home / file), contents[file]).items():
                if isinstance(values, list) and all(isinstance(value, str | bytes) for value in values):
                    names[key] = [as_text(value) for value in values]
    return names
