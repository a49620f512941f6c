"""Many serialised `tf.train.Example` messages at once, without TensorFlow or protobuf.

Example {1: Features}, Features {1: repeated entry}, entry {1: key, 2: Feature}, Feature {kind: list}, and
list {1: repeated value}, where numbers are usually packed.
"""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import helper, kernel
from feedline.read.fields import MOST_FIELDS

BYTES, FLOATS, INTEGERS = 1, 2, 3
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_EXAMPLE, _KEY_START, _KEY_STOP, _KIND, _START, _STOP = range(6)


class Feature(NamedTuple):
    kind: int
    """BYTES, FLOATS or INTEGERS; 0 if no example has a value."""
    values: Array
    """Those of all examples, end to end: uint8, float32 or int64."""
    lengths: Array


class BadExampleError(Exception):
    def __init__(self, example: int, fault: str) -> None:
        self.example, self.fault = example, fault


def parse_examples(messages: list[bytes]) -> dict[str, Feature]:
    """Every feature by name. Each example must have them all, and at most one byte string in each."""
    data = np.frombuffer(b"".join(messages), np.uint8)
    ends = np.cumsum(np.fromiter(map(len, messages), np.int64, len(messages)))
    # An entry takes at least two bytes. Pages that the kernel does not reach cost nothing.
    entries = np.empty((len(data) // 2 + 1, 6), np.int64)
    count = _find_entries(data, ends, entries)
    if count < 0:
        raise BadExampleError(~count, "is not a tf.train.Example")
    entries = entries[:count]
    features: dict[str, Feature] = {}
    while len(entries):
        if len(features) == MOST_FIELDS:
            raise BadExampleError(entries[0, _EXAMPLE], f"has over {MOST_FIELDS} features")
        key = data[entries[0, _KEY_START] : entries[0, _KEY_STOP]]
        name = key.tobytes().decode(errors="replace")
        matches = _has_key(data, entries, key)
        features[name] = _feature(data, entries[matches], len(messages), name)
        entries = entries[~matches]
    return dict(sorted(features.items()))


def _feature(data: Array, entries: Array, examples: int, name: str) -> Feature:
    if len(odd := np.flatnonzero(np.bincount(entries[:, _EXAMPLE], minlength=examples) != 1)):
        raise BadExampleError(odd[0], f"lacks or repeats the feature {name!r}, which others have once")
    kind = int(entries[:, _KIND].max())
    if len(odd := np.flatnonzero((entries[:, _KIND] != kind) & (entries[:, _KIND] != 0))):
        raise BadExampleError(odd[0], f"has another type of {name!r} than others")
    room = int((entries[:, _STOP] - entries[:, _START]).sum())
    raw, integers = np.empty(room, np.uint8), np.empty(room, np.int64)
    lengths = np.empty(examples, np.int64)
    count = _read_values(data, entries, kind, raw, integers, lengths)
    if count < 0:
        raise BadExampleError(~count, f"has a damaged {name!r}, or more than one string in it")
    if kind == FLOATS:
        return Feature(kind, raw[:count].view("<f4"), lengths // 4)
    return Feature(kind, (integers if kind == INTEGERS else raw)[:count], lengths)


@helper
def _varint(data: Array, place: int, stop: int) -> tuple[int, int]:
    """The value and the place after it, which is past `stop` if it is cut short."""
    value, shift = 0, 0
    while place < stop and shift < 64:
        byte = int(data[np.uint64(place)])
        value |= (np.int64(byte) & 0x7F) << shift  # type: ignore[assignment]
        place += 1
        if byte < 0x80:
            return value, place
        shift += 7
    return 0, stop + 1


@helper
def _field(data: Array, place: int, stop: int) -> tuple[int, int, int, int]:
    """A field's number and wire type, and where its payload starts and ends: past `stop` if damaged."""
    tag, start = _varint(data, place, stop)
    wire, end = tag & 7, stop + 1
    if wire == _VARINT:
        _, end = _varint(data, start, stop)
    elif wire == _DELIMITED:
        size, start = _varint(data, start, stop)
        if 0 <= size <= stop:
            end = start + size
    elif wire in (_FIXED32, _FIXED64):
        end = start + (4 if wire == _FIXED32 else 8)
    return tag >> 3, wire, start, end


@helper
def _read_entry(data: Array, place: int, stop: int, entry: Array) -> bool:
    entry[_KEY_START:] = 0
    while place < stop:
        number, wire, start, place = _field(data, place, stop)
        if place > stop or wire != _DELIMITED:
            return False
        if number == 1:
            entry[_KEY_START], entry[_KEY_STOP] = start, place
        elif number == 2 and start < place:
            kind, wire, start, end = _field(data, start, place)
            if end != place or wire != _DELIMITED or not BYTES <= kind <= INTEGERS:
                return False
            entry[_KIND], entry[_START], entry[_STOP] = kind, start, end
    return True


@kernel
def _find_entries(data: Array, ends: Array, entries: Array) -> int:
    """Fill `entries`, and return their count, or the complement of the number of a damaged example."""
    count, place = 0, 0
    for example, stop in enumerate(ends):
        while place < stop:
            number, wire, inner, place = _field(data, place, stop)
            if place > stop or number != 1 or wire != _DELIMITED:
                return ~example
            while inner < place:
                number, wire, start, inner = _field(data, inner, place)
                is_entry = inner <= place and number == 1 and wire == _DELIMITED
                if not is_entry or not _read_entry(data, start, inner, entries[count]):
                    return ~example
                entries[count, _EXAMPLE] = example
                count += 1
    return count


@kernel
def _has_key(data: Array, entries: Array, key: Array) -> Array:
    matches = entries[:, _KEY_STOP] - entries[:, _KEY_START] == len(key)
    for row in range(len(entries)):
        for step in range(len(key) if matches[row] else 0):
            matches[row] &= data[entries[row, _KEY_START] + step] == key[step]
    return matches


@kernel
def _read_values(data: Array, entries: Array, kind: int, raw: Array, integers: Array, lengths: Array) -> int:
    """Decode one entry an example into `integers` or `raw`. Returns as `_find_entries` does."""
    count = 0
    for example in range(len(entries)):
        place, stop, first = entries[example, _START], entries[example, _STOP], count
        while place < stop:
            number, wire, start, place = _field(data, place, stop)
            unpacked = _VARINT if kind == INTEGERS else _FIXED32 if kind == FLOATS else _DELIMITED
            if place > stop or number != 1 or wire not in (unpacked, _DELIMITED):
                return ~example
            if kind == INTEGERS:
                while start < place:
                    integers[count], start = _varint(data, start, place)
                    count += 1
                if start > place:
                    return ~example
            elif (place - start) % 4 if kind == FLOATS else place < stop:
                return ~example
            else:
                for step in range(place - start):
                    raw[np.uint64(count + step)] = data[np.uint64(start + step)]
                count += place - start
        lengths[example] = count - first
    return count
