"""One pass over an HDF5 file: note where contiguous arrays lie, and decode the others.

It uses h5py's low-level calls, since a file may hold a million small arrays.
"""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5f, h5g, h5s, h5t

from feedline.aliases import Array
from feedline.columns.parsed import Writer
from feedline.errors import DataError, suggestion
from feedline.read.embedded import starts_image, unpadded_file
from feedline.read.fields import Fields, column_names
from feedline.read.hdf5_headers import Block, blocks_at, hard_links

_ROWS_TRIED = 8
_SLAB_BYTES = 1 << 25
_LARGEST_SLAB_BYTES = 1 << 30
_VARIABLE_ROW_BYTES = 1 << 12
_MOST_EXPANSION = 2000
_ALWAYS_ALLOWED_BYTES = 1 << 30
_METADATA_CACHE_BYTES = 1 << 18
_LARGEST_METADATA_CACHE = 1 << 27


def scan(path: Path, group: str, columns: dict[str, str] | None, writer: Writer) -> None:
    try:
        with h5py.File(path, "r") as file:
            _Scan(path, file, Fields(path, writer)).run(group, columns)
    except DataError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"{path} cannot be read as HDF5: {error}") from None


class _Type(NamedTuple):
    dtype: np.dtype[Any]
    in_memory: Any
    is_text: bool
    is_plain: bool
    """Whether the bytes in the file are those of `dtype`."""


