"""One round of Huffman decoding: every lane takes up to eight codes from its own part of the stream.

A *place* numbers coefficients in coded order. An MCU has 512 places, and its blocks take the last of them.
A *token* is an int32: the low 16 bits of a coefficient's place, and below them its value. A lane that cannot
go on repeats a zero for its next place, which later tokens overwrite. So no step needs a branch.
"""

import numpy as np

from feedline.codecs.jpeg.huffman import entry_place
from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import (
    flag_bits,
    greatest,
    high_halves,
    least,
    least_unsigned,
    load_lanes,
    look_up,
    low_halves,
    shift_down,
    transposed,
    viewed,
    words_at,
)
from feedline.native.vector_math import where
from feedline.native.vectors import Vector, load, store

LANE_COUNT = 64
STEPS = 8
"""The tokens that a lane logs in a round."""
MCU_PLACES = 512
MOST_ROUNDS = 1024
LOG_PITCH = STEPS * MOST_ROUNDS + 80
"""Tokens from one lane's log to the next. A power of two would crowd them into one set of the cache."""
WINDOW = 57
"""The bits that eight bytes hold from any bit of the first."""

# The state has a row of LANE_COUNT int32s for each of these. A lane stands at bit POSITION, before the
# coefficient at PLACE, and takes no code that reaches past bit LIMIT. The other rows last for one round.
POSITION, PLACE, LIMIT, _HIGH, _LOW, _ENTRIES, _SHORTS = range(0, 7 * LANE_COUNT, LANE_COUNT)
_TOKENS = _SHORTS + 2 * LANE_COUNT
STATE_LENGTH = _TOKENS + STEPS * LANE_COUNT
# What fits in 16 bits is kept so, with the lanes of two groups in one vector, which halves the work on it.
_SHORT_PLACE, _LEFT, _UNUSED, _ENTRY = range(0, 4 * LANE_COUNT, LANE_COUNT)
_GROUP = 8

Coding = tuple[int, int, int]
"""The two numbers from `build_tables`, and the first place of an MCU."""


@routine
def run_rounds(
    stream: Span,
    tables: Span,
    coding: Coding,
    state: Span,
    trail: Span,
    log: Span,
    round: int,
    last: int,
    busy: int,
) -> tuple[int, int]:
    """Go on from `round` to `last`, or until a lane is stuck. Returns the next round and the stuck lanes.

    `busy` has a bit for each lane that matters. `trail` gets the POSITION and PLACE rows as they are before
    each round.
    """
    shorts, stuck = span_at(address_of(state, _SHORTS), 4 * LANE_COUNT, np.int16), 0
    while not stuck and round < last:
        for first in range(0, LANE_COUNT, 2 * _GROUP):
            _begin(stream, coding, state, shorts, first, trail, 2 * LANE_COUNT * round)
        # A step is one long chain, so groups take turns, and each is looked up a turn ahead.
        _look_up(tables, state, shorts, 0)
        for turn in range(0, STEPS * LANE_COUNT, 2 * _GROUP):
            _look_up(tables, state, shorts, (turn + 2 * _GROUP) & (LANE_COUNT - 1))
            _step(coding, state, shorts, turn & (LANE_COUNT - 1), _TOKENS + turn)
        for first in range(0, LANE_COUNT, _GROUP):
            stuck |= _finish(state, shorts, first, log, STEPS * round) << first
        round, stuck = round + 1, stuck & busy
    return round, stuck


@helper
def _group(state: Span, index: int) -> Vector:
    return load_lanes(state, index, _GROUP)


@helper
def _begin(stream: Span, coding: Coding, state: Span, shorts: Span, first: int, trail: Span, at: int) -> None:
    one, other = _refill(stream, state, first, trail, at), _refill(stream, state, first + _GROUP, trail, at)
    left, place = low_halves(one[1], other[1]), low_halves(one[2], other[2])
    store(shorts, _LEFT + first, left)
    store(shorts, _UNUSED + first, left)
    store(shorts, _SHORT_PLACE + first, place)
    bits = high_halves(one[0], other[0])
    store(shorts, _ENTRY + first, entry_place(bits, place & (MCU_PLACES - 1), coding[0], coding[1]))


