"""The host's part of decoding JPEGs on a GPU: each run of MCUs under a window becomes a lane of its own."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.codecs import jpeg_header as h
from feedline.codecs.jpeg_scan import SLACK, UNUSABLE, jump, new_tables, open_stream
from feedline.io.packed import Packed
from feedline.native.jit import helper, kernel
from feedline.native.scratch import scratch
from feedline.native.words import borrow, load_word

# A lane decodes COUNT MCUs of IMAGE, from number MCU on. It starts at bit BIT of the word at WORD, with
# three DC predictors.
IMAGE, WORD, BIT, MCU, COUNT, PREDICTORS = range(6)
LANE_FIELDS = 8

# An image's record is its header and then: the MCUs that are kept, the window in pixels, the number of its
# first block, where its Huffman tables begin, how many pairs of them it has, and where its pixels go.
FIRST_ROW, FIRST_COLUMN, KEPT_ROWS, KEPT_COLUMNS, TOP, LEFT, HEIGHT, WIDTH = range(h.FIELDS, h.FIELDS + 8)
FIRST_BLOCK, TABLES, PAIRS, OFFSET = range(h.FIELDS + 8, h.FIELDS + 12)
IMAGE_FIELDS = h.FIELDS + 12

# A table has an int16 for each value of the next SHORT bits: code length << 8 | symbol. A negative entry
# leads, in units of 2**LONG from the image's first table, to a table for the LONG bits after those.
SHORT, LONG = 10, 6
_MOST_ENTRIES = 6 * (2**SHORT + 129 * 2**LONG)
_NATURAL_ORDER = np.array(
    sorted(range(64), key=lambda i: (i // 8 + i % 8, i // 8 if (i // 8 + i % 8) % 2 else i % 8))
)


class Lanes(NamedTuple):
    lanes: Array
    """(lanes, LANE_FIELDS) int32."""
    words: Array
    """The coded bits of the lanes, as uint32 with the first bit highest."""
    tables: Array
    quantisers: Array
    """(images, 3, 64) int32, in coded order: the step << 6 | the coefficient's place in its block."""
    found: Array
    """What `open_stream` found. An UNUSABLE file has no lanes."""


