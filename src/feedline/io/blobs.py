"""Where encoded images come from: files, tar members, Parquet cells or remote objects."""

from abc import ABC, abstractmethod

from feedline.aliases import Array
from feedline.io.packed import Packed


class Blobs(ABC):
    """One byte string a row, by random access, from any thread. Rows arrive as int64 and in range."""

    @property
    def blocks(self) -> Array | None:
        """Rising row offsets, from 0 to the length, of the runs of rows that are stored together."""
        return None

    def prefetch(self, rows: Array) -> None:  # noqa: B027
        """Start fetching `rows`, which will soon be read. It does not wait."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Array) -> Packed:
        """The bytes of `rows`, which may repeat; `Packed.of` makes the result from a list.

        A row that cannot be read gets a DataError that names it, in place of its bytes.
        """

    @abstractmethod
    def describe(self, row: int) -> str:
        """How an error names the row: its file, and its member or cell."""

    @abstractmethod
    def identity(self) -> object:
        """Names the seek index on disk, by a `repr` that is the same in every process: a path or URL, say.

        It need not change with the data: each entry is checked against the bytes that `read` returns.
        """

    def keys(self, rows: Array) -> Array:
        """The int64 under which the index files each row. Override it where row numbers may shift."""
        return rows

    def excerpt(self, rows: Array) -> "Blobs | None":
        """Just `rows`, under the same keys, where that is cheaper to send to a process than the column."""
        return None
