"""Turning a stream into tokens, a band at a time, with each band shared among the lanes."""

from feedline.codecs.jpeg import cursor as c
from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg import pieces as p
from feedline.codecs.jpeg.huffman import build_tables
from feedline.codecs.jpeg.lanes import (
    LANE_COUNT,
    LIMIT,
    LOG_PITCH,
    MCU_PLACES,
    MOST_ROUNDS,
    PLACE,
    POSITION,
    STEPS,
    run_rounds,
)
from feedline.codecs.jpeg.pieces import NONE, piece_at
from feedline.codecs.jpeg.stragglers import run_singly
from feedline.codecs.jpeg.stream import unstuff
from feedline.codecs.jpeg.work import MOST_PIECES, Work, coding_of
from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import lowest_bit

_BAND_BITS = 1 << 20
_FEWEST_BITS_SHARED = 24_000  # One lane has finished a shorter band before many have fallen into step.
_SMALLEST_PIECE = 512
_FEW_LANES = 12  # A round in vectors takes as long as this many lanes do singly.


@helper
def open_stream(data: Span, header: Span, work: Work, wanted: int) -> bool:
    """Get ready to read the first `wanted` MCUs of a file. False if it is not for this decoder."""
    cursor = work.cursor
    for field in range(c.CURSOR_LENGTH):
        cursor[field] = 0
    blocks = header[h.ACROSS] * header[h.DOWN] + header[h.COMPONENTS] - 1
    cursor[c.BITS] = unstuff(data, header, work.stream, work.markers)
    cursor[c.LONG_OFFSET], cursor[c.LAST_PAIR] = build_tables(data, header, work.tables)
    cursor[c.FIRST_PLACE] = cursor[c.NEXT_PLACE] = MCU_PLACES - 64 * blocks
    cursor[c.WANTED], cursor[c.PIECE] = wanted, NONE
    return cursor[c.BITS] > 0 and cursor[c.LONG_OFFSET] >= 0


@routine
def next_piece(header: Span, work: Work) -> bool:
    """Point the cursor at the tokens that come next. False if there are none, or if they are not sound."""
    cursor = work.cursor
    if cursor[c.PIECE] != NONE:
        cursor[c.PIECE] = piece_at(work, cursor[c.PIECE])[p.NEXT]
    if cursor[c.PIECE] == NONE:
        if cursor[c.HAS_ENDED] or not _scan_band(header, work):
            return False
        cursor[c.PIECE] = 0
    piece = piece_at(work, cursor[c.PIECE])
    cursor[c.TOKEN] = piece[p.LANE] * LOG_PITCH + STEPS * piece[p.JOINED]
    cursor[c.STOP] = piece[p.LANE] * LOG_PITCH + STEPS * piece[p.LAST]
    cursor[c.SHIFT] = piece[p.SHIFT]
    return True


@helper
def _scan_band(header: Span, work: Work) -> bool:
    """A band may be cut short. What is joined by then is kept, so even the worst stream takes linear time."""
    cursor = work.cursor
    origin = cursor[c.ORIGIN] = cursor[c.REACHED] & -8
    start, bits = cursor[c.REACHED] - origin, _band_bits(header, cursor)
    end, is_shared = start + bits, bits >= _FEWEST_BITS_SHARED and cursor[c.CREDIT] >= 0
    count = running = min(bits // _SMALLEST_PIECE, LANE_COUNT) if is_shared else 1
    _share(header, work, start, end, count)

    stream = span_at(address_of(work.stream, origin >> 3), (end >> 3) + 8, work.stream)
    shared = stream, work.tables, coding_of(work), work.state, work.trail, work.log
    # Lanes that are in step take a third of this.
    patience = min(100 + bits // 1000, MOST_ROUNDS)
    round, vector_rounds, is_cut, busy = 0, 0, False, ~(-2 << (count - 1))
    while busy:
        if running > _FEW_LANES:
            round, stuck = run_rounds(*shared, round, patience, busy)
            vector_rounds, is_cut = round, round == patience
        else:
            round, stuck = run_singly(*shared, round, busy)
            is_cut = round == MOST_ROUNDS
        stuck = busy if is_cut else stuck
        while stuck:
            lane, stuck = lowest_bit(stuck), stuck & (stuck - 1)
            piece = piece_at(work, work.owners[lane])
            if is_cut:
                piece[p.NEXT] = NONE
            elif not p.is_finished(header, work, piece, round, end):
                continue
            p.finish(work, piece, round)
            may_help = not is_cut and running > _FEW_LANES and count < MOST_PIECES
            if may_help and _help_slowest(header, work, count, lane, round, busy, end):
                count += 1
            else:
                busy, running = busy ^ 1 << lane, running - 1

    joined_rounds, last_round = p.join(header, work)
    cursor[c.HAS_ENDED] = 1 if origin + end == cursor[c.BITS] and not (is_cut and last_round == round) else 0
    cursor[c.CREDIT] += joined_rounds // (_FEW_LANES if is_shared else LANE_COUNT) - vector_rounds
    return joined_rounds != NONE


@helper
def _band_bits(header: Span, cursor: Span) -> int:
    """A guess, a little high, at the bits up to the last MCU that is wanted, in bands of equal size."""
    rest, done = cursor[c.BITS] - cursor[c.REACHED], cursor[c.NEXT_PLACE] // MCU_PLACES
    share = max(cursor[c.WANTED] - done, 0) / max(header[h.ROWS] * header[h.COLUMNS] - done, 1)
    bits = min(int(rest * (share + 0.12 * share * (1 - share))) + 1024, rest)
    return bits // (bits // _BAND_BITS + 1)


@helper
def _share(header: Span, work: Work, start: int, end: int, count: int) -> None:
    """Give `count` lanes equal pieces, of which the first goes on from the band before."""
    state = work.state
    for lane in range(LANE_COUNT):
        state[POSITION + lane] = state[LIMIT + lane] = state[PLACE + lane] = 0
    for lane in range(count):
        p.begin(header, work, lane, lane, 0, start + (end - start) * lane // count)
    state[PLACE] = work.cursor[c.NEXT_PLACE] % MCU_PLACES
    piece_at(work, 0)[p.MARKER] = work.cursor[c.NEXT_MARKER]
    for lane in range(count):
        p.aim(work, piece_at(work, lane), lane + 1 if lane + 1 < count else NONE, end)


@helper
def _help_slowest(header: Span, work: Work, number: int, free: int, round: int, busy: int, end: int) -> bool:
    """Give a free lane half of the longest way that any other has left, if that is worth a piece."""
    slowest, longest, middle = NONE, 2 * _SMALLEST_PIECE, 0
    others = busy ^ 1 << free
    while others:
        lane, others = lowest_bit(others), others & (others - 1)
        following, position = piece_at(work, work.owners[lane])[p.NEXT], work.state[POSITION + lane]
        way = (end if following == NONE else piece_at(work, following)[p.START]) - position
        if way > longest:
            slowest, longest, middle = work.owners[lane], way, position + way // 2
    if slowest == NONE:
        return False
    p.begin(header, work, number, free, round, middle)
    p.aim(work, piece_at(work, number), piece_at(work, slowest)[p.NEXT], end)
    p.aim(work, piece_at(work, slowest), number, end)
    return True
