"""Dataset: named columns of equal length, and views of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.columns.coerce import as_column, checked_row, checked_rows
from feedline.columns.column import PICTURES, Column, Source
from feedline.columns.derived import RowNumbers
from feedline.columns.rows import image_of, row_of
from feedline.data.sources import derived, mapped, resized, taken_in
from feedline.errors import suggestion, whole_number
from feedline.records import record_type

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from feedline.data.transformed import Transformed
    from feedline.engine.options import ImageLayout
    from feedline.transforms.base import Transform

INDEX = "index"


class Dataset:
    """Named columns of equal length, read by row number. Its methods give views, and never change it.

    Each column has a kind, which says what transforms do to it. Besides its own columns, a data set can give
    ``"index"`` (the row's number in the source that it is a view of), its image's ``"path"`` and ``"size"``,
    and ``"NAME_length"`` for a ragged column.

    Parameters
    ----------
    columns : dict
        For each name, an array, a tensor, a list, or a column such as `Images`.

    Examples
    --------
    >>> data = fl.Dataset({"x": [[1, 2], [3, 4]], "label": [0, 1]})
    >>> len(data), data[1].x.tolist()
    (2, [3, 4])
    """

    def __init__(self, columns: Mapping[str, ArrayLike | Column]) -> None:
        if not columns:
            raise ValueError("a data set needs a column, as in from_arrays(image=x, label=y)")
        first = {
            name: as_column(name, values)
            for name, values in columns.items()
            if name == "image" or isinstance(values, Column)
        }
        has_image = any(column.kind == "image" for column in first.values())
        self._hold(
            {
                name: Source(as_column(name, first.get(name, values), has_image), None)
                for name, values in columns.items()
            }
        )

    def _hold(self, sources: Mapping[str, Source]) -> None:
        lengths = {name: len(column if rows is None else rows) for name, (column, rows) in sources.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"columns must be of equal length, but have {lengths}")
        self._sources = taken_in(sources, sources)
        self._length = next(iter(lengths.values()))
        self._index = Source(RowNumbers(self._length), None)

    @classmethod
    def of_sources(cls, sources: Mapping[str, Source]) -> "Dataset":
        """Make a data set of columns that each have their own row map, as readers do.

        Parameters
        ----------
        sources : dict
            For each name, what `source` returns.

        Returns
        -------
        Dataset
            Its ``"index"`` counts from 0.

        Examples
        --------
        >>> odd = fl.from_arrays(x=[5, 6, 7, 8]).subset([1, 3])
        >>> fl.Dataset.of_sources({"y": odd.source("x")}).column("index").tolist()
        [0, 1]
        """
        dataset = object.__new__(cls)
        dataset._hold(sources)
        return dataset

    def __setattr__(self, name: str, value: object) -> None:
        # As PyTorch's data sets are edited. Here it would be accepted, and change nothing.
        if name in ("transform", "transforms", "target_transform"):
            raise AttributeError(
                f"{name} cannot be assigned: give it to the loader, or use with_transform or map"
            )
        if name in ("data", "image", "images", "label", "labels", "samples", "targets"):
            raise AttributeError(
                f"{name} cannot be assigned: use with_column or subset, which give a new data set"
            )
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Any:
        """One row as a named tuple, with its pictures decoded and upright, and images as (H, W, C)."""
        values = row_of(self._sources, self._sources, checked_row(row, len(self)))
        return record_type("Row", self.columns)(*values.values())

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        from feedline.data.display import one_line

        return one_line(self._sources, len(self))

    def _repr_html_(self) -> str:
        from feedline.data.display import page

        return page(self._sources, len(self))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns, in their order."""
        return tuple(self._sources)

    @property
    def classes(self) -> list[str] | None:
        """The names of the labels, by id, where they are known."""
        named = {name: column.classes for name, (column, _) in self._sources.items() if column.classes}
        usual = [name for name in ("label", "labels", "mask") if name in self._sources]
        names = named.get(usual[0]) if usual else next(iter(named.values())) if len(named) == 1 else None
        return None if names is None else list(names)

    def column(self, name: str) -> Array:
        """Read a whole column.

        Parameters
        ----------
        name : str
            One of `columns`, or "index", "path", "size" or "NAME_length".

        Returns
        -------
        ndarray
            Read-only where it is the source's own memory. Ragged rows are padded to the longest.

        Examples
        --------
        >>> fl.from_arrays(tokens=[[7, 8, 9], [4]]).column("tokens_length").tolist()
        [3, 1]
        """
        column, rows = self.source(name)
        return column.whole() if rows is None else column.take(rows)

    def source(self, name: str) -> Source:
        """Give the storage behind a column, for code that reads it piece by piece.

        Parameters
        ----------
        name : str
            As for `column`.

        Returns
        -------
        Source
            The stored column, and the rows of it that this data set shows.

        Examples
        --------
        >>> fl.from_arrays(x=[5, 6, 7]).source("x").take(np.array([2, 0])).tolist()
        [7, 5]
        """
        if name in self._sources:
            return self._sources[name]
        if found := self._index if name == INDEX else derived(self._sources, str(name)):
            return found
        raise KeyError(
            f"no column {name!r}: the data set has {list(self.columns)}.{suggestion(name, self.columns)}"
        )

    def subset(self, rows: ArrayLike | slice) -> "Dataset":
        """Keep some rows.

        Parameters
        ----------
        rows : array-like or slice
            Row numbers, in the order wanted; a slice; or a boolean for each row.

        Returns
        -------
        Dataset
            A view.

        Examples
        --------
        >>> fl.from_arrays(x=[5, 6, 7]).subset([2, 0]).column("x").tolist()
        [7, 5]
        """
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        elif np.asarray(rows).dtype == bool:
            if np.shape(rows) != (len(self),):
                raise ValueError(f"a mask of shape {np.shape(rows)} does not fit {len(self):,} rows")
            rows = np.flatnonzero(np.asarray(rows))
        chosen = checked_rows("subset", rows, len(self))
        # Columns that shared one row map go on sharing one.
        maps = {id(source.rows): source for source in (self._index, *self._sources.values())}
        located = {key: source.locate(chosen) for key, source in maps.items()}
        sources = {name: Source(column, located[id(old)]) for name, (column, old) in self._sources.items()}
        return self._view(sources, Source(self._index.column, located[id(self._index.rows)]))

    def split(
        self,
        share: float,
        stratify: str | ArrayLike | None = None,
        group: str | ArrayLike | None = None,
        seed: int = 0,
    ) -> tuple["Dataset", "Dataset"]:
        """Hold out a random share of the rows, as for validation.

        Parameters
        ----------
        share : float or int
            The fraction, or the number of rows, to hold out.
        stratify : str or array-like, optional
            A column, or a value for each row, whose classes keep their proportions on both sides. Real numbers
            go by their deciles, and several labels a row by the rarest.
        group : str or array-like, optional
            A column, or a value for each row, such as a patient. All rows of a group go to one side, so the
            share is met as nearly as whole groups allow.
        seed : int
            It gives the same split on any machine.

        Returns
        -------
        rest, held : Dataset
            Two views, each in the order of this data set.

        Examples
        --------
        >>> train, test = fl.from_arrays(label=[0] * 8 + [1] * 4).split(0.25, stratify="label")
        >>> len(train), test.column("label").tolist()
        (9, [0, 0, 1])
        """
        from feedline.data.splitting import held_out

        def source_of(name: str, values: Any) -> Source | None:
            if values is None or isinstance(values, str):
                return None if values is None else self.source(values)
            return self.with_column(name, values).source(name)

        strata, groups = (
            source_of("stratify", "label" if stratify is True else stratify),
            source_of("group", group),
        )
        held = held_out(len(self), share, strata, groups, whole_number("seed", seed))
        return self.subset(~held), self.subset(held)

    def select(self, *names: str) -> "Dataset":
        """Keep some columns.

        Parameters
        ----------
        *names : str
            In the order wanted. Those that `column` derives, such as "path", become ordinary columns.

        Returns
        -------
        Dataset
            A view.

        Examples
        --------
        >>> fl.from_arrays(x=[1], y=[2], z=[3]).select("z", "x").columns
        ('z', 'x')
        """
        if not names:
            raise ValueError(f"select needs some of the columns {list(self.columns)}")
        return self._view({name: self.source(name) for name in names}, self._index)

    def with_column(
        self, name: str, values: ArrayLike | Column, classes: Sequence[str] | None = None
    ) -> "Dataset":
        """Add a column, or replace one.

        Parameters
        ----------
        name : str
            Arrays that replace a column of pictures are pictures of the same kind.
        values : array-like or column
            One value a row. It keeps the dtype given.
        classes : list of str, optional
            The names of the new ids. Without it, whole numbers keep the names of the column that they replace.

        Returns
        -------
        Dataset
            A view.

        Examples
        --------
        >>> fl.from_arrays(x=[1, 2]).with_column("label", [1, 0], classes=["no", "yes"]).classes
        ['no', 'yes']
        """
        old = self._sources[name].column if name in self._sources else None
        was_picture = old is not None and old.kind in PICTURES and not isinstance(values, Column)
        column = as_column("image" if was_picture else name, values, image_of(self._sources) is not None)
        if old is not None and was_picture:
            column = column.changed(kind=old.kind)
        if len(column) != len(self):
            raise ValueError(
                f"column {name!r} has {len(column):,} values, but the data set has {len(self):,} rows"
            )
        if classes is not None:
            column = column.changed(classes=list(classes))
        elif old is not None and column.classes is None and column.dtype.kind in "iu":
            column = column.changed(classes=old.classes)
        sources = {**self._sources, name: Source(column, None)}
        return self._view(taken_in(sources, sources if name == "image" else [name]), self._index)

    def rename(self, **names: str) -> "Dataset":
        """Give columns other names. Each keeps its kind, so a picture is a picture under any name.

        Parameters
        ----------
        **names : str
            The new name for each old one.

        Returns
        -------
        Dataset
            A view with the same columns in the same order.

        Examples
        --------
        >>> data = fl.from_arrays(image=np.zeros((2, 4, 4, 3), np.uint8), label=[0, 1])
        >>> data.rename(image="pixel_values").columns
        ('pixel_values', 'label')
        """
        sources = {**self._sources, **{old: self.source(old) for old in names}}
        renamed = {names.get(old, old): source for old, source in sources.items()}
        if len(renamed) < len(sources):
            new = [names.get(old, old) for old in sources]
            raise ValueError(f"two columns would be named {max(new, key=new.count)!r}: rename the other too")
        return self._view(
            taken_in(renamed, renamed if "image" in names.values() else names.values()), self._index
        )

    def map(
        self,
        function: Callable[..., Mapping[str, Any]],
        *,
        batched: bool = False,
        columns: Sequence[str] | None = None,
    ) -> "Dataset":
        """Add or replace columns with what a function makes of each row, whenever the row is read.

        The function is tried on the first row now, to find its columns. A loader calls it on its threads, or
        with ``workers=`` in other processes. An exception fails just that row.

        Parameters
        ----------
        function : callable
            ``function(row)`` or ``function(row, rng)`` takes a dict and returns a dict of numbers, arrays of any
            length, pictures, text or other objects. `rng` is a NumPy Generator that the loader's seed, the epoch
            and the sample decide. Picture files are decoded only if the function looks at them.
        batched : bool
            Whether the function takes and returns a list or array for each column, and a list of generators. How
            many rows come together varies, so each row's result must not depend on the others.
        columns : list of str, optional
            The columns that the function is given; by default all. "index", "path" and "size" may be among them.

        Returns
        -------
        Dataset
            A view.

        Examples
        --------
        >>> words = fl.from_arrays(text=["to be", "or not to be"]).map(lambda row: {"count": len(row["text"].split())})
        >>> words.column("count").tolist()
        [2, 4]
        """
        names = self.columns if columns is None else [columns] if isinstance(columns, str) else columns
        inputs = {name: self.source(name) for name in names}
        return self._view(mapped(self._sources, inputs, self._index, function, batched), self._index)

    def with_transform(
        self,
        transform: "Transform | Sequence[Transform]",
        *,
        seed: int | None = None,
        dtype: Literal["float32", "float16", "uint8"] = "float32",
        layout: "ImageLayout" = "chw",
    ) -> "Transformed":
        """Make an indexable data set of transformed rows, which PyTorch's and Paddle's own loaders accept.

        Parameters
        ----------
        transform : transform or list of transforms
            As a Loader takes it, but for those that mix a batch's samples.
        seed : int, optional
            With a seed, a row's random draws depend on it and on ``set_epoch`` alone. Without one, they are new
            each time, and come from Python's `random`.
        dtype : {"float32", "float16", "uint8"}
            Of images.
        layout : {"chw", "hwc"}
            Of images.

        Returns
        -------
        Transformed
            Its item is a named tuple of all the columns, so `select` those that the loop unpacks.

        Examples
        --------
        >>> data = fl.from_arrays(image=np.zeros((4, 8, 8, 3), np.uint8), label=[0, 1, 0, 1])
        >>> image, label = data.with_transform(T.RandomCrop(6))[1]
        >>> image.shape, int(label)
        ((3, 6, 6), 1)
        """
        from feedline.data.transformed import Transformed

        seed = None if seed is None else whole_number("seed", seed)
        return Transformed(self._sources, len(self), self.classes, seed, transform, dtype, layout)

    def resized(self, max_side: int) -> "Dataset":
        """Shrink large images as they are read, with their masks, boxes and keypoints. This loses detail.

        Parameters
        ----------
        max_side : int
            The most pixels along an image's longer side.

        Returns
        -------
        Dataset
            A view.

        Examples
        --------
        >>> fl.from_arrays(image=np.zeros((1, 40, 80, 3), np.uint8)).resized(20)[0].image.shape
        (10, 20, 3)
        """
        return self._view(resized(self._sources, whole_number("max_side", max_side, 1)), self._index)

    def prepare(self, executor: "Executor | None" = None) -> "Dataset":
        """Do now the work that is done only once, rather than in the first epoch.

        That is fetching remote files, converting formats, and reading the sizes of images.

        Parameters
        ----------
        executor : concurrent.futures.Executor, optional
            Where the work on images runs, such as a cluster that can reach the files. By default, on threads.

        Returns
        -------
        Dataset
            This data set.

        Examples
        --------
        >>> len(fl.from_arrays(x=[1, 2]).prepare())
        2
        """
        for column, rows in self._sources.values():
            column.prepare(np.arange(len(column)) if rows is None else np.unique(rows), executor)
            if column.is_unread:
                column.take(np.arange(min(len(column), 1)))
        return self

    def with_source(self, name: str, source: Source) -> "Dataset":
        """Add or replace a column whose storage has its own row map.

        Parameters
        ----------
        name : str
            Of the column.
        source : Source
            What `source` returns, for a data set of this length.

        Returns
        -------
        Dataset
            A view.

        Examples
        --------
        >>> data = fl.from_arrays(x=[1, 2])
        >>> data.with_source("next", data.subset([1, 0]).source("x")).column("next").tolist()
        [2, 1]
        """
        return self._view({**self._sources, name: source}, self._index)

    def _view(self, sources: dict[str, Source], index: Source) -> "Dataset":
        view = object.__new__(Dataset)
        view._sources, view._index = sources, index
        view._length = len(index.column if index.rows is None else index.rows)
        return view


def from_arrays(**columns: ArrayLike | Column) -> Dataset:
    """Make a data set of arrays, memory maps, tensors or lists. Arrays are not copied, and never written to.

    Parameters
    ----------
    **columns : array-like or column
        One value a row. ``image`` is (N, H, W, C), (N, H, W) or a list of images of any sizes, and a ``mask``
        beside it moves with it, as does a ``label``, ``target`` or ``seg`` of its height and width. Lists of
        unequal length are ragged. `Images`, `Masks`, `Boxes` and `Keypoints` make columns of those kinds under
        any name.

    Returns
    -------
    Dataset
        With the columns in the order given.

    Examples
    --------
    >>> fl.from_arrays(image=np.zeros((100, 28, 28), np.uint8), label=np.arange(100) % 10)
    Dataset(100 rows; image: uint8 28x28; label: int64)
    """
    return Dataset(columns)
