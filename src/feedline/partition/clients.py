"""Clients: a data set divided among ids."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.errors import one_of
from feedline.order.steps import offsets_of
from feedline.partition import labels, matching, noise, plot, stored
from feedline.partition.arguments import check_dataset, key_for, number
from feedline.partition.categories import has_one_value
from feedline.partition.dealing import Groups, grouped, pick, selected
from feedline.partition.ids import Id, Ids, checked_ids, listed
from feedline.partition.recipe import Recipe
from feedline.partition.summary import Summary, summarise
from feedline.printing import html_table, printable


class Clients(Mapping[Id, Dataset]):
    """Maps each client's id to a view of `dataset`. Immutable; the functions of `fl.partition` make them.

    The client at position p of `ids` has the `sizes[p]` rows `rows[offsets[p]:offsets[p + 1]]` of `dataset`.
    Where a method takes `by`, it names the column of labels: by default the one that the scheme used.
    """

    def __init__(
        self,
        dataset: Dataset,
        rows: Array,
        offsets: Array,
        recipe: Recipe,
        ids: Ids | None = None,
        true_labels: dict[str, Source] | None = None,
    ) -> None:
        self.dataset, self.recipe = dataset, recipe
        self.ids = Ids.up_to(len(offsets) - 1) if ids is None else ids
        self.rows, self.offsets = rows.astype(np.int64, copy=False), offsets.astype(np.int64, copy=False)
        self.sizes = np.diff(self.offsets)
        for array in (self.rows, self.offsets, self.sizes):
            array.flags.writeable = False
        self._true_labels = true_labels or {}

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Id]:
        return iter(self.ids)

    def __contains__(self, client: object) -> bool:
        return self.ids.find(client) >= 0

    def __getitem__(self, client: Id) -> Dataset:
        return self.dataset.subset(self.indices(client))

    def __eq__(self, other: object) -> bool:
        """Whether the same ids have the same row numbers."""
        if not isinstance(other, Clients):
            return NotImplemented
        return self.ids == other.ids and all(map(np.array_equal, self._split, other._split))

    def __reduce__(self) -> Any:
        return Clients, self._parts._replace(rows=stored.narrowed(self.rows))[:]

    def __repr__(self) -> str:
        sizes = " to ".join(f"{size:,}" for size in sorted({self.sizes.min(), self.sizes.max()})) + " each"
        return f"Clients({len(self):,} clients, {len(self.rows):,} rows, {sizes}: {printable(self.recipe)})"

    def _repr_html_(self) -> str:
        try:
            lines = self.summary().lines()
        except ValueError:  # Labels that are missing do not stop the rest from showing.
            lines = self._summary(None).lines()
        return html_table(
            [*lines, ("Ids", listed(self.ids, len(self))), ("Columns", ", ".join(self.dataset.columns))]
        )

    def position(self, client: Id) -> int:
        """Where a client stands in `ids`, `sizes` and `offsets`. A number finds the id spelt that way."""
        return self.ids.position(client)

    def indices(self, client: Id) -> Array:
        """A client's row numbers in `dataset`."""
        position = self.position(client)
        return self.rows[self.offsets[position] : self.offsets[position + 1]]

    def labels(self, client: Id, by: str | None = None) -> Array:
        """A client's distinct labels, sorted. For a column of token rows, its distinct token ids."""
        return labels.distinct(self.dataset.source(self._label_column(by)), self.indices(client))

    def label_counts(self, by: str | None = None) -> Array:
        """An int64 table with a row for each of `ids`, and a column for each of `label_names()`.

        For class or token ids, column j counts id j.
        """
        return labels.count_table(self.dataset, self._label_column(by), self._split)

    def label_names(self, by: str | None = None) -> list[str]:
        """What the columns of `label_counts()` count."""
        return labels.names_of(self.dataset, self._label_column(by))

    def summary(self, by: str | None = None) -> Summary:
        """Sizes, heterogeneity and any repair: a dict of plain data that prints as a table."""
        return self._summary(self._class_column(by))

    def plot(self, path: PathLike | None = None, *, kind: str = "both", by: str | None = None) -> Any:
        """A Matplotlib figure, saved to `path` if given. `kind` is `"bars"`, `"heatmap"` or `"both"`."""
        by = self._class_column(by)
        if by is None:
            kind = "bars" if kind == "both" else kind
            classes = labels.Labelling(np.zeros(len(self.dataset), np.int32), ["all rows"])
        else:
            classes = labels.labelling(self.dataset, by)
        return plot.draw(self._split, self.ids, classes, str(self.recipe), kind, path)

    def matching(
        self, test_set: Dataset, *, by: str | None = None, unmatched: str = "raise", seed: int = 0
    ) -> "Clients":
        """The same ids over `test_set`, with each class divided in proportion to the training counts.

        Natural clients and groups match by id instead, where `test_set` has their column. A class or id that
        no client trains on is an error, unless `unmatched` is `"drop"`.
        """
        check_dataset(test_set)
        drop = one_of("unmatched", unmatched, ("raise", "drop")) == "drop"
        owner = self.recipe.owner
        if owner in test_set.columns and by in (None, owner):
            ids, homes = self.ids, np.arange(len(self))
            if self.recipe.scheme != "by_column":
                ids, homes = matching.members(self.dataset, owner, self._split)
            owners = matching.owners_by_id(ids, homes, test_set, owner, drop)
        else:
            train, by = stored.relabelled(self.dataset, self._true_labels), self._class_column(by)
            measured = by is not None and (
                train.source(by).column.dtype.kind == "f"
                or (self.recipe.scheme, by) == ("continuous", self.recipe.by)
            )
            key = key_for(seed, "matching")
            owners = matching.owners_by_label(key, train, self._split, test_set, by, measured, drop)
        # Nobody's rows sort first, as group 0.
        rows, offsets = grouped(owners + 1, len(self) + 1)
        recipe = replace(self.recipe, repair=None).then("matching()")
        return Clients(test_set, rows[offsets[1] :], offsets[1:] - offsets[1], recipe, self.ids)

    def split(self, fraction: float, *, shuffle: bool = True, seed: int = 0) -> tuple["Clients", "Clients"]:
        """(training, validation): each client gives up `fraction` of its rows, rounded, but never its last.

        Without `shuffle` it gives up its final rows, as suits text and time series.
        """
        counts = (self.sizes * number("fraction", fraction, 0, 1) + 0.5).astype(np.int64)
        counts = np.minimum(counts, np.maximum(self.sizes - 1, 0))
        if shuffle:
            held = pick(key_for(seed, "split"), self.sizes, counts)
        else:
            held = np.arange(len(self.rows)) >= np.repeat(self.offsets[1:] - counts, self.sizes)
        return (
            self._changed(
                f"split({fraction})[0]", rows=self.rows[~held], offsets=offsets_of(self.sizes - counts)
            ),
            self._changed(f"split({fraction})[1]", rows=self.rows[held], offsets=offsets_of(counts)),
        )

    def hold_out(self, amount: float, *, seed: int = 0) -> tuple["Clients", "Clients"]:
        """(kept, held out): a number or a fraction of the clients, chosen at random. They keep their ids."""
        is_count = isinstance(amount, numbers.Integral)
        count = int(amount) if is_count else round(number("amount", amount, 0, 1) * len(self))
        if not 0 < count < len(self):
            raise ValueError(f"holding out {count:,} of {len(self):,} clients leaves one side with none")
        held = pick(key_for(seed, "hold out"), np.array([len(self)]), np.array([count]))
        return (
            self._at(np.flatnonzero(~held), f"hold_out({amount})[0]"),
            self._at(np.flatnonzero(held), f"hold_out({amount})[1]"),
        )

    def subset(self, ids: Iterable[Id]) -> "Clients":
        """Only these clients, in this order."""
        if isinstance(ids, str):
            raise TypeError(f"subset takes a list of ids, as in [{ids!r}]")
        return self._at(np.array([self.position(client) for client in ids], np.int64), "subset()")

    def with_label_noise(
        self, rate: Any, *, kind: str = "uniform", by: str | None = None, seed: int = 0
    ) -> "Clients":
        """The same clients, with `rate` of each one's labels made wrong. The source data is untouched.

        `rate` is a number, a list in the order of `ids`, a mapping from ids, or a function of the id.
        A wrong label is any other class (`"uniform"`), or the following one (`"next"`).
        """
        by, rates = self._label_column(by), noise.rates_of(rate, self.ids)
        wrong = noise.noisy_labels(self.dataset, by, self._split, rates, kind, seed)
        shown = f"{rates.min():g}" if rates.min() == rates.max() else f"{rates.min():g} to {rates.max():g}"
        return self._changed(
            f"with_label_noise({shown}, kind={kind!r}, seed={seed})",
            dataset=self.dataset.with_column(by, wrong),
            true_labels={by: self.dataset.source(by), **self._true_labels},
        )

    def over(self, dataset: Dataset) -> "Clients":
        """The same split of another view of the same rows, such as a resized one. Label noise stays."""
        check_dataset(dataset)
        if len(dataset) != len(self.dataset):
            raise ValueError(
                f"the clients divide {len(self.dataset):,} rows, but this data set has {len(dataset):,}"
            )
        true_labels = {name: source for name, source in self._true_labels.items() if name in dataset.columns}
        noisy = stored.relabelled(dataset, {name: self.dataset.source(name) for name in true_labels})
        return Clients(*self._parts._replace(dataset=noisy, true_labels=true_labels))

    def save(self, path: PathLike) -> None:
        """Write the split, any noisy labels and a fingerprint of the data set to exactly `path`."""
        stored.write(path, self._parts)

    @classmethod
    def load(cls, path: PathLike, dataset: Dataset) -> "Clients":
        """A saved split, over the data set that it was made from. Any other raises DataError."""
        check_dataset(dataset)
        return cls(*stored.read(path, dataset))

    @property
    def _split(self) -> Groups:
        return Groups(self.rows, self.offsets)

    @property
    def _parts(self) -> stored.Parts:
        return stored.Parts(self.dataset, self.rows, self.offsets, self.recipe, self.ids, self._true_labels)

    def _changed(self, step: str, **changes: Any) -> "Clients":
        return Clients(*self._parts._replace(recipe=self.recipe.then(step), **changes))

    def _at(self, positions: Array, step: str) -> "Clients":
        ids = checked_ids(self.ids[position] for position in positions.tolist())
        return self._changed(step, ids=ids, **selected(self._split, positions)._asdict())

    def _summary(self, by: str | None) -> Summary:
        classes = None if by is None else labels.labelling(self.dataset, by)
        return summarise(self.recipe, self.rows, self.offsets, len(self.dataset), by, classes)

    def _label_column(self, by: str | None) -> str:
        usual = (name for name in (self.recipe.by, *labels.USUAL_COLUMNS) if name in self.dataset.columns)
        if (by := by or next(usual, None)) is None:
            raise ValueError(
                f"say which of the columns {list(self.dataset.columns)} holds the labels, with by="
            )
        return by

    def _class_column(self, by: str | None) -> str | None:
        """`_label_column`, or None where no column was named and none has one label a row."""
        usual = (name for name in (self.recipe.by, *labels.USUAL_COLUMNS) if name in self.dataset.columns)
        return by or next((name for name in usual if has_one_value(self.dataset.source(name).column)), None)