class _Scan:
    def __init__(self, path: Path, file: Any, fields: Fields) -> None:
        self.path, self.file, self.fields = path, file, fields
        self.content = np.memmap(path, mode="r").view(np.ndarray).data
        self.linked: set[Path] = set()
        self.file_number = file["/"].id.fileno
        self.types: dict[bytes, _Type] = {}
        # For each column that is contiguous so far: its arrays' addresses and row counts.
        self.blocks: dict[str, list[tuple[int, int]]] = {}
        self.mapped: dict[str, tuple[str, tuple[int, ...]]] = {}
        self.decoded: set[str] = set()
        self.allowance = _ALWAYS_ALLOWED_BYTES + _MOST_EXPANSION * path.stat().st_size

    def run(self, group: str, columns: dict[str, str] | None) -> None:
        top = self.file.get(group)
        if not isinstance(top, h5py.Group):
            raise DataError(f"{self.path} has no group {group!r}: at its top are {list(self.file)[:20]}")
        if isinstance(top.get("examples"), h5py.Group):
            names = self.clients(top["examples"].id, columns)
        else:
            names = self.names(top, columns)
            self.add_group(top.id, names, f"group {top.name!r}")
        if not all(name in self.blocks or name in self.decoded for name in names):
            raise DataError(f"{self.path} holds no examples: its arrays are empty")
        if "label" in self.blocks:  # Class ids are widened to int64.
            self.copy_blocks("label", "the file")
        writer = self.fields.writer
        for name, blocks in self.blocks.items():
            writer.append(f"{name}\0blocks", np.array(blocks, np.int64))
        writer.facts.update(order=list(names), mapped=self.mapped)

    def names(self, group: Any, columns: dict[str, str] | None) -> dict[str, bytes]:
        """Each column's field."""
        if columns is None:
            # Single values beside the arrays are notes on the whole file.
            arrays = [name for name in group if isinstance(group[name], h5py.Dataset) and group[name].shape]
            if not arrays:
                raise DataError(
                    f"{self.path} has neither arrays nor examples/<client>/<field> in {group.name!r}, "
                    f"but {list(group)[:20]}. To read one group, name it with group=."
                )
            columns = column_names(self.path, arrays)
        for field in columns.values():
            if field not in group:
                raise DataError(
                    f"{self.path} has no field {field!r} in {group.name!r}, "
                    f"but {list(group)[:20]}.{suggestion(field, list(group))}"
                )
        return {name: field.encode() for name, field in columns.items()}

    def clients(self, examples: Any, columns: dict[str, str] | None) -> dict[str, bytes]:
        ids = hard_links(examples)
        is_local = examples.fileno == self.file_number
        # Each client is visited once, so a small cache is the faster. It must hold the heap of their names,
        # though, or that is read again for every one.
        settings = self.file.id.get_mdc_config()
        settings.set_initial_size = True
        room = _METADATA_CACHE_BYTES + 4 * sum(len(client) + 8 for client in ids)
        settings.initial_size = settings.min_size = settings.max_size = min(room, _LARGEST_METADATA_CACHE)
        self.file.id.set_mdc_config(settings)
        names: dict[str, bytes] = {}
        counts, members = [], 0
        usual: list[Any] | None = None
        for client, header in ids.items():
            is_here = is_local and header is not None
            if usual and is_here and not self.decoded:
                blocks = self.blocks_of(examples, client, names, members)
                if [block.form for block in blocks] == usual:
                    for name, block in zip(names, blocks, strict=True):
                        self.blocks[name].append((block.address, block.rows))
                    counts.append(blocks[0].rows)
                    continue
            owner = f"client {client.decode()!r}"
            try:
                group = h5g.open(examples, client)
            except (KeyError, ValueError) as error:
                raise DataError(
                    f"{self.path}: {owner} is not a group, or is a broken link: {error}"
                ) from None
            size = group.get_num_objs()
            if size and not names:
                names, members = self.names(h5py.Group(group), columns), size
            counts.append(self.add_group(group, names, owner) if size else 0)
            if (
                size > members
                and columns is None
                and self.names(h5py.Group(group), None).keys() - names.keys()
            ):
                raise DataError(
                    f"{self.path}: {owner} has the fields {list(h5py.Group(group))}, which is more than the "
                    "clients before it have. Pick the shared ones with columns=."
                )
            if usual is None and counts[-1] and is_here and not self.decoded:
                # Headers are trusted only where they are like these, on which the library agrees with us.
                blocks = self.blocks_of(examples, client, names, members)
                agrees = [block[:2] for block in blocks] == [self.blocks[name][-1] for name in names]
                usual = [block.form for block in blocks] if agrees else []
        if not any(counts):
            raise DataError(f"{self.path} holds no examples: its {len(ids):,} clients are empty")
        self.fields.name_clients([client.decode() for client in ids])
        self.fields.add_owners(np.arange(len(ids)), counts)
        return names

    def blocks_of(self, examples: Any, client: bytes, names: dict[str, bytes], members: int) -> list[Block]:
        """A client's arrays by their headers alone; none, unless it is as plain as can be."""
        try:
            links = hard_links(examples, client)
        except (KeyError, RuntimeError, ValueError):
            return []
        return blocks_at(self.content, [*map(links.get, names.values())]) if len(links) == members else []

    def add_group(self, group: Any, names: dict[str, bytes], owner: str) -> int:
        """Add one array to each column, and return their length."""
        lengths = {field: self.add_array(group, field, name, owner) for name, field in names.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(
                f"{self.path}: the fields of {owner} differ in length: "
                f"{ {field.decode(): length for field, length in lengths.items()} }. "
                "To leave some out, pick the others with columns={'name': 'field'}."
            )
        return next(iter(lengths.values()))

    def add_array(self, group: Any, field: bytes, name: str, owner: str) -> int:
        try:
            array = h5d.open(group, field)
        except (KeyError, ValueError) as error:
            raise DataError(f"{self.path}: {owner} has no array {field.decode()!r}: {error}") from None
        shape = array.get_space().get_simple_extent_dims()
        if not shape:
            raise DataError(f"{self.path}: {field.decode()!r} of {owner} is a single value, not one a row")
        is_linked = array.fileno != self.file_number
        if is_linked:
            self.watch(Path(os.fsdecode(h5f.get_name(array))))
        if shape[0] == 0:  # An empty array's dtype and shape are often an accident.
            return 0
        kind = self.type_of(array)
        size = math.prod(shape) * kind.dtype.itemsize
        address = array.get_offset() if size and array.get_storage_size() == size else None
        if address and kind.is_plain and not is_linked and name not in self.decoded:
            self.fields.require_alike(name, kind.dtype, shape[1:], owner)
            self.mapped[name] = (kind.dtype.str, shape[1:])
            self.blocks.setdefault(name, []).append((address, shape[0]))
            return shape[0]
        if not address:
            self.watch_sources_of(array)
        self.allowance -= size
        if self.allowance < 0:
            raise DataError(
                f"{self.path}: {field.decode()!r} of {owner} claims shape {shape}, which is over "
                f"{_MOST_EXPANSION:,} times what the file holds. Was it written to the end?"
            )
        if name in self.blocks:
            self.copy_blocks(name, owner)
        self.decoded.add(name)
        if size <= _SLAB_BYTES and not kind.dtype.hasobject:
            rows = np.empty(shape, kind.dtype)
            array.read(h5s.ALL, h5s.ALL, rows, kind.in_memory)
            self.add_rows(name, rows, kind, owner)
        else:
            dataset = h5py.Dataset(array, readonly=True)
            step = _slab_rows(dataset)
            for start in range(0, shape[0], step):
                self.add_rows(name, dataset[start : start + step], kind, owner)
        return shape[0]

    def add_rows(self, name: str, rows: Array, kind: _Type, owner: str) -> None:
        if rows.ndim == 1 and rows.dtype.kind in "SV" and not rows.dtype.names and _are_files(rows):
            self.fields.add_utf8(name, [unpadded_file(row.tobytes()) for row in rows[:, None]], owner)
        elif rows.ndim == 1 and kind.is_text:
            self.fields.add_utf8(name, rows.tolist(), owner)
        elif rows.ndim == 1 and h5py.check_vlen_dtype(kind.dtype) is not None:
            lengths = np.fromiter(map(len, rows), np.int64)
            self.fields.add_ragged(name, np.concatenate(list(rows)), lengths, owner)
        elif rows.dtype.kind in "biufc":
            self.fields.add(name, rows, owner)
        else:
            raise DataError(
                f"{self.path}: {name!r} of {owner} has {kind.dtype} rows of shape {rows.shape[1:]}, "
                "but a row must be numbers or one string. Pick the other fields with columns=."
            )

    def type_of(self, array: Any) -> _Type:
        stored = array.get_type()
        key = stored.encode()
        if key not in self.types:
            dtype = stored.dtype
            in_memory = h5t.py_create(dtype)
            is_plain = dtype.kind in "biuf" and stored == in_memory
            self.types[key] = _Type(dtype, in_memory, h5py.check_string_dtype(dtype) is not None, is_plain)
        return self.types[key]

    def copy_blocks(self, name: str, owner: str) -> None:
        """A column is mapped only if all its arrays can be. Copy those that came before one that cannot."""
        dtype, shape = self.mapped.pop(name)
        arrays = [np.ndarray((count, *shape), dtype, self.content, at) for at, count in self.blocks.pop(name)]
        step = max(_SLAB_BYTES // max(array.nbytes for array in arrays), 1)
        for start in range(0, len(arrays), step):
            rows = np.concatenate(arrays[start : start + step], dtype=dtype) if step > 1 else arrays[start]
            self.fields.add(name, rows, owner)

    def watch_sources_of(self, array: Any) -> None:
        settings = array.get_create_plist()
        if settings.get_layout() == h5d.VIRTUAL:
            home = Path(os.fsdecode(h5f.get_name(array))).parent
            for name in {
                settings.get_virtual_filename(place) for place in range(settings.get_virtual_count())
            }:
                if name != ".":
                    self.watch(home / name)
        elif settings.get_external_count():
            raise DataError(
                f"{self.path} keeps an array in the raw file {settings.get_external(0)[0].decode()!r}. "
                "Such files are not followed, since they could be any on this machine: use h5repack."
            )

    def watch(self, linked: Path) -> None:
        if linked not in self.linked:
            # HDF5 itself shows a missing part of a virtual array as zeros.
            if not linked.is_file():
                raise DataError(f"{self.path} draws on {linked}, which does not exist")
            self.linked.add(linked)
            self.fields.writer.depend_on(linked)
            self.allowance += _MOST_EXPANSION * linked.stat().st_size


def _are_files(rows: Array) -> bool:
    return any(starts_image(row.tobytes()) for row in rows[:_ROWS_TRIED, None])


def _slab_rows(dataset: Any) -> int:
    """How many rows to read at once: whole chunks if they fit, so that none is decompressed twice."""
    row_bytes = _VARIABLE_ROW_BYTES if dataset.dtype.hasobject else dataset.nbytes // len(dataset)
    chunk_rows = dataset.chunks[0] if dataset.chunks else 1
    rows = max(1, _SLAB_BYTES // (row_bytes * chunk_rows)) * chunk_rows
    return max(1, min(rows, _LARGEST_SLAB_BYTES // row_bytes))
