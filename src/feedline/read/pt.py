"""Tensors saved by `torch.save`, whole or in a dictionary by client."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Parsed, Writer, parsed
from feedline.columns.ragged import ImageListColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, whole_number
from feedline.read.common import dataset_of, existing_file, first_bytes
from feedline.read.fields import Fields, channels_last, column_names, stored_columns
from feedline.read.origin import by_reference

_VERSION = 2
_PICTURES = "image\0pictures"
# Keys that mark a dictionary of token tensors as one of fields, not of clients.
_FIELD_NAMES = frozenset({"label", "labels", "x", "y", "data", "input", "inputs", "target", "targets"})
_ALWAYS_ALLOWED_BYTES = 1 << 30
_LAYOUTS = (
    "(images, labels), a dictionary of tensors by name, or a dictionary by client of those or of tokens"
)


@by_reference("path")
def pt(path: PathLike, *, row_length: int = 21) -> Dataset:
    """Read tensors saved by `torch.save`, whole or in a dictionary by client.

    The file is loaded with `weights_only`, once, and kept in the cache folder.

    That needs PyTorch 2.6 or later to be safe, and refuses other objects, NumPy arrays among them. Images may
    be one tensor or a list, with channels first or last; other inputs become `x`. A client's pair may have a
    third part, a dictionary of more columns.

    Parameters
    ----------
    path : path or address
        Holds `(images, labels)` or tensors by name; or a dictionary from client to either, or to tokens.
    row_length : int, default 21
        How many of a client's tokens make a row.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    Dataset
        A column for each tensor, and `client` if there are clients. Tokens give `input`, each row without its
        last token, and `target`, without its first.

    Examples
    --------
    >>> import torch
    >>> torch.save({"labels": torch.tensor([0, 1]), "x": torch.zeros(2, 5)}, "train.pt")
    >>> fl.read.pt("train.pt")
    Dataset(2 rows; x: float32 5; label: int64)
    """
    source = existing_file(path, "a .pt file")
    length = whole_number("row_length", row_length, 2)
    found = parsed("pt", [source], lambda writer: _parse(source, length, writer), _VERSION, length)
    columns = stored_columns(found, source)
    if _PICTURES in found.arrays:
        columns["image"] = _pictures(source, found)
    if found.facts.get("is_text"):
        del columns["tokens"]
        tokens = found.arrays["tokens"]
        columns = {"input": DenseColumn(tokens[:, :-1]), "target": DenseColumn(tokens[:, 1:]), **columns}
    return dataset_of(path, columns)


def _load(source: Path) -> Any:
    try:
        import torch
    except ImportError:
        raise ImportError(f"reading {source} needs PyTorch: pip install 'feedline[torch]'") from None
    if torch.__version__ < "2.6":
        raise ImportError(f"before PyTorch 2.6, loading {source} could run code in it: pip install -U torch")
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(source, "cpu", weights_only=True, mmap=first_bytes(source, 2) == b"PK")
    except Exception as error:  # A damaged pickle can raise nearly anything.
        lines = str(error).splitlines() or [repr(error)]
        # PyTorch's own advice is to switch the protection off.
        cause = next((line for line in lines if "GLOBAL" in line), lines[0]).split(" was not an allowed")[0]
        raise DataError(
            f"{source} is damaged, or holds more than tensors, numbers, strings, lists and dictionaries. "
            f"Other objects are refused, since loading them could run code. ({cause.strip()})"
        ) from None


def _parse(source: Path, row_length: int, writer: Writer) -> None:
    content, fields = _load(source), Fields(source, writer)
    if not _is_by_client(content):
        counts = [_add_part(fields, content, row_length, "the file")]
    else:
        if len({type(client) for client in content}) > 1 or not isinstance(next(iter(content)), int | str):
            raise DataError(f"{source}: the ids of its clients must be all whole numbers or all strings")
        counts = [_add_part(fields, part, row_length, f"client {key!r}") for key, part in content.items()]
        fields.name_clients(list(content))
        fields.add_owners(np.arange(len(content)), counts)
    if not any(counts):
        raise DataError(f"{source} holds no examples")


def _is_by_client(content: Any) -> bool:
    if not isinstance(content, Mapping) or not content:
        return False
    if not all(isinstance(key, str) and not key.isdecimal() for key in content):
        return True
    if all(getattr(part, "ndim", 0) == 1 and not part.is_floating_point() for part in content.values()):
        return _FIELD_NAMES.isdisjoint(content)
    return all(isinstance(part, Mapping | tuple) or _is_pair(part) for part in content.values())


def _is_pair(part: Any) -> bool:
    """Whether `part` is (images, labels), perhaps followed by the client's label list."""
    if not isinstance(part, list | tuple) or len(part) not in (2, 3):
        return False
    if len(part) == 3:
        return isinstance(part[2], Mapping | set)
    return isinstance(part, tuple) or getattr(part[0], "ndim", 9) > getattr(part[1], "ndim", 1)


