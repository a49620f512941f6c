"""Pieces of a band of a stream, each decoded by one lane from a guess, and how they join.

Huffman codes fall into step by themselves. So a lane runs on into the next piece, until it stands at the same
bit and coefficient as that piece once did. From there on the two agree. The first piece starts from a known
state, so the chain of pieces that begins with it is exact.
"""

import numpy as np

from feedline.codecs.jpeg import cursor as c
from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg.lanes import LANE_COUNT, LIMIT, MCU_PLACES, PLACE, POSITION, WINDOW
from feedline.codecs.jpeg.work import PIECE_FIELDS, Work
from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at

# A piece is decoded by LANE from bit START, in the rounds from FIRST to LAST (NONE while it runs). At bit GOAL
# it is next compared with round MEETING of piece NEXT. In the chain, it counts from round JOINED on.
LANE, START, FIRST, LAST, GOAL, NEXT, MEETING, JOINED = range(8)
# It ended at END_BIT and END_PLACE, before marker MARKER. FLAW is the last round that ended at a flaw, and
# MARKED the last that ended at a marker. Its places are SHIFT short.
END_BIT, END_PLACE, MARKER, FLAW, MARKED, SHIFT = range(8, 14)
NONE = -1
_ROUNDS_BETWEEN_MEETINGS = 6


@helper
def piece_at(work: Work, number: int) -> Span:
    return span_at(address_of(work.pieces, number * PIECE_FIELDS), PIECE_FIELDS, work.pieces)


@helper
def state_before(work: Work, lane: int, round: int) -> tuple[int, int]:
    """The bit of the band and the place at which a lane stood."""
    at = 2 * LANE_COUNT * round + lane
    return np.int64(work.trail[at + POSITION]), np.int64(work.trail[at + PLACE])  # type: ignore[return-value]


@routine
def begin(header: Span, work: Work, number: int, lane: int, round: int, start: int) -> None:
    """Start a piece, on the guess that an MCU begins at bit `start`. It has yet to be aimed."""
    piece = piece_at(work, number)
    piece[LANE], piece[START], piece[FIRST] = lane, start, round
    piece[LAST] = piece[FLAW] = piece[MARKED] = NONE
    low, high, bit = 0, header[h.RESTARTS], work.cursor[c.ORIGIN] + start
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if work.markers[middle] > bit else (middle + 1, high)
    piece[MARKER], work.owners[lane] = low, number
    work.state[POSITION + lane], work.state[PLACE + lane] = start, work.cursor[c.FIRST_PLACE]


@routine
def aim(work: Work, piece: Span, following: int, end: int) -> None:
    """Make `piece` run on until it meets another, or with NONE to the band's `end`."""
    piece[NEXT], goal = following, end
    if following != NONE:
        other = piece_at(work, following)
        piece[MEETING], goal = other[FIRST], max(other[START], work.state[POSITION + piece[LANE]])
    _set_goal(work, piece, goal)


@helper
def is_finished(header: Span, work: Work, piece: Span, round: int, end: int) -> bool:
    """See why a piece's lane is stuck before `round`, and set it going again unless the piece is complete."""
    state, lane = work.state, piece[LANE]
    position, marker = state[POSITION + lane], work.markers[piece[MARKER]] - work.cursor[c.ORIGIN]
    if state[LIMIT + lane] - state_before(work, lane, round - 1)[0] > WINDOW:
        # Bits that are no code, which is common before a lane has fallen into step.
        piece[FLAW], state[POSITION + lane] = round - 1, position + 1
        return False
    if marker <= piece[GOAL]:
        _pass_marker(header, work, piece, round, marker)
        return False
    if piece[NEXT] == NONE:
        return True
    other = piece_at(work, piece[NEXT])
    meeting, last = piece[MEETING], round if other[LAST] == NONE else other[LAST]
    if meeting < last:
        bit, place = state_before(work, other[LANE], meeting)
        if bit == position and (place - state[PLACE + lane]) % MCU_PLACES == 0:
            return True
    while meeting + 1 < last:
        meeting = piece[MEETING] = min(meeting + _ROUNDS_BETWEEN_MEETINGS, last - 1)
        goal = state_before(work, other[LANE], meeting)[0]
        if goal > position:
            _set_goal(work, piece, goal)
            return False
    # It has overtaken the other piece without ever agreeing with it.
    aim(work, piece, other[NEXT], end)
    return False


@helper
def finish(work: Work, piece: Span, round: int) -> None:
    state, lane = work.state, piece[LANE]
    piece[LAST], piece[END_BIT], piece[END_PLACE] = round, state[POSITION + lane], state[PLACE + lane]
    state[LIMIT + lane] = piece[END_BIT]


@helper
def join(header: Span, work: Work) -> tuple[int, int]:
    """Follow the chain, give each piece its true places, and note in the cursor where it ends.

    Returns the rounds of all its pieces, or NONE at any flaw; and the round in which the last one ended.
    """
    cursor, piece, joined, rounds = work.cursor, piece_at(work, 0), 0, 0
    place = cursor[c.NEXT_PLACE]
    while True:
        shift = place - state_before(work, piece[LANE], joined)[1]
        if piece[FLAW] >= joined or (piece[MARKED] >= joined and piece[SHIFT] != shift):
            return NONE, NONE
        piece[JOINED], piece[SHIFT], place = joined, shift, piece[END_PLACE] + shift
        rounds += piece[LAST] - joined
        if piece[NEXT] == NONE:
            break
        piece, joined = piece_at(work, piece[NEXT]), piece[MEETING]
    cursor[c.REACHED], cursor[c.NEXT_PLACE] = cursor[c.ORIGIN] + piece[END_BIT], place
    cursor[c.NEXT_MARKER] = piece[MARKER]
    is_marker_overdue = header[h.INTERVAL] and place > _place_of_marker(header, work, piece[MARKER])
    return NONE if is_marker_overdue else rounds, piece[LAST]


@helper
def _set_goal(work: Work, piece: Span, goal: int) -> None:
    piece[GOAL] = goal
    work.state[LIMIT + piece[LANE]] = min(goal, work.markers[piece[MARKER]] - work.cursor[c.ORIGIN])


@helper
def _place_of_marker(header: Span, work: Work, number: int) -> int:
    return (number + 1) * header[h.INTERVAL] * MCU_PLACES + work.cursor[c.FIRST_PLACE]


@helper
def _pass_marker(header: Span, work: Work, piece: Span, round: int, marker: int) -> None:
    """Only padding may be left before a restart marker, and it must come after a whole interval of MCUs."""
    state, lane = work.state, piece[LANE]
    place = state[PLACE + lane] & -MCU_PLACES | work.cursor[c.FIRST_PLACE]
    shift = _place_of_marker(header, work, piece[MARKER]) - place
    is_whole = marker - state[POSITION + lane] < 8 and place == state[PLACE + lane]
    if not is_whole or (piece[MARKED] != NONE and shift != piece[SHIFT]):
        piece[FLAW] = round - 1
    piece[MARKED], piece[SHIFT], piece[MARKER] = round - 1, shift, piece[MARKER] + 1
    state[POSITION + lane], state[PLACE + lane] = marker, place
    _set_goal(work, piece, piece[GOAL])
