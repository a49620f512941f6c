"""Which of a data set's columns make a batch, and in what order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn
from feedline.columns.column import PICTURES, Calls, Column, ColumnOver, Source
from feedline.columns.ragged import padded
from feedline.columns.rows import sampled_lengths
from feedline.data.dataset import Dataset
from feedline.engine.engine import Engine
from feedline.engine.options import Options
from feedline.fields.objects import boxes_among, boxes_behind
from feedline.transforms.chain import Chain

_LABELS = ("label", "labels", "target", "targets", "y")
_ALWAYS_LOADED = ("boxes", "keypoints", "instances", "paired")
_TOKENS, _ATTENTION = "input_ids", "attention_mask"


def engine_for(
    dataset: Dataset, columns: Sequence[str] | None, masks: Sequence[str], options: Options
) -> Engine:
    if not isinstance(dataset, Dataset):
        if hasattr(dataset, "windows"):
            raise TypeError(
                "a Corpus is one long run of tokens: cut it into rows with corpus.windows(length)"
            )
        raise TypeError(
            f"expected a Feedline Dataset, not {type(dataset).__name__}: make one with "
            "fl.from_arrays(image=x, label=y), fl.from_source, fl.from_table, fl.load or a reader in fl.read"
        )
    masks = _names(masks)
    names = _usual_columns(dataset, masks, options) if columns is None else _names(columns)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"columns must name each column once, not {names}")
    # A loop that names its columns unpacks just those.
    may_add = columns is None or options.collate is not None
    if may_add and _TOKENS in names and _ATTENTION not in names and _needs_mask(dataset):
        after = names.index(_TOKENS) + 1
        names = (*names[:after], _ATTENTION, *names[after:])
    sources = {name: _source(dataset, name) for name in (*names, *masks)}
    for name in masks:
        sources[name] = Source(sources[name].column.as_masks(), sources[name].rows)
    sources = {name: sources[name] for name in names}
    hidden = {name: dataset.source(name) for name in _depended_on(dataset, sources, options)}
    if not any(source.column.kind in PICTURES for source in sources.values()):
        # Images that nobody sees need not be of one size.
        unseen = {name: 0 for name, source in hidden.items() if source.column.kind == "image"}
        options = replace(options, pad=unseen | dict(options.pad or {})) if unseen else options
    return Engine(sources | hidden, replace(options, hidden=tuple(hidden)))


def _usual_columns(dataset: Dataset, masks: tuple[str, ...], options: Options) -> tuple[str, ...]:
    columns = {name: dataset.source(name).column for name in dataset.columns}
    has_targets = any(column.kind in _ALWAYS_LOADED or column.is_always_loaded for column in columns.values())
    if {"image", "label"} <= set(columns) and options.collate is None and not has_targets:
        return tuple(dict.fromkeys(("image", "label", *masks)))
    names = [name for name, column in columns.items() if not _is_bookkeeping(name, column)] or list(columns)
    if _TOKENS in names and options.collate == "dict":
        # For `model(**batch)`, which takes no text.
        names = [name for name in names if columns[name].dtype.kind not in "OSU"]
    names.sort(key=lambda name: (name != "image", columns[name].kind != "image"))
    if names[0] in _LABELS:
        names.sort(key=lambda name: name in _LABELS)
    return tuple(names)


def _is_bookkeeping(name: str, column: Column) -> bool:
    """Whether a column says whose a row is, rather than what it holds."""
    return name in ("client", "lane") or (name == "source" and isinstance(column, CategoryColumn))


def _depended_on(dataset: Dataset, sources: dict[str, Source], options: Options) -> list[str]:
    """The image that the chosen targets follow, and the boxes that decide their fate, unless they were chosen."""
    own = {name: dataset.source(name) for name in dataset.columns}
    kinds = {source.column.kind for source in sources.values()}
    images = sorted(
        (name for name in own if own[name].column.kind == "image"), key=lambda name: name != "image"
    )
    if kinds == {"values"} or not images:
        return []
    needed = [] if "image" in kinds else images[:1]
    if set(boxes := boxes_among(own)) - set(sources):
        needed += filter(None, (boxes_behind(name, source, own) for name, source in sources.items()))
        needed += boxes[:1] if Chain(options.transform).reads_boxes else []
    return [name for name in dict.fromkeys(needed) if name not in sources]


def _needs_mask(dataset: Dataset) -> bool:
    """Whatever a function returns counts as ragged, but a mask would let packed documents see each other."""
    if not _is_ragged(dataset, _TOKENS):
        return False
    return (
        "position_ids" not in dataset.columns or np.unique(sampled_lengths(dataset.source(_TOKENS))).size > 1
    )


def _is_ragged(dataset: Dataset, name: str) -> bool:
    return name in dataset.columns and dataset.source(name).column.ragged


def _source(dataset: Dataset, name: str) -> Source:
    if name == _ATTENTION and name not in dataset.columns and _is_ragged(dataset, _TOKENS):
        tokens, rows = dataset.source(_TOKENS)
        return Source(_Ones(tokens), rows)
    try:
        return dataset.source(name)
    except KeyError as error:
        raise ValueError(error.args[0]) from None


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class _Ones(ColumnOver):
    """A one for each token of a ragged column. Padded, it is the attention mask."""

    ragged, padding = True, 0
    dtype = np.dtype(np.int64)

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.calls_python = column.calls_python

    @property
    def shape(self) -> tuple[int, ...]:
        return self.column.shape[:1]

    def take(self, rows: Array) -> Array:
        return padded(*self.unpadded(rows), 0)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        lengths = self.column.lengths(rows)
        return np.ones(lengths.sum(), np.int64), lengths

    def compute(self, rows: Array, calls: Calls) -> Source:
        tokens, located = self.column.compute(rows, calls)
        return Source(_Ones(tokens), located)