def _add_part(fields: Fields, part: Any, row_length: int, owner: str) -> int:
    """Add one client's rows, or the whole file's, and return their count."""
    source = fields.source
    if hasattr(part, "ndim"):
        return _add_tokens(fields, _array(source, part, owner), row_length, owner)
    if _is_pair(part):
        part = {"x" if getattr(part[0], "ndim", 3) < 3 else "image": part[0], "label": part[1]}
    if not isinstance(part, Mapping) or not all(isinstance(name, str) for name in part):
        raise DataError(f"{source}: {owner} holds a {type(part).__name__}, but should hold {_LAYOUTS}")
    lengths = {}
    for name, field in column_names(source, part).items():
        rows = part[field]
        if not isinstance(rows, list | tuple) and not getattr(rows, "ndim", 0):
            raise DataError(f"{source}: {field!r} of {owner} is one {type(rows).__name__}, not a value a row")
        lengths[field] = len(rows)
        if len(rows):
            _add_field(fields, name, rows, owner)
    if len(set(lengths.values())) > 1:
        raise DataError(f"{source}: the fields of {owner} differ in length: {lengths}")
    if count := next(iter(lengths.values())):
        fields.require_alike("a client", sorted(lengths), (), owner)
    return count


def _add_field(fields: Fields, name: str, rows: Any, owner: str) -> None:
    source = fields.source
    if isinstance(rows[0], str) and all(isinstance(row, str) for row in rows):
        fields.add_strings(name, rows, owner)
    elif isinstance(rows[0], bytes) and all(isinstance(row, bytes) for row in rows):
        fields.add_utf8(name, rows, owner)
    elif name == "image" and isinstance(rows, list | tuple):
        for row in rows:
            picture = np.atleast_3d(channels_last(_array(source, row, owner)[None])[0])
            fields.require_alike(name, picture.dtype, picture.shape[2:], owner)
            fields.writer.append(_PICTURES, picture.reshape(-1))
            fields.writer.append(f"{_PICTURES}\0shapes", np.array([picture.shape], np.int64))
    else:
        fields.add(name, _array(source, rows, owner), owner)


def _add_tokens(fields: Fields, tokens: Array, row_length: int, owner: str) -> int:
    if not tokens.size:
        return 0
    if tokens.dtype.kind not in "iu" or tokens.ndim not in (1, 2):
        raise DataError(
            f"{fields.source}: {owner} holds one {tokens.dtype} tensor of shape {tokens.shape}, "
            f"but should hold {_LAYOUTS}"
        )
    if tokens.ndim == 1 and len(tokens) % row_length:
        raise DataError(
            f"{fields.source}: {owner} has {len(tokens):,} tokens, which are not whole rows of {row_length}. "
            "Give the length of a row with row_length=."
        )
    rows = tokens.reshape(-1, row_length) if tokens.ndim == 1 else tokens
    fields.require_alike("a client", ["tokens"], (), owner)
    fields.add("tokens", rows.astype(np.int64, copy=False), owner)
    fields.writer.facts["is_text"] = True
    return len(rows)


def _array(source: Path, value: Any, owner: str) -> Array:
    """A tensor, or a list of tensors or numbers."""
    import torch

    try:
        if isinstance(value, torch.Tensor):
            if value.nbytes > max(value.untyped_storage().nbytes(), _ALWAYS_ALLOWED_BYTES):
                raise ValueError(f"its shape {tuple(value.shape)} claims more than is stored")
            return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            return np.stack([_array(source, row, owner) for row in value])
        array = np.array(value)
        if array.dtype.kind not in "bif":
            raise ValueError("it holds other things than numbers")
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{source}: a field of {owner} is not an array: {error}") from None
    return array


def _pictures(source: Path, found: Parsed) -> Column:
    """Images that were saved one by one, and so may differ in size."""
    if "image" in found.arrays:
        raise DataError(f"{source} holds some clients' images as one tensor, and others' as a list")
    pixels, shapes = found.arrays[_PICTURES], found.arrays[f"{_PICTURES}\0shapes"]
    if (shapes == shapes[0]).all():
        return DenseColumn(pixels.reshape(-1, *shapes[0]))
    pieces = np.split(np.asarray(pixels), np.cumsum(shapes.prod(axis=1))[:-1])
    return ImageListColumn([piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)])
