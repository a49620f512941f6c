"""Dataset: named columns of equal length, and views of them."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import as_column, checked_rows, with_kind_of_name
from feedline.columns.column import PICTURES, Column, Source
from feedline.errors import suggestion, whole_number
from feedline.records import record_type

if TYPE_CHECKING:
    from concurrent.futures import Executor

INDEX = "index"


class Dataset:
    """Finite, random-access and immutable. Views share the data of their parent.

    Besides its own columns, each data set has `"index"`: the row's number in the source that it is a view of.
    """

    def __init__(self, columns: Mapping[str, Any]) -> None:
        """`columns` maps names to Columns or array-likes."""
        if not columns:
            raise ValueError("a data set needs a column, as in from_arrays(image=x, label=y)")
        has_image = "image" in columns
        self._hold(
            {name: Source(as_column(name, values, has_image), None) for name, values in columns.items()}
        )

    @classmethod
    def of_sources(cls, sources: Mapping[str, Source]) -> "Dataset":
        """A data set of columns that may each have their own row map. Its index counts from 0."""
        dataset = object.__new__(cls)
        dataset._hold(sources)
        return dataset

    def _hold(self, sources: Mapping[str, Source]) -> None:
        lengths = {name: len(column if rows is None else rows) for name, (column, rows) in sources.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"columns must be of equal length, but have {lengths}")
        self._sources = _taken_in(sources, sources)
        self._length = next(iter(lengths.values()))
        self._index = Source(_RowNumbers(self._length), None)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Any:
        """One row as a named tuple, with the image decoded and (H, W, C)."""
        if not hasattr(row, "__index__") or np.ndim(row):
            raise TypeError(f"a data set takes one row number, not {row!r}: use subset(rows) or column(name)")
        row = operator.index(row)
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for a data set of {len(self):,} rows")
        place = np.array([row % len(self)])
        values = {
            name: source.column.item(int(source.locate(place)[0])) for name, source in self._sources.items()
        }
        for name, (column, _) in self._sources.items():
            if column.kind in ("image", "paired"):
                values[name] = np.atleast_3d(values[name])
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
        return tuple(self._sources)

    @property
    def classes(self) -> list[str] | None:
        """The names of the labels, by id, where they are known."""
        named = {name: column.classes for name, (column, _) in self._sources.items() if column.classes}
        usual = [name for name in ("label", "labels", "mask") if name in self._sources]
        names = named.get(usual[0]) if usual else next(iter(named.values())) if len(named) == 1 else None
        return None if names is None else list(names)

    def column(self, name: str) -> Array:
        """A whole column. It is read-only where it is the source's own memory."""
        column, rows = self.source(name)
        return column.whole() if rows is None else column.take(rows)

    def source(self, name: str) -> Source:
        """The storage behind a column, for code that reads it piece by piece."""
        if name in self._sources:
            return self._sources[name]
        if name == INDEX:
            return self._index
        raise KeyError(
            f"no column {name!r}: the data set has {list(self.columns)}.{suggestion(name, self.columns)}"
        )

    def subset(self, rows: Any) -> "Dataset":
        """The given rows, in their order: row numbers, a slice or a boolean mask."""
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

    def select(self, *names: str) -> "Dataset":
        """Only the named columns, in that order."""
        if not names:
            raise ValueError(f"select needs some of the columns {list(self.columns)}")
        return self._view({name: self.source(name) for name in names}, self._index)

    def with_column(self, name: str, values: Any, classes: Sequence[str] | None = None) -> "Dataset":
        """With a column added or replaced. It keeps the dtype given.

        `classes` names the new ids. Without it, whole numbers keep the names of the column they replace.
        """
        old = self._sources[name].column if name in self._sources else None
        was_picture = old is not None and old.kind in PICTURES and not isinstance(values, Column)
        column = as_column("image" if was_picture else name, values, _image_of(self._sources) is not None)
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
        return self._view(_taken_in(sources, sources if name == "image" else [name]), self._index)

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
        >>> fl.from_arrays(image=np.zeros((2, 4, 4, 3), np.uint8), label=[0, 1]).rename(image="pixel_values").columns
        ('pixel_values', 'label')
        """
        sources = {**self._sources, **{old: self.source(old) for old in names}}
        renamed = {names.get(old, old): source for old, source in sources.items()}
        if len(renamed) < len(sources):
            new = [names.get(old, old) for old in sources]
            raise ValueError(f"two columns would be named {max(new, key=new.count)!r}: rename the other too")
        return self._view(
            _taken_in(renamed, renamed if "image" in names.values() else names.values()), self._index
        )

    def resized(self, max_side: int) -> "Dataset":
        """With images shrunk, as they are read, until their longer side is `max_side`. This loses detail."""
        from feedline.columns.resized import ResizedImages

        column, rows = self.source("image")
        return self.with_source(
            "image", Source(ResizedImages(column, whole_number("max_side", max_side, 1)), rows)
        )

    def prepare(self, executor: "Executor | None" = None) -> "Dataset":
        """Build the JPEG seek index now, rather than during the first epoch. Returns the data set itself.

        The work runs on threads, or on any `concurrent.futures` executor that can reach the files.
        """
        for column, rows in self._sources.values():
            column.prepare(np.arange(len(column)) if rows is None else np.unique(rows), executor)
        return self

    def with_source(self, name: str, source: Source) -> "Dataset":
        """`with_column` for storage that already has its own row map."""
        return self._view({**self._sources, name: source}, self._index)

    def _view(self, sources: dict[str, Source], index: Source) -> "Dataset":
        view = object.__new__(Dataset)
        view._sources, view._index = sources, index
        view._length = len(index.column if index.rows is None else index.rows)
        return view


def from_arrays(**columns: Any) -> Dataset:
    """A data set over arrays, memory maps, tensors or lists. Arrays are not copied, and never written to.

    Images are (N, H, W, C) or (N, H, W), or a list of images of any sizes.
    """
    return Dataset(columns)


def _image_of(sources: Mapping[str, Source]) -> Source | None:
    """The picture whose geometry the others follow."""
    images = [source for source in sources.values() if source.column.kind == "image"]
    return sources.get("image") or next(iter(images), None)


def _taken_in(sources: Mapping[str, Source], new: Iterable[str]) -> dict[str, Source]:
    """With the `new` columns of the kinds that their names imply, and placed on the image."""
    held, has_image = dict(sources), _image_of(sources) is not None
    for name in new:
        held[name] = held[name]._replace(column=with_kind_of_name(name, held[name].column, has_image))
    image = _image_of(held)
    for name in new:
        if image is not None and held[name].rows is None:
            held[name] = Source(held[name].column.on_image(image), None)
    return held


class _RowNumbers(Column):
    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)

    def take(self, rows: Array) -> Array:
        return rows.astype(np.int64)
