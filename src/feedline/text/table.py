"""A hash table from tokens to their numbers, which compiled code can search."""

import secrets
from collections.abc import Sequence

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import StringColumn
from feedline.native.jit import helper, kernel
from feedline.order.streams import bits
from feedline.text.slices import SLACK, Slices, whole

ABSENT = -1
_FEWEST_SLOTS = 1024
_BLOCK = 256


class TokenTable:
    """Numbers tokens in the order they are added. `find` may be called from many threads at once."""

    def __init__(self, tokens: Sequence[str] = ()) -> None:
        # The numbers do not depend on the key. It is secret so that no text can be made to collide.
        self._key = np.uint64(secrets.randbits(64))
        self._allocate(len(tokens), 0)
        self.add(slices_of(tokens))

    def __len__(self) -> int:
        return self._count

    def tokens(self) -> list[str]:
        return StringColumn(self._spelling, self._offsets[: self._count + 1]).whole().tolist()

    def find(self, slices: Slices) -> Array:
        """The int64 number of each token, or ABSENT."""
        numbers = np.empty(len(slices.starts), np.int64)
        self._search(slices, numbers, 0, add=False)
        return numbers

    def add(self, slices: Slices) -> Array:
        """The int64 number of each token. New ones get the next numbers."""
        numbers = np.empty(len(slices.starts), np.int64)
        done, self._count = self._search(slices, numbers, 0, add=True)
        while done < len(numbers):
            known = Slices(self._spelling, self._offsets[: self._count], self._offsets[1 : self._count + 1])
            wanted = self._offsets[self._count] + slices.stops[done] - slices.starts[done]
            self._allocate(self._count, int(wanted))
            self.add(known)
            done, self._count = self._search(slices, numbers, done, add=True)
        return numbers

    def _allocate(self, tokens: int, letters: int) -> None:
        """Start empty, with room to spare for that many tokens and bytes."""
        slots = max(_FEWEST_SLOTS, 1 << (2 * tokens).bit_length())
        self._slots = np.zeros((slots, 3), np.uint64)
        self._offsets = np.zeros(slots // 2 + 1, np.int64)
        self._spelling = np.zeros(max(2 * letters, 8 * slots) + SLACK, np.uint8)
        self._count = 0

    def _search(self, slices: Slices, numbers: Array, first: int, add: bool) -> tuple[int, int]:
        # One layout of array, whatever made the slices, is one kernel to compile.
        starts, stops = (
            np.ascontiguousarray(slices.starts[first:]),
            np.ascontiguousarray(slices.stops[first:]),
        )
        table = (self._key, self._slots, self._offsets, self._spelling, self._count)
        done, count = _number(slices.data, _eights(slices.data), starts, stops, *table, add, numbers[first:])
        return first + done, count


def slices_of(tokens: Sequence[str]) -> Slices:
    column = StringColumn.of(tokens)
    return whole(column.data, column.offsets)


def _eights(data: Array) -> Array:
    """Item i is the eight bytes from `data[i]` on."""
    return np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))


@kernel
def _number(
    data: Array,
    eights: Array,
    starts: Array,
    stops: Array,
    key: np.uint64,
    slots: Array,
    offsets: Array,
    spelling: Array,
    count: int,
    add: bool,
    numbers: Array,
) -> tuple[int, int]:
    """Return how many tokens were numbered before the table filled up, and how many it now holds.

    A slot is a token's `_summary`, then its length and its number + 1 in 32 bits each. Up to 16 bytes, the
    summary is the token itself, so nearly every word is found without a loop over its letters.
    """
    last_slot = np.uint64(len(slots) - 1)
    ahead = np.zeros((_BLOCK, 4), np.uint64)
    for token in range(len(starts)):
        place = token % _BLOCK
        if place == 0:
            _look_ahead(key, eights, starts[token : token + _BLOCK], stops[token:], slots, ahead)
        start, length = starts[token], stops[token] - starts[token]
        head, tail, slot = ahead[place, 0], ahead[place, 1], ahead[place, 2]
        while True:
            entry = np.int64(slots[slot, 2])
            number = (entry & 0xFFFFFFFF) - 1
            if entry == 0:
                break
            alike = (slots[slot, 0] == head) & (slots[slot, 1] == tail) & (entry >> 32 == length)
            if alike and (length <= 16 or _same(data, start, spelling, offsets[number], length)):
                break
            slot = (slot + np.uint64(1)) & last_slot
        if number == ABSENT and add:
            end = offsets[count] + length
            if count + 1 == len(offsets) or end + SLACK > len(spelling):
                return token, count
            for letter in range(length):
                spelling[offsets[count] + letter] = data[start + letter]
            number, count = np.int64(count), count + 1
            offsets[count] = end
            slots[slot, 0], slots[slot, 1], slots[slot, 2] = head, tail, length << 32 | count
        numbers[token] = number
    return len(starts), count


@helper
def _look_ahead(
    key: np.uint64, eights: Array, starts: Array, stops: Array, slots: Array, ahead: Array
) -> None:
    """Note summaries and first slots, and read those: with no branch waiting, the cache misses overlap."""
    for token in range(len(starts)):
        length = stops[token] - starts[token]
        head, tail = _summary(key, eights, starts[token], length)
        ahead[token, 0], ahead[token, 1] = head, tail
        ahead[token, 2] = (bits(bits(key, head), tail) + np.uint64(length)) & np.uint64(len(slots) - 1)
    for token in range(len(starts)):
        ahead[token, 3] = slots[ahead[token, 2], 0] ^ slots[ahead[token, 2], 2]


@helper
def _summary(key: np.uint64, eights: Array, start: int, length: int) -> tuple[np.uint64, np.uint64]:
    """The first eight bytes, and the next eight mixed with a hash of any beyond them."""
    tail = _leading(eights[np.uint64(start + 8)], length - 8)
    for place in range(16, length, 8):
        tail = bits(bits(key, tail), _leading(eights[np.uint64(start + place)], length - place))
    return _leading(eights[np.uint64(start)], length), tail


@helper
def _leading(eight: np.uint64, count: int) -> np.uint64:
    """All but the first `count` bytes are shifted out: in two steps, since a shift of 64 is undefined."""
    half = np.uint64(32 - 4 * min(max(count, 0), 8))
    return eight << half << half


@helper
def _same(left: Array, left_start: int, right: Array, right_start: int, length: int) -> bool:
    for letter in range(length):
        if left[np.uint64(left_start + letter)] != right[np.uint64(right_start + letter)]:
            return False
    return True
