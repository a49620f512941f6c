"""Counter-based random numbers: each is a hash of where it is used, so none depends on another.

Stored loader states and partitions rely on these values. The tests pin them; do not change them.
"""

import hashlib

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import brief_kernel, helper, kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_FEISTEL_ROUNDS = 8
# A Feistel network on fewer bits than this is visibly biased.
_FEWEST_BITS = 8


def stream(*parts: int | str) -> np.uint64:
    """The key of the stream named by `parts`, such as a seed, a purpose and an epoch."""
    name = repr([str(part) if isinstance(part, str) else int(part) for part in parts])
    return np.uint64(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little"))


@helper
def bits(key: np.uint64, counter: int | np.uint64) -> np.uint64:
    """Inside a kernel: 64 random bits, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    value = key + (np.uint64(counter) + np.uint64(1)) * _GOLDEN_RATIO
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@helper
def uniform(key: np.uint64, counter: int) -> float:
    """Inside a kernel: a float64 in [0, 1)."""
    return float(np.int64(bits(key, counter) >> np.uint64(11))) * 2.0**-53


def keys_at(key: np.uint64, positions: Array) -> Array:
    """A uint64 key of its own for each int64 position in a stream."""
    keys = np.empty(len(positions), np.uint64)
    _fill_keys(key, positions, keys)
    return keys


def uniforms_at(key: np.uint64, positions: Array) -> Array:
    """A float64 in [0, 1) for each int64 position in a stream."""
    return (keys_at(key, positions) >> np.uint64(11)) * 2.0**-53


def draws(keys: Array, purpose: np.uint64, count: int) -> Array:
    """(count, len(keys)) float64 in [0, 1): the first draws that each key makes for `purpose`."""
    values = np.empty((count, len(keys)))
    _fill_draws(keys, purpose, values)
    return values


def shuffled(key: np.uint64, length: int, positions: Array | None = None) -> Array:
    """The entries at `positions` (by default all) of a random permutation of 0..length-1.

    The cost is that of the entries asked for, so no rank ever holds the order of a whole epoch.
    """
    entries = np.arange(length) if positions is None else positions.astype(np.int64)
    if len(entries) and not 0 <= entries.min() <= entries.max() < length:
        raise IndexError(f"positions must lie in 0..{length - 1}")
    width = max((int(length) - 1).bit_length(), _FEWEST_BITS)
    # Where the network has few inputs, working out all of them costs less than its rounds for each entry.
    inputs = _FEISTEL_ROUNDS << (width + 1) // 2
    _permute(key, length, width, entries, keys_at(key, np.arange(inputs if inputs <= len(entries) else 0)))
    return entries


def shuffled_each(keys: Array, lengths: Array, positions: Array) -> Array:
    """`shuffled` where every position has a key and a length of its own, and lies within that length."""
    entries = positions.astype(np.int64)
    _permute_each(keys, lengths, entries, np.empty(0, np.uint64))
    return entries


def keys_each(keys: Array, positions: Array) -> Array:
    """`keys_at` where every position has a key of its own."""
    derived = np.empty(len(positions), np.uint64)
    _fill_keys_each(keys, positions, derived)
    return derived


@brief_kernel
def _fill_keys_each(keys: Array, positions: Array, derived: Array) -> None:
    for i in range(len(positions)):
        derived[i] = bits(keys[i], positions[i])


@kernel
def _permute_each(keys: Array, lengths: Array, entries: Array, known: Array) -> None:
    for i in range(len(entries)):
        width = _FEWEST_BITS
        while 1 << width < lengths[i]:
            width += 1
        entries[i] = _encrypt(keys[i], width, entries[i], known)
        while entries[i] >= lengths[i]:
            entries[i] = _encrypt(keys[i], width, entries[i], known)


@brief_kernel
def _fill_keys(key: np.uint64, positions: Array, keys: Array) -> None:
    for i in range(len(positions)):
        keys[i] = bits(key, positions[i])


@brief_kernel
def _fill_draws(keys: Array, purpose: np.uint64, values: Array) -> None:
    for draw in range(values.shape[0]):
        for i in range(len(keys)):
            values[draw, i] = uniform(keys[i] ^ purpose, draw)


@kernel
def _permute(key: np.uint64, length: int, width: int, entries: Array, known: Array) -> None:
    """Encrypt each entry as a number of `width` bits, again and again until it falls below `length`."""
    for i in range(len(entries)):
        entries[i] = _encrypt(key, width, entries[i], known)
    for i in range(len(entries)):
        while entries[i] >= length:
            entries[i] = _encrypt(key, width, entries[i], known)


@helper
def _encrypt(key: np.uint64, width: int, value: int, known: Array) -> int:
    low_bits = width // 2
    low_mask, high_mask = (1 << low_bits) - 1, (1 << (width - low_bits)) - 1
    low, high = value & low_mask, value >> low_bits
    for turn in range(0, _FEISTEL_ROUNDS, 2):
        high = (high + _round(key, low * _FEISTEL_ROUNDS + turn, known)) & high_mask
        low = (low + _round(key, high * _FEISTEL_ROUNDS + turn + 1, known)) & low_mask
    return (high << low_bits) | low


@helper
def _round(key: np.uint64, counter: int, known: Array) -> int:
    return int(np.int64(known[np.uint64(counter)] if len(known) else bits(key, counter)))
