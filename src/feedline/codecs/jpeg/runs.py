"""Where in a stream an MCU begins, for a decoder that is to start there."""

import numpy as np

from feedline.codecs.jpeg import cursor as c
from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg.lanes import LOG_PITCH, MCU_PLACES, STEPS, WINDOW
from feedline.codecs.jpeg.pieces import state_before
from feedline.codecs.jpeg.stragglers import take_codes
from feedline.codecs.jpeg.work import Work, coding_of
from feedline.native.jit import helper
from feedline.native.spans import Span


@helper
def current_bit(header: Span, work: Work) -> int:
    """The bit at which the MCU that `skip_to` has reached begins."""
    cursor = work.cursor
    mcu, token, interval = cursor[c.MCU], cursor[c.TOKEN], header[h.INTERVAL]
    if not mcu:
        return 0
    if interval and mcu % interval == 0:
        return min(work.markers[mcu // interval - 1], cursor[c.BITS])
    # Bits are known only between rounds, so the round's first few codes are taken again.
    bit, place = state_before(work, token // LOG_PITCH, token % LOG_PITCH // STEPS)
    bit += cursor[c.ORIGIN]
    while place + cursor[c.SHIFT] < mcu * MCU_PLACES:
        _, taken, place = take_codes(
            work.stream, work.tables, coding_of(work), bit, place, WINDOW, 1, work.log, token
        )
        bit, token = bit + taken, token + 1
    return bit


@helper
def current_predictor(header: Span, work: Work, component: int) -> int:
    """The DC predictor of a component, before the MCU that `skip_to` has reached."""
    slot = (component + 3 - header[h.COMPONENTS]) % 3
    return int(np.int16(work.cursor[c.PREDICTORS + slot]))
