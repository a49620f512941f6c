"""Clients: a data set divided among ids."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array, PathLike
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.errors import one_of
from feedline.order.steps import offsets_of
from feedline.partition import labels, matching, noise, plot, stored, validation
from feedline.partition.arguments import check_dataset, key_for, number
from feedline.partition.categories import has_one_value
from feedline.partition.dealing import Groups, grouped, pick, selected
from feedline.partition.ids import Id, Ids, checked_ids, listed
from feedline.partition.recipe import Recipe
from feedline.partition.summary import Summary, summarise
from feedline.printing import html_table, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Clients(Mapping[Id, Dataset]):
    """A data set divided among ids: a mapping from each client's id to a view of its rows.

    The functions of `fl.partition` make these, and nothing changes them. The client at position p of `ids`
    has the `sizes[p]` rows `rows[offsets[p]:offsets[p + 1]]` of `dataset`.

    Parameters
    ----------
    dataset : Dataset
        What is divided.
    rows : ndarray
        The row numbers of all clients, end to end.
    offsets : ndarray
        Where each client's begin, and the last one's end.
    recipe : Recipe
        How the split was made.
    ids : list, optional
        By default 0, 1, 2 and so on.
    true_labels : dict, optional
        The columns that label noise has replaced.

    Examples
    --------
    >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
    >>> clients.ids, clients.sizes.tolist(), len(clients["a"])
    (['a', 'b'], [3, 2], 3)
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
        """Find where a client stands in `ids`, `sizes` and `offsets`.

        Parameters
        ----------
        client : int or str
            One of `ids`. A number finds the id that is spelt that way.

        Returns
        -------
        int
            Its position.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.position("b")
        1
        """
        return self.ids.position(client)

    def indices(self, client: Id) -> Array:
        """Give a client's row numbers in `dataset`.

        Parameters
        ----------
        client : int or str
            One of `ids`.

        Returns
        -------
        ndarray
            A read-only view, of int64.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.indices("b").tolist()
        [1, 4]
        """
        position = self.position(client)
        return self.rows[self.offsets[position] : self.offsets[position + 1]]

    def labels(self, client: Id, by: str | None = None) -> Array:
        """Give a client's distinct labels.

        Parameters
        ----------
        client : int or str
            One of `ids`.
        by : str, optional
            The column of labels. By default, the one that the scheme used, or else `label`, `labels`,
            `target` or `tokens`.

        Returns
        -------
        ndarray
            Sorted. For rows of several labels or of tokens, the ids that occur in them.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.labels("a").tolist()
        [0, 2]
        """
        return labels.distinct(self.dataset, self._label_column(by), self.indices(client))

    def label_counts(self, by: str | None = None) -> Array:
        """Count each client's labels.

        Parameters
        ----------
        by : str, optional
            The column of labels. By default, the one that the scheme used, or else `label`, `labels`,
            `target` or `tokens`.

        Returns
        -------
        ndarray
            int64, with a row for each of `ids` and a column for each of `label_names()`. For class or token
            ids, column j counts id j. Real numbers are counted by decile, rows of ids by object or token, and
            multi-hot rows and masks by the rows that hold the class.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.label_counts().tolist()
        [[2, 0, 1], [0, 2, 0]]
        """
        return labels.count_table(self.dataset, self._label_column(by), self._split)

    def label_names(self, by: str | None = None) -> list[str]:
        """Name the columns of `label_counts()`.

        Parameters
        ----------
        by : str, optional
            The column of labels. By default, the one that the scheme used, or else `label`, `labels`,
            `target` or `tokens`.

        Returns
        -------
        list of str
            Class names where the data set has them.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.label_names()
        ['0', '1', '2']
        """
        return labels.names_of(self.dataset, self._label_column(by))

    def summary(self, by: str | None = None) -> Summary:
        """Describe the split in figures: its sizes, its heterogeneity and any repair.

        "heterogeneity" has three distances between a client's mix of labels and that of all clients, averaged
        with their sizes as weights: "total_variation", "hellinger", and "jensen_shannon" (the divergence, in
        bits). Each is 0 for identical mixes and at most 1. Rows of tokens get none. "repair" counts the clients
        that were topped up to `min_size`, and the rows that moved.

        Parameters
        ----------
        by : str, optional
            The column of labels. By default, the one that the scheme used, or else `label`, `labels`,
            `target` or `tokens`.

        Returns
        -------
        dict
            Plain data, which goes into JSON and prints as a table.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> round(clients.summary()["heterogeneity"]["total_variation"], 2)
        0.48
        """
        return self._summary(self._class_column(by))

    def plot(
        self,
        path: PathLike | None = None,
        *,
        kind: Literal["both", "bars", "heatmap"] | None = None,
        by: str | None = None,
        ax: "Axes | Sequence[Axes] | None" = None,
    ) -> "Figure":
        """Draw each client's classes. It needs ``feedline[plot]``.

        Past 40 clients, they are ordered by main class and then size, and past 1,000 an evenly spaced thousand
        is drawn. Past 100 classes, the bars show bands of classes, and the heat map one class of each band.

        Parameters
        ----------
        path : path, optional
            Where to save the figure.
        kind : {"both", "bars", "heatmap"}, optional
            Stacked bars, a heat map, or one over the other. By default both, or bars if `ax` is one Axes.
        by : str, optional
            The column of labels. By default, the one that the scheme used, or else `label`, `labels`,
            `target` or `tokens`.
        ax : Axes or two Axes, optional
            Where to draw, in a figure of your own.

        Returns
        -------
        matplotlib.figure.Figure
            A new one, or the one that holds `ax`.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> figure = clients.plot("split.png", kind="bars")
        """
        by = self._class_column(by)
        if kind is None:
            kind = "bars" if ax is not None and np.size(np.array(ax)) == 1 else "both"
        one_of("kind", kind, ("both", "bars", "heatmap"))
        if by is None:
            kind = "bars" if kind == "both" and ax is None else kind
            classes = labels.Labelling(np.zeros(len(self.dataset), np.int32), ["all rows"])
        else:
            classes = labels.labelling(self.dataset, by)
        return plot.draw(self._split, self.ids, classes, str(self.recipe), kind, path, ax)

    def matching(
        self,
        test_set: Dataset,
        *,
        by: str | None = None,
        unmatched: Literal["raise", "drop"] = "raise",
        seed: int = 0,
    ) -> "Clients":
        """Divide a test set among the same ids, with each class in proportion to the training counts.

        Clients that were made from a column match by its values instead, where `test_set` has it. A real-valued
        label counts as the nearest one in training. Label noise is ignored.

        Parameters
        ----------
        test_set : Dataset
            What to divide.
        by : str, optional
            The column of labels. By default, the one that the scheme used, or else `label`, `labels`,
            `target` or `tokens`.
        unmatched : {"raise", "drop"}
            What to do with the rows of a class or id that no client trains on.
        seed : int
            The same seed gives the same result on any machine.

        Returns
        -------
        Clients
            Over `test_set`. A client with very few training rows may get none.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.matching(fl.from_arrays(label=[1, 2, 1])).indices("b").tolist()
        [0, 2]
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
            measured = (
                by is not None
                and has_one_value(train.source(by).column)
                and (
                    train.source(by).column.dtype.kind == "f"
                    or (self.recipe.scheme, by) == ("continuous", self.recipe.by)
                )
            )
            key = key_for(seed, "matching")
            owners = matching.owners_by_label(key, train, self._split, test_set, by, measured, drop)
        # Nobody's rows sort first, as group 0.
        rows, offsets = grouped(owners + 1, len(self) + 1)
        recipe = replace(self.recipe, repair=None).then("matching()")
        return Clients(test_set, rows[offsets[1] :], offsets[1:] - offsets[1], recipe, self.ids)

    def split(
        self, fraction: float, *, shuffle: bool = True, stratify: bool | str = False, seed: int = 0
    ) -> tuple["Clients", "Clients"]:
        """Divide each client's rows into training and validation rows.

        Parameters
        ----------
        fraction : float
            The share that each client gives up, rounded. None gives up its last row.
        shuffle : bool
            If False, it gives up its final rows, as suits text and time series.
        stratify : bool or str
            Whether each of a client's classes gives its share, to within a row. A string names the column of
            classes.
        seed : int
            The same seed gives the same result on any machine.

        Returns
        -------
        training, validation : Clients
            With the same ids.

        Examples
        --------
        >>> data = fl.from_arrays(label=np.arange(100) % 4)
        >>> clients = fl.partition.iid(data, 5)
        >>> training, validation = clients.split(0.2, stratify=True)
        >>> validation.sizes.tolist()
        [4, 4, 4, 4, 4]
        """
        counts = (self.sizes * number("fraction", fraction, 0, 1) + 0.5).astype(np.int64)
        counts = np.minimum(counts, np.maximum(self.sizes - 1, 0))
        key, step = (
            key_for(seed, "split"),
            f"split({fraction}{f', stratify={stratify!r}' if stratify else ''})",
        )
        if stratify:
            by = self._label_column(stratify if isinstance(stratify, str) else None)
            codes = labels.labelling(self.dataset, by).one_a_row()[self.rows]
            held = validation.held_back_by_class(key, self.sizes, counts, shuffle, codes)
        else:
            held = validation.held_back(key, self.sizes, counts, shuffle)
        return (
            self._changed(f"{step}[0]", rows=self.rows[~held], offsets=offsets_of(self.sizes - counts)),
            self._changed(f"{step}[1]", rows=self.rows[held], offsets=offsets_of(counts)),
        )

    def hold_out(self, amount: float, *, seed: int = 0) -> tuple["Clients", "Clients"]:
        """Set aside some of the clients, chosen at random.

        Parameters
        ----------
        amount : int or float
            A number of clients, or a fraction of them.
        seed : int
            The same seed gives the same result on any machine.

        Returns
        -------
        kept, held_out : Clients
            They keep their ids.

        Examples
        --------
        >>> data = fl.from_arrays(label=np.arange(100) % 4)
        >>> clients = fl.partition.iid(data, 5)
        >>> [len(part) for part in clients.hold_out(0.4)]
        [3, 2]
        """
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
        """Keep only some of the clients.

        Parameters
        ----------
        ids : list of int or str
            The clients to keep.

        Returns
        -------
        Clients
            In the order given.

        Examples
        --------
        >>> clients = fl.partition.by_column(fl.from_arrays(client=list("abaab"), label=[0, 1, 2, 0, 1]))
        >>> clients.subset(["b"]).sizes.tolist()
        [2]
        """
        if isinstance(ids, str):
            raise TypeError(f"subset takes a list of ids, as in [{ids!r}]")
        return self._at(np.array([self.position(client) for client in ids], np.int64), "subset()")

    def with_label_noise(
        self,
        rate: ArrayLike | Mapping[Any, float] | Callable[[Any], float],
        *,
        kind: Literal["uniform", "next"] = "uniform",
        by: str | None = None,
        seed: int = 0,
    ) -> "Clients":
        """Make a share of each client's labels wrong.

        Parameters
        ----------
        rate : float, list, mapping or function
            One number for all, a list in the order of `ids`, a mapping from ids (0 where absent), or a
            function of the id.
        kind : {"uniform", "next"}
            Whether a wrong label is any other class, or the following one.
        by : str, optional
            A column with one class id a row. By default, the one that the scheme used, or else `label`.
        seed : int
            The same seed gives the same result on any machine.

        Returns
        -------
        Clients
            The same split, over a data set with those labels. The source is untouched.

        Examples
        --------
        >>> data = fl.from_arrays(label=np.arange(100) % 4)
        >>> clients = fl.partition.iid(data, 5)
        >>> int((clients.with_label_noise(0.1).dataset.column("label") != data.column("label")).sum())
        10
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
        """Apply the same split to another view of the same rows.

        Parameters
        ----------
        dataset : Dataset
            As long as this one's, such as a resized or tokenised one.

        Returns
        -------
        Clients
            Over `dataset`. Label noise stays.

        Examples
        --------
        >>> data = fl.from_arrays(label=np.arange(100) % 4)
        >>> clients = fl.partition.iid(data, 5)
        >>> clients.over(data.with_column("weight", np.ones(100)))[0].columns
        ('label', 'weight')
        """
        check_dataset(dataset)
        if len(dataset) != len(self.dataset):
            raise ValueError(
                f"the clients divide {len(self.dataset):,} rows, but this data set has {len(dataset):,}"
            )
        true_labels = {name: source for name, source in self._true_labels.items() if name in dataset.columns}
        noisy = stored.relabelled(dataset, {name: self.dataset.source(name) for name in true_labels})
        return Clients(*self._parts._replace(dataset=noisy, true_labels=true_labels))

    def save(self, path: PathLike) -> None:
        """Write the split, any noisy labels and a fingerprint of the data set to a file.

        `load` refuses a data set with another fingerprint. It holds no paths, so the data may move, and may gain
        columns. It covers the length, all single numbers, labels and ids, and 64 fixed rows of each other column
        that `map` does not compute. An edit to an image outside those rows goes unnoticed.

        Parameters
        ----------
        path : path
            Used exactly as given. The file is JSON if it ends in `.json`, and otherwise in NumPy's `.npz`
            format.

        Examples
        --------
        >>> data = fl.from_arrays(label=np.arange(100) % 4)
        >>> clients = fl.partition.iid(data, 5)
        >>> clients.save("split.json")
        """
        stored.write(path, self._parts)

    @classmethod
    def load(cls, path: PathLike, dataset: Dataset) -> "Clients":
        """Read a split that `save` wrote.

        Parameters
        ----------
        path : path
            A local file.
        dataset : Dataset
            The one that the split was made from. Any other raises DataError.

        Returns
        -------
        Clients
            Over `dataset`.

        Examples
        --------
        >>> data = fl.from_arrays(label=np.arange(100) % 4)
        >>> clients = fl.partition.iid(data, 5)
        >>> clients.save("split.npz")
        >>> fl.Clients.load("split.npz", data) == clients
        True
        """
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
        usual = (
            name for name in (self.recipe.by, *labels.USUAL_COLUMNS, "mask") if name in self.dataset.columns
        )
        if (by := by or next(usual, None)) is None:
            raise ValueError(
                f"say which of the columns {list(self.dataset.columns)} holds the labels, with by="
            )
        return by

    def _class_column(self, by: str | None) -> str | None:
        """`_label_column`, or None where no column was named and none seems to hold classes."""
        used = self.recipe.by if self.recipe.by in self.dataset.columns else None
        usual = (name for name in labels.USUAL_COLUMNS if labels.has_classes(self.dataset, name))
        return by or used or next(usual, None)
