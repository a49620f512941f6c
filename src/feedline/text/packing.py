"""Documents packed into full rows, as columns over an index."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn
from feedline.columns.column import IGNORE, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.joined import JoinedColumn
from feedline.columns.ragged import RaggedColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of, whole_number
from feedline.order.steps import offsets_of, runs
from feedline.text.arrays import Slots, TokenArrays
from feedline.text.best_fit import best_fit
from feedline.text.documents import TokenColumn
from feedline.text.windows import TokenRows

Long: TypeAlias = Literal["split", "cut", "drop", "raise"]

_LONGEST_ROW = 1 << 24
_ROWS_AT_ONCE = 1024


def pack(dataset: Dataset, length: int, long: Long = "split", within: str | None = None) -> Dataset:
    """Pack tokenised documents into rows of one length, by best fit. No document that fits is cut.

    Parameters
    ----------
    dataset : Dataset
        With a ragged column `input_ids`, and perhaps `labels`, as `tokenize` gives.
    length : int
        The tokens in a row, at most 2**24.
    long : "split", "cut", "drop" or "raise"
        What becomes of a document longer than a row: it goes on in further rows, loses its end, is left out,
        or is an error.
    within : str, optional
        A column, such as "client" or "source". A row then holds documents with one value of it, and keeps it.

    Returns
    -------
    Dataset
        int64 rows `input_ids`, `labels` and `position_ids`, as Hugging Face's models take them. Positions start
        at 0 in each document, and in the padding. The labels of padding and of each document's first token are
        -100. Loaded with `collate="dict"` and `framework="torch"`, a batch also has a false `use_cache`, so that
        `model(**batch)` keeps attention within each document.

    Examples
    --------
    >>> row = fl.text.pack(fl.from_arrays(input_ids=[[1, 2], [3, 4, 5]]), 6)[0]
    >>> row.input_ids.tolist(), row.position_ids.tolist()
    ([3, 4, 5, 1, 2, 0], [0, 1, 2, 0, 1, 0])
    >>> row.labels.tolist()
    [-100, 4, 5, -100, 2, -100]
    """
    if whole_number("length", length, 1) > _LONGEST_ROW:
        raise ValueError(f"length must be at most {_LONGEST_ROW:,}, not {length:,}")
    one_of("long", long, ("split", "cut", "drop", "raise"))
    if "input_ids" not in dataset.columns:
        raise KeyError(
            f"pack needs a column 'input_ids', but got {list(dataset.columns)}: see fl.text.tokenize"
        )
    if "attention_mask" in dataset.columns:
        first = np.arange(min(len(dataset), _ROWS_AT_ONCE))
        column, _ = source = dataset.source("attention_mask")
        if not column.unpadded(source.locate(first))[0].all():
            raise ValueError(
                "these documents are padded, as 'attention_mask' shows: tokenise them without padding"
            )
    # A `labels` with one value a document is its class.
    has_labels = "labels" in dataset.columns and bool(dataset.source("labels").column.shape)
    names = ["input_ids", *["labels"] * has_labels, *[within] * (within is not None)]
    packing = _Packing(dataset.select(*filter(None, names)), int(length), long, within)
    packed = Dataset({name: _Packed(packing, name) for name in ("input_ids", "labels", "position_ids")})
    if within is None:
        return packed
    groups = dataset.source(within)
    return packed.with_source(within, Source(groups.column, groups.locate(packing.first_documents)))


def boundaries(position_ids: ArrayLike) -> dict[str, Any]:
    """Find where the documents of a packed batch start, for variable-length attention.

    Parameters
    ----------
    position_ids : array or tensor
        Of one row, or of a batch, which is taken as flattened. A row's padding counts as a document.

    Returns
    -------
    dict
        Under Hugging Face's names: `cu_seq_lens_q` and `cu_seq_lens_k`, the int32 starts followed by the total,
        as a PyTorch tensor on the same device if one was given; and `max_length_q` and `max_length_k`, ints.

    Examples
    --------
    >>> found = fl.text.boundaries(np.array([[0, 1, 2, 0], [0, 1, 0, 1]]))
    >>> found["cu_seq_lens_q"].tolist(), found["max_length_q"]
    ([0, 3, 4, 6, 8], 3)
    """
    tensor: Any = position_ids if type(position_ids).__module__.startswith("torch") else None
    positions = np.asarray(position_ids if tensor is None else tensor.cpu()).reshape(-1)
    if not len(positions) or positions[0] != 0:
        raise ValueError("boundaries takes a batch's position_ids, which start at 0")
    starts = np.append(np.flatnonzero(positions == 0), len(positions)).astype(np.int32)
    longest = int(np.diff(starts).max())
    given = starts if tensor is None else tensor.new_tensor(starts).int()
    return {"cu_seq_lens_q": given, "cu_seq_lens_k": given, "max_length_q": longest, "max_length_k": longest}


class _Stored(NamedTuple):
    """Where a column's rows lie in `parts`, taken end to end."""

    parts: list[DenseColumn]
    starts: Array
    lengths: Array


