"""Whether batches that were made for a client ahead of its turn still show its data.

A loop may edit the data for each client, as it does with pseudo-labels. Beginning each client's batches only
at its turn would always be right, but makes rounds of small clients several times slower.
"""

from collections.abc import Sequence

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, Source
from feedline.columns.dense import DenseColumn
from feedline.engine.engine import Engine
from feedline.native.jit import kernel

# Checking more than this takes longer than beginning a client's batches anew.
_MOST_BYTES_A_CLIENT = 1 << 22


class Edits:
    """Since it was made, to the rows of a cohort's members. What cannot be checked counts as edited."""

    def __init__(self, engine: Engine, rows: Sequence[Array]) -> None:
        self._rows = rows
        self._sources = [source for source in engine.sources.values() if source.column.editable]
        is_cheap = all(_is_cheap_to_check(column, max(map(len, rows))) for column, _ in self._sources)
        self._are_found = len(rows) == 1 or engine.pipeline.calls_python or not is_cheap
        self._checksums = [] if self._are_found else [self._checksums_of(own) for own in rows]

    def may_reach(self, member: int) -> bool:
        """Once one is found, all later members count too: an edit that was undone may be in their batches."""
        self._are_found = self._are_found or self._checksums[member] != self._checksums_of(self._rows[member])
        return self._are_found

    def _checksums_of(self, rows: Array) -> list[int]:
        return [_checksum_of(source, rows) for source in self._sources]


def _is_cheap_to_check(column: Column, rows: int) -> bool:
    if not isinstance(column, DenseColumn) or column.dtype.hasobject or not column.array.flags.c_contiguous:
        return False
    return rows * column.array[:1].nbytes <= _MOST_BYTES_A_CLIENT


def _checksum_of(source: Source, rows: Array) -> int:
    column = source.column
    assert isinstance(column, DenseColumn)
    column.check()
    stored = column.array.reshape(len(column), -1).view(np.uint8)
    return _checksum(stored if stored.shape[1] % 4 else stored.view(np.uint32), source.locate(rows))


@kernel
def _checksum(words: Array, rows: Array) -> int:
    """Every word has a weight of its own, so values that change places show too."""
    total = np.uint64(0)
    for row in rows:
        own, weighted = words[row], np.uint64(0)
        for place in range(len(own)):
            weighted += np.uint64(own[place]) * np.uint64(np.uint32((2 * place + 1) * 0x9E3779B1))
        total = total * np.uint64(0x9E3779B97F4A7C15) + weighted
    return int(total)
