"""Where encoded images come from: files, tar members, Parquet cells or remote objects."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from feedline.aliases import Array
from feedline.errors import DataError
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

    def excerpt(self, rows: Array) -> "Blobs | None":
        """Just `rows`, where that is cheaper to send to a process than the column."""
        return None


class InMemory(Blobs):
    """Files that are already bytes, with None for a missing one. `names` are their paths, where known."""

    def __init__(self, files: Sequence[bytes | None], names: Sequence[str | None] | None = None) -> None:
        self._files, self._names = files, names

    def __len__(self) -> int:
        return len(self._files)

    def read(self, rows: Array) -> Packed:
        files = [(row, self._files[row]) for row in rows.tolist()]
        return Packed.of(
            [DataError(f"{self.describe(row)} has no image") if file is None else file for row, file in files]
        )

    def describe(self, row: int) -> str:
        return (None if self._names is None else self._names[row]) or f"row {row}"
