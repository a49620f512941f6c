"""The working memory of the lane decoder, as spans within one allocation."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg.cursor import CURSOR_LENGTH, FIRST_PLACE, LAST_PAIR, LONG_OFFSET
from feedline.codecs.jpeg.huffman import TABLE
from feedline.codecs.jpeg.lanes import LANE_COUNT, LOG_PITCH, MOST_ROUNDS, STATE_LENGTH, Coding
from feedline.codecs.jpeg.stream import STREAM_SLACK
from feedline.native.jit import helper
from feedline.native.scratch import scratch
from feedline.native.spans import Span, address_of, span_at

MOST_PIECES = 256
PIECE_FIELDS = 16
_TRAIL_LENGTH = 2 * LANE_COUNT * MOST_ROUNDS
_FIXED_BYTES = 8 * (CURSOR_LENGTH + LANE_COUNT + MOST_PIECES * PIECE_FIELDS) + 4 * (
    STATE_LENGTH + 6 * TABLE + _TRAIL_LENGTH + LANE_COUNT * LOG_PITCH
)


class Work(NamedTuple):
    cursor: Span
    owners: Span
    """The piece that each lane is on."""
    pieces: Span
    state: Span
    tables: Span
    trail: Span
    log: Span
    markers: Span
    stream: Span


def new_work(headers: Array) -> Array:
    """Memory for `work_in`, with room for any BASELINE file of these. Only the stream grows with them."""
    growing = headers[:, h.STOP] - headers[:, h.SCAN] + 8 * headers[:, h.RESTARTS]
    largest = max(growing[headers[:, h.KIND] == h.BASELINE].tolist())
    return scratch("jpeg lanes", _FIXED_BYTES + largest + STREAM_SLACK + 128)


@helper
def coding_of(work: Work) -> Coding:
    return work.cursor[LONG_OFFSET], work.cursor[LAST_PAIR], work.cursor[FIRST_PLACE]


@helper
def work_in(memory: Span, header: Span) -> Work:
    cursor = span_at((address_of(memory, 0) + 63) & -64, CURSOR_LENGTH, np.int64)
    owners = span_at(address_of(cursor, CURSOR_LENGTH), LANE_COUNT, np.int64)
    pieces = span_at(address_of(owners, LANE_COUNT), MOST_PIECES * PIECE_FIELDS, np.int64)
    state = span_at(address_of(pieces, MOST_PIECES * PIECE_FIELDS), STATE_LENGTH, np.int32)
    tables = span_at(address_of(state, STATE_LENGTH), 6 * TABLE, np.int32)
    trail = span_at(address_of(tables, 6 * TABLE), _TRAIL_LENGTH, np.int32)
    log = span_at(address_of(trail, _TRAIL_LENGTH), LANE_COUNT * LOG_PITCH, np.int32)
    markers = span_at(address_of(log, LANE_COUNT * LOG_PITCH), header[h.RESTARTS] + 1, np.int64)
    length = header[h.STOP] - header[h.SCAN] + STREAM_SLACK
    stream = span_at(address_of(markers, header[h.RESTARTS] + 1), length, np.uint8)
    return Work(cursor, owners, pieces, state, tables, trail, log, markers, stream)
