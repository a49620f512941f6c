"""Tokenise a text of any size in pieces, and get the ids of the whole.

A subword tokenizer joins characters across line ends, and may treat the start of a text specially, so there
is no safe place to cut. The pieces therefore overlap, and are joined where their ids agree.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.io.parallel import in_order
from feedline.native.machine import usable_cpus

OVERLAP = 1 << 11
"""The characters that neighbouring pieces share."""
LONGEST_SEAMLESS = 1 << 22
"""The most characters that may go by without a place where two pieces agree."""
_MOST_THREADS = 16

Encode = Callable[[list[str]], list[list[int]]]


def ids_of_whole(pieces: Iterable[str], encode: Encode) -> Iterator[Array]:
    """What `encode` gives for all of `pieces` joined, a piece at a time."""

    def encoded(pair: tuple[str, str]) -> tuple[str, str, Array, Array]:
        shared, new = pair
        shared_ids, ids = (np.array(row, np.int64) for row in encode([shared, shared + new]))
        return shared, new, shared_ids, ids

    # The first `given` of the ids of `text` have already come from the piece before.
    text, ids, given = "", np.empty(0, np.int64), 0
    threads = min(usable_cpus(), _MOST_THREADS)
    for shared, new, shared_ids, next_ids in in_order(encoded, _overlapping(pieces), threads):
        seam = _seam(ids[given:], shared_ids, next_ids)
        if seam is not None:
            yield ids[given : len(ids) - len(shared_ids) + seam]
            text, ids, given = shared + new, next_ids, seam
            continue
        text += new
        if len(text) > LONGEST_SEAMLESS:
            raise DataError(
                f"the tokenizer finds no break in over {LONGEST_SEAMLESS:,} characters, near "
                f"{new[:20]!r}: put spaces or line ends in that part"
            )
        ids = np.array(encode([text])[0], np.int64)
    yield ids[given:]


def common_length(left: Array, right: Array) -> int:
    """How many leading values the two share."""
    length = min(len(left), len(right))
    differences = np.flatnonzero(left[:length] != right[:length])
    return int(differences[0]) if len(differences) else length


def _overlapping(pieces: Iterable[str]) -> Iterator[tuple[str, str]]:
    shared = ""
    for piece in pieces:
        yield shared, piece
        shared = (shared + piece[-OVERLAP:])[-OVERLAP:]


def _seam(before: Array, shared: Array, after: Array) -> int | None:
    """A place among the ids of the shared text, in the middle of a stretch on which all three agree."""
    start = len(shared) - common_length(before[::-1], shared[::-1])
    stop = common_length(shared, after)
    return (start + stop) // 2 if 2 * (stop - start) >= len(shared) else None
