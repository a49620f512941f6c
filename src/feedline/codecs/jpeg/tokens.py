"""Reading a stream's tokens in order: into blocks for the MCUs that are wanted, and past the others."""

import numpy as np

from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg.cursor import FIRST_PLACE, MCU, PREDICTORS, SHIFT, STOP, TOKEN
from feedline.codecs.jpeg.lanes import MCU_PLACES, STEPS
from feedline.codecs.jpeg.scan import next_piece
from feedline.codecs.jpeg.work import Work
from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import load_lanes, shift_down, total
from feedline.native.vector_math import where
from feedline.native.vectors import Vector, prefetch

MARGIN = STEPS // 2 + 1
"""The most MCUs that one round's tokens touch, since a block has at least two."""
COEFFICIENTS = 1 << 16
"""The int16s that `read_mcus` needs, so that whatever a token says lies within them."""
_AHEAD = 192  # Tokens. A band's log has outgrown the second-level cache by the time it is read.
_MOST_SKIPPED = 96  # A token has 16 bits for its place.


@routine
def read_mcus(header: Span, work: Work, count: int, coefficients: Span) -> bool:
    """Put the next `count` MCUs into `coefficients`, from MCU number MARGIN on, where it must hold zeros.

    Coefficients stay in coded order. What lies before those MCUs is spoiled. False if the stream fails.
    """
    cursor, log = work.cursor, work.log
    beyond = (MARGIN + count) * MCU_PLACES
    while True:
        token, stop = cursor[TOKEN], cursor[STOP]
        base = (cursor[MCU] - MARGIN) * MCU_PLACES - cursor[SHIFT]
        while token < stop:
            prefetch(address_of(log, token + _AHEAD))
            # All are loaded before any is stored, so that no load waits to learn where a store goes.
            tokens = (
                log[token],
                log[token + 1],
                log[token + 2],
                log[token + 3],
                log[token + 4],
                log[token + 5],
                log[token + 6],
                log[token + 7],
            )
            place = 0
            for each in tokens:
                moved = np.uint32(each - (base << 16))
                place = int(np.int64(moved)) >> 16
                coefficients[place] = moved
            if place >= beyond:
                break
            token += STEPS
        if token < stop:
            break
        if not next_piece(header, work):
            return False
    # The last round is read again for the MCUs that follow.
    cursor[TOKEN] = token
    for step in range(STEPS):
        place = ((log[token + step] >> 16) - base) & 0xFFFF
        coefficients[place if place >= beyond else 0] = 0
    mcus = span_at(address_of(coefficients, MARGIN * MCU_PLACES), count * MCU_PLACES, coefficients)
    _add_up_dc(header, cursor, count, mcus)
    return True


@routine
def skip_to(header: Span, work: Work, mcu: int) -> bool:
    """Pass the MCUs before number `mcu`, and keep the DC predictors right. False if the stream fails."""
    cursor, log, interval = work.cursor, work.log, header[h.INTERVAL]
    restart = mcu - mcu % interval if interval else 0
    if restart >= cursor[MCU]:
        cursor[PREDICTORS] = cursor[PREDICTORS + 1] = cursor[PREDICTORS + 2] = 0
    while cursor[MCU] < mcu:
        count = min(mcu - cursor[MCU], _MOST_SKIPPED)
        first, beyond = (MARGIN + max(restart - cursor[MCU], 0)) * MCU_PLACES, (MARGIN + count) * MCU_PLACES
        first = min(first, beyond)
        every = blue = red = load_lanes(log, 0, STEPS) & 0
        while True:
            token, stop = cursor[TOKEN], cursor[STOP]
            base = (cursor[MCU] - MARGIN) * MCU_PLACES - cursor[SHIFT]
            while token < stop:
                prefetch(address_of(log, token + _AHEAD))
                tokens = load_lanes(log, token, STEPS)
                places = shift_down(tokens - (base << 16), 16)
                tokens = where((places > first - 1) & (places < beyond), tokens, 0)
                every = every + _at(tokens, places & 63, 0)
                blue = blue + _at(tokens, places & (MCU_PLACES - 1), MCU_PLACES - 128)
                red = red + _at(tokens, places & (MCU_PLACES - 1), MCU_PLACES - 64)
                if ((log[token + STEPS - 1] >> 16) - base) & 0xFFFF >= beyond:
                    break
                token += STEPS
            if token < stop:
                break
            if not next_piece(header, work):
                return False
        # Only the low 16 bits of these sums mean anything, and no others are used.
        cursor[PREDICTORS] += total(every - blue - red)
        cursor[PREDICTORS + 1] += total(blue)
        cursor[PREDICTORS + 2] += total(red)
        cursor[TOKEN], cursor[MCU] = token, cursor[MCU] + count
    return True


@helper
def _at(tokens: Vector, places: Vector, place: int) -> Vector:
    return where(places == place, tokens, 0)


@helper
def _add_up_dc(header: Span, cursor: Span, count: int, mcus: Span) -> None:
    """Turn DC differences into values. A grey file's one block counts as red, being the last of its MCU."""
    luma, blue, red = cursor[PREDICTORS], cursor[PREDICTORS + 1], cursor[PREDICTORS + 2]
    interval = header[h.INTERVAL]
    restart = -cursor[MCU] % interval if interval else -1
    for mcu in range(count):
        if mcu == restart:
            luma, blue, red, restart = 0, 0, 0, restart + interval
        at, chroma = mcu * MCU_PLACES + cursor[FIRST_PLACE], (mcu + 1) * MCU_PLACES - 128
        while at < chroma:
            mcus[at] = luma = luma + mcus[at]
            at += 64
        mcus[chroma] = blue = blue + mcus[chroma]
        mcus[chroma + 64] = red = red + mcus[chroma + 64]
    cursor[PREDICTORS], cursor[PREDICTORS + 1], cursor[PREDICTORS + 2] = luma, blue, red
    cursor[MCU] += count
