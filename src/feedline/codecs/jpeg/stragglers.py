"""The rounds of `lanes`, one lane at a time. That is quicker once only a few lanes have anything to do."""

import numpy as np

from feedline.codecs.jpeg.huffman import TABLE, entry_in, table_for
from feedline.codecs.jpeg.lanes import (
    LANE_COUNT,
    LIMIT,
    LOG_PITCH,
    MCU_PLACES,
    MOST_ROUNDS,
    PLACE,
    POSITION,
    STEPS,
    WINDOW,
    Coding,
)
from feedline.native.jit import helper, routine
from feedline.native.spans import Span
from feedline.native.vector_bits import lowest_bit, word_at


@routine
def run_singly(
    stream: Span, tables: Span, coding: Coding, state: Span, trail: Span, log: Span, round: int, busy: int
) -> tuple[int, int]:
    """As `run_rounds`, until the log is full."""
    stuck = 0
    while not stuck and round < MOST_ROUNDS:
        waiting = busy
        while waiting:
            lane, waiting = lowest_bit(waiting), waiting & (waiting - 1)
            position, place = state[POSITION + lane], state[PLACE + lane]
            trail[2 * LANE_COUNT * round + POSITION + lane] = position
            trail[2 * LANE_COUNT * round + PLACE + lane] = place
            room, at = state[LIMIT + lane] - position, lane * LOG_PITCH + STEPS * round
            codes, taken, place = take_codes(stream, tables, coding, position, place, room, STEPS, log, at)
            for step in range(codes, STEPS):
                log[at + step] = place << 16
            state[POSITION + lane], state[PLACE + lane] = position + taken, place
            stuck |= (1 if not codes or (codes < STEPS and room <= WINDOW) else 0) << lane
        round += 1
    return round, stuck


@helper
def take_codes(
    stream: Span, tables: Span, coding: Coding, bit: int, place: int, room: int, most: int, log: Span, at: int
) -> tuple[int, int, int]:
    """Log the tokens of up to `most` codes that fit in `room` bits. Returns the codes, their bits and the place."""
    window, room = word_at(stream, bit >> 3) << np.uint64(bit & 7), min(room, WINDOW)
    codes, taken, table = 0, 0, table_for(place, coding[1]) + (TABLE if place & 63 else 0)
    while codes < most:
        entry = tables[table + entry_in(int(np.int64(window >> np.uint64(48))), coding[0])]
        used, mask = entry & 0xFF, entry >> 16
        if taken + used > room:
            break
        value = int(np.int64(window >> np.uint64(64 - used))) & mask
        # Both tables that may come next are known before the entry is.
        last, following = place | 63, (place | 63) + 1
        following = max(following, following & -MCU_PLACES | coding[2])
        same_block, next_block = table | TABLE, table_for(following, coding[1])
        place = min(place + ((entry >> 8) & 63), last)
        log[at + codes] = place << 16 | (value - (mask if mask - value > value else 0)) & 0xFFFF
        place, table = (following, next_block) if place == last else (place + 1, same_block)
        codes, taken, window = codes + 1, taken + used, window << np.uint64(used)
    return codes, taken, place
