"""A JPEG's coded data as a plain stream of bits, and the places of its restart markers."""

from feedline.codecs.jpeg import header as h
from feedline.native.jit import routine
from feedline.native.spans import Span
from feedline.native.vector_bits import flag_bits, load_lanes, lowest_bit
from feedline.native.vectors import store

STREAM_SLACK = 128
"""Bytes that a stream needs beyond those of the coded data."""
NO_MARKER = 1 << 60
_RUN = 64


@routine
def unstuff(data: Span, header: Span, stream: Span, markers: Span) -> int:
    """Copy the coded data without its stuffed zeros and markers. Returns its bits, or -1 if it is unsound.

    It is sound if it has just the restart markers that the header promises, and then the end of the image.
    `markers` gets the bit at which each restart marker stood, and then NO_MARKER.
    """
    at, stop, length, found = header[h.SCAN], header[h.STOP], 0, 0
    while True:
        while at + _RUN < stop:
            run = load_lanes(data, at, _RUN)
            store(stream, length, run)
            special = flag_bits(run == 0xFF)
            if not special:
                at, length = at + _RUN, length + _RUN
                continue
            at, length = at + lowest_bit(special), length + lowest_bit(special)
            if data[at + 1]:
                break
            at, length = at + 2, length + 1
        if at + 2 > stop:
            return -1
        byte, at = data[at], at + 1
        if byte != 0xFF or data[at] == 0:
            stream[length] = byte
            at, length = at + (byte == 0xFF), length + 1
            continue
        while at + 1 < stop and data[at] == 0xFF:
            at += 1
        if found == header[h.RESTARTS]:
            markers[found] = NO_MARKER
            return 8 * length if data[at] == 0xD9 else -1
        if data[at] != 0xD0 + (found & 7):
            return -1
        markers[found] = 8 * length
        at, found = at + 1, found + 1