class _Packing:
    """The index. A piece is a document, or part of a long one; row i holds those from `offsets[i]` on."""

    def __init__(self, dataset: Dataset, length: int, long: Long, within: str | None) -> None:
        self._call, self.length = (dataset, length, long, within), length
        ids = _stored("input_ids", dataset.source("input_ids"))
        has_labels = "labels" in dataset.columns and within != "labels"
        labels = _stored("labels", dataset.source("labels")) if has_labels else ids
        if len(unequal := np.flatnonzero(labels.lengths != ids.lengths)):
            row = unequal[0]
            raise DataError(
                f"row {row} has {ids.lengths[row]:,} input_ids, but {labels.lengths[row]:,} labels"
            )
        documents, skipped, sizes = _pieces(ids.lengths, length, long)
        groups = None if within is None else _codes(dataset.source(within), len(dataset))[documents]
        order, self.offsets = best_fit(sizes, length, groups)
        documents, skipped, self.sizes = documents[order], skipped[order], sizes[order]
        self.first_documents = documents[self.offsets[:-1]]
        self.tokens = {"input_ids": (TokenArrays(ids.parts), ids.starts[documents] + skipped)}
        self.tokens["labels"] = (
            (TokenArrays(labels.parts), labels.starts[documents] + skipped)
            if has_labels
            else self.tokens["input_ids"]
        )
        self.positions = TokenArrays([DenseColumn(np.arange(length, dtype=np.min_scalar_type(length)))])
        self.padding = int(dataset.source("input_ids").column.padding or 0)

    def __reduce__(self) -> Any:
        return _Packing, self._call

    def layout(self, rows: Array, places: Array) -> tuple[Array, Array, Slots]:
        """The pieces in `rows`, their sizes, and their slots when the rows lie at `places`.

        A row's padding is part of its last slot.
        """
        counts = self.offsets[rows + 1] - self.offsets[rows]
        pieces, firsts = runs(self.offsets[rows], counts), offsets_of(counts)
        sizes = self.sizes[pieces]
        before = offsets_of(sizes)
        starts = before[:-1] + (places * self.length - before[firsts[:-1]]).repeat(counts)
        stops = starts + sizes
        stops[firsts[1:] - 1] = (places + 1) * self.length
        return pieces, sizes, Slots(starts, stops)


class _Packed(TokenRows):
    def __init__(self, packing: _Packing, name: str) -> None:
        padding = {"input_ids": packing.padding, "labels": IGNORE}.get(name, 0)
        super().__init__(len(packing.offsets) - 1, packing.length, padding)
        self._packing, self._name = packing, name

    def take_into(self, rows: Array, values: Array, places: Array) -> None:
        pieces, sizes, slots = self._packing.layout(rows, places)
        if self._name == "position_ids":
            # They count from 0 in each piece, and again in the padding after it.
            ends = slots.starts + sizes
            counted = Slots(np.append(slots.starts, ends), np.append(ends, slots.stops))
            lengths = counted.stops - counted.starts
            self._packing.positions.gather(np.zeros_like(lengths), lengths, counted, values, 0)
            return
        arrays, starts = self._packing.tokens[self._name]
        arrays.gather(starts[pieces], sizes, slots, values, self.padding)
        if self._name == "labels":
            # The models shift labels themselves, so this one would be predicted from the document before.
            values.reshape(-1)[slots.starts] = IGNORE


def _pieces(lengths: Array, length: int, long: Long) -> tuple[Array, Array, Array]:
    """The document of each piece, how many of its tokens come before the piece, and the piece's size."""
    if long == "raise" and len(over := np.flatnonzero(lengths > length)):
        raise DataError(
            f"row {over[0]} has {lengths[over[0]]:,} tokens, and {len(over):,} rows in all have more than "
            f"{length:,}: use a greater length, or long='split'"
        )
    counts = -(-lengths // length)
    if long != "split":
        counts = counts.clip(0, 1) if long == "cut" else counts * (counts == 1)
    documents = np.arange(len(lengths)).repeat(counts)
    if not len(documents):
        raise ValueError(f"there is nothing to pack: no document has tokens{' and fits' * (long == 'drop')}")
    skipped = runs(np.zeros_like(counts), counts) * length
    return documents, skipped, np.minimum(lengths[documents] - skipped, length)


def _stored(name: str, source: Source) -> _Stored:
    column, rows = source
    if len(column.shape) != 1 or column.dtype.kind not in "iu":
        raise TypeError(
            f"{name!r} must hold a list of ids in each row, not {column.dtype} of shape {column.shape}"
        )
    if isinstance(column, JoinedColumn):
        each = [_stored(name, part) for part in column.parts]
        bases = offsets_of([sum(map(len, stored.parts)) for stored in each])
        parts = [part for stored in each for part in stored.parts]
        starts = np.concatenate([stored.starts + base for stored, base in zip(each, bases, strict=False)])
        lengths = np.concatenate([stored.lengths for stored in each])
    elif isinstance(column, TokenColumn | RaggedColumn):
        parts = column.arrays.parts if isinstance(column, TokenColumn) else [DenseColumn(column.values)]
        offsets = np.asarray(column.offsets, np.int64)
        starts, lengths = offsets[:-1], np.diff(offsets)
    else:
        return _copied(source)
    return _Stored(parts, starts, lengths) if rows is None else _Stored(parts, starts[rows], lengths[rows])


def _copied(source: Source) -> _Stored:
    """For a column that has no flat array to read in place."""
    rows = np.arange(len(source.column)) if source.rows is None else source.rows
    batches = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    values, counts = zip(*map(source.column.unpadded, batches), strict=True)
    lengths = np.concatenate(counts).astype(np.int64)
    return _Stored([*map(DenseColumn, values)], offsets_of(lengths)[:-1], lengths)


def _codes(source: Source, count: int) -> Array:
    if isinstance(source.column, CategoryColumn):
        return source.column.codes[source.locate(np.arange(count))]
    if source.column.shape:
        raise TypeError(f"within must name a column with one value a row, not of shape {source.column.shape}")
    values = source.take(np.arange(count))
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    codes: dict[Any, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)