@helper
def _refill(stream: Span, state: Span, first: int, trail: Span, at: int) -> tuple[Vector, Vector, Vector]:
    """Returns a group's next 32 bits, how many bits it may take in this round, and its places."""
    position, place = _group(state, POSITION + first), _group(state, PLACE + first)
    store(trail, at + POSITION + first, position)
    store(trail, at + PLACE + first, place)
    high, low = words_at(stream, state, POSITION + first, position)
    spent = position & 7
    high = (high << spent) | shift_down(shift_down(low, 1), 31 - spent)
    store(state, _HIGH + first, high)
    store(state, _LOW + first, low << spent)
    return high, least(_group(state, LIMIT + first) - position, WINDOW), place


@helper
def _look_up(tables: Span, state: Span, shorts: Span, first: int) -> None:
    places = span_at(address_of(shorts, _ENTRY + first), 2 * _GROUP, np.uint16)
    for half in range(2):
        store(state, _ENTRIES + first + half * _GROUP, look_up(tables, places, half, _group(state, 0)))


@helper
def _step(coding: Coding, state: Span, shorts: Span, first: int, tokens: int) -> None:
    """Two groups each take a code, and leave their tokens in the state from `tokens` on."""
    entry, taken, high = _take_code(state, first)
    other_entry, other_taken, other_high = _take_code(state, first + _GROUP)
    counts, mask = low_halves(entry, other_entry), high_halves(entry, other_entry)
    # Once a lane has run out of bits, `left` stays negative, and what is in its window no longer matters.
    left = load(shorts, _LEFT + first) - (counts & 0xFF)
    store(shorts, _LEFT + first, left)
    store(shorts, _UNUSED + first, least_unsigned(load(shorts, _UNUSED + first), left))
    going = (left >> 15) ^ -1

    value = low_halves(taken, other_taken) & mask
    value = (value - where(mask - value > value, mask, 0)) & going
    # A run that overshoots its block ends on the last coefficient, as it does in libjpeg-turbo.
    place = load(shorts, _SHORT_PLACE + first)
    place = place + least(shift_down(counts, 8) & going, (place ^ -1) & 63)
    values, places = viewed(value, np.int32), viewed(place, np.int32)
    store(state, tokens, viewed(low_halves(values, places), np.int32))
    store(state, tokens + _GROUP, viewed(high_halves(values, places), np.int32))

    place = place - going
    within = greatest(place & (MCU_PLACES - 1), coding[2])
    store(shorts, _ENTRY + first, entry_place(high_halves(high, other_high), within, coding[0], coding[1]))
    store(shorts, _SHORT_PLACE + first, (place & -MCU_PLACES) | within)


@helper
def _take_code(state: Span, first: int) -> tuple[Vector, ...]:
    """Move a group's window on by a code and its value. Returns the entries, those bits, and the next 32."""
    high, low = _group(state, _HIGH + first), _group(state, _LOW + first)
    entry = _group(state, _ENTRIES + first)
    used = entry & 31
    # With `|`, LLVM would make this a funnel shift, which takes AVX2 more instructions.
    following = (high << used) ^ shift_down(low, 32 - used)
    store(state, _HIGH + first, following)
    store(state, _LOW + first, low << used)
    return entry, shift_down(high, 32 - used), following


@helper
def _finish(state: Span, shorts: Span, first: int, log: Span, at: int) -> int:
    """Returns a bit for each lane that has come to its limit, or to bits that are no code."""

    def widened(row: int) -> Vector:
        both = viewed(load(shorts, row + (first & -2 * _GROUP)), np.int32)
        return (both if first & _GROUP else both << 16) >> 16

    def tokens(step: int) -> Vector:
        return _group(state, _TOKENS + step * LANE_COUNT + first)

    position, place = _group(state, POSITION + first), _group(state, PLACE + first)
    room = _group(state, LIMIT + first) - position
    taken = least(room, WINDOW) - widened(_UNUSED)
    store(state, POSITION + first, position + taken)
    store(state, PLACE + first, place + ((widened(_SHORT_PLACE) - place) & 0xFFFF))
    rows = transposed(
        (tokens(0), tokens(1), tokens(2), tokens(3), tokens(4), tokens(5), tokens(6), tokens(7))
    )
    for lane in range(_GROUP):
        store(log, (first + lane) * LOG_PITCH + at, rows[lane])
    return flag_bits((taken == 0) | ((widened(_LEFT) < 0) & (room < WINDOW + 1)))