def image_records(headers: Array, regions: Array, windows: Array) -> tuple[Array, int]:
    """Records that lack only TABLES, PAIRS and OFFSET; and the number of blocks under all the regions."""
    images, mcu = np.zeros((len(headers), IMAGE_FIELDS), np.int64), 8 * headers[:, [h.DOWN, h.ACROSS]]
    images[:, :FIRST_BLOCK] = np.hstack([headers, regions[:, :2] // mcu, -(-regions[:, 2:] // mcu), windows])
    in_mcu = headers[:, h.DOWN] * headers[:, h.ACROSS] + headers[:, h.COMPONENTS] - 1
    blocks = images[:, KEPT_ROWS] * images[:, KEPT_COLUMNS] * in_mcu
    images[:, FIRST_BLOCK] = blocks.cumsum() - blocks
    return images, int(blocks.sum())


def find_lanes(data: Array, images: Array, records: Packed) -> Lanes:
    """Seek records that are not those of their files are rebuilt in place. The result is scratch memory."""
    lengths, entries = images[:, h.STOP] - images[:, h.SCAN], int(images[:, h.ENTRIES].sum())
    found = Lanes(
        scratch("lanes", 4 * LANE_FIELDS * entries).view(np.int32).reshape(-1, LANE_FIELDS),
        scratch("words", 4 * int((lengths // 4 + 2).sum())).view(np.uint32),
        scratch("tables", 2 * _MOST_ENTRIES * len(images)).view(np.int16),
        np.zeros((len(images), 3, 64), np.int32),
        np.zeros(len(images), np.int64),
    )
    work = scratch("unstuffed", int(lengths.max()) + SLACK), new_tables(), np.empty(4, np.int64)
    lanes, words, tables = _find_all(data, images, records.data, records.starts, records.stops, *work, *found)
    return found._replace(lanes=found.lanes[:lanes], words=found.words[:words], tables=found.tables[:tables])


@kernel
def _find_all(
    data: Array,
    images: Array,
    records: Array,
    record_starts: Array,
    record_stops: Array,
    stream: Array,
    scan_tables: Array,
    cursor: Array,
    lanes: Array,
    words: Array,
    tables: Array,
    quantisers: Array,
    found: Array,
) -> tuple[int, int, int]:
    """Returns how much of `lanes`, `words` and `tables` is used."""
    data, images, records, stream = borrow(data), borrow(images), borrow(records), borrow(stream)
    cursor, lanes, words, tables = borrow(cursor), borrow(lanes), borrow(words), borrow(tables)
    lane, word, entry = 0, 0, 0
    for place in range(len(images)):
        image, record = images[place], records[record_starts[place] : record_stops[place]]
        found[place], end = open_stream(data, image, record, stream, scan_tables, cursor)
        if found[place] == UNUSABLE:
            continue
        lane, word = _add_lanes(stream, end, image, record, cursor, place, lanes, lane, words, word)
        entry = _add_tables(data, image, tables, entry)
        for component in range(image[h.COMPONENTS]):
            table = image[h.QUANTISATION + component]
            for k in range(64):
                step = data[table + 1 + k]
                if data[table] >> 4:
                    step = 256 * data[table + 1 + 2 * k] + data[table + 2 + 2 * k]
                quantisers[place, component, k] = np.int64(step) << 6 | _NATURAL_ORDER[k]
    return lane, word, entry


@helper
def _add_lanes(
    stream: Array,
    end: int,
    image: Array,
    record: Array,
    cursor: Array,
    place: int,
    lanes: Array,
    lane: int,
    words: Array,
    word: int,
) -> tuple[int, int]:
    """A run that reaches into several rows of the window is one lane. No word is copied twice."""
    run, latest, copied = image[h.RUN], -1, 0
    for row in range(image[FIRST_ROW], image[FIRST_ROW] + image[KEPT_ROWS]):
        first = row * image[h.COLUMNS] + image[FIRST_COLUMN]
        stop = first + image[KEPT_COLUMNS]
        for entry in range(first // run, (stop - 1) // run + 1):
            if entry > latest:
                last = end
                if entry + 1 < image[h.ENTRIES]:
                    jump(cursor, record, entry + 1)
                    last = min(cursor[0], end)
                jump(cursor, record, entry)
                start = min(cursor[0], end) >> 5
                copied = max(copied, start)
                lanes[lane, IMAGE], lanes[lane, MCU] = place, entry * run
                lanes[lane, WORD], lanes[lane, BIT] = word - (copied - start), cursor[0] & 31
                for component in range(3):
                    lanes[lane, PREDICTORS + component] = cursor[1 + component]
                count = max((last >> 5) + 1 - copied, 0)
                for i in range(count):
                    words[np.uint64(word + i)] = load_word(stream, 4 * (copied + i)) >> np.uint64(32)
                lane, word, copied, latest = lane + 1, word + count, copied + count, entry
            lanes[lane - 1, COUNT] = min(stop - entry * run, run)
    return lane, word


@helper
def _add_tables(data: Array, image: Array, tables: Array, start: int) -> int:
    """A DC and an AC table for each component, though the last two mostly share theirs. Returns their end."""
    pairs = image[h.COMPONENTS]
    pairs -= pairs == 3 and image[h.DC + 2] == image[h.DC + 1] and image[h.AC + 2] == image[h.AC + 1]
    image[TABLES], image[PAIRS] = start, pairs
    free = start + (2 * pairs << SHORT)
    _fill(tables, start, free - start, 0)
    for number in range(2 * pairs):
        counts, table = image[(h.AC if number & 1 else h.DC) + number // 2], start + (number << SHORT)
        symbols, code = counts + 16, 0  # The code is aligned to the left of 16 bits.
        for length in range(1, 17):
            for _ in range(data[counts + length - 1]):
                value, short = length << 8 | int(np.int64(data[symbols])), table + (code >> LONG)
                if length <= SHORT:
                    _fill(tables, short, 1 << (SHORT - length), value)
                else:
                    if not tables[short]:
                        _fill(tables, free, 2**LONG, 0)
                        tables[short], free = -((free - start) >> LONG), free + 2**LONG
                    _fill(tables, free - 2**LONG + code % 2**LONG, 1 << (16 - length), value)
                symbols, code = symbols + 1, code + (1 << (16 - length))
    return free


@helper
def _fill(tables: Array, start: int, count: int, value: int) -> None:
    for index in range(count):
        tables[np.uint64(start + index)] = value
