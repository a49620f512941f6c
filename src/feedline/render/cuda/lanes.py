"""The host's part of decoding JPEGs on a GPU: each run of MCUs under a window becomes a lane of its own."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg.decode import mcus_under
from feedline.codecs.jpeg.idct import NATURAL_ORDER
from feedline.codecs.jpeg.runs import current_bit, current_predictor
from feedline.codecs.jpeg.scan import open_stream
from feedline.codecs.jpeg.tokens import skip_to
from feedline.codecs.jpeg.work import Work, new_work, work_in
from feedline.native.jit import helper, kernel
from feedline.native.scratch import scratch
from feedline.native.spans import Span, span_at
from feedline.native.vector_bits import word_at
from feedline.native.words import borrow

# A lane decodes COUNT MCUs of IMAGE, from number MCU on. It starts at bit BIT of the word at WORD, with
# three DC predictors.
IMAGE, WORD, BIT, MCU, COUNT, PREDICTORS = range(6)
LANE_FIELDS = 8

# An image's record is its header and then: the MCUs that are kept, the window in pixels, the number of its
# first block, where its Huffman tables begin, how many pairs of them it has, where its pixels go, and the
# MCUs of a lane.
FIRST_ROW, FIRST_COLUMN, KEPT_ROWS, KEPT_COLUMNS, TOP, LEFT, HEIGHT, WIDTH = range(h.FIELDS, h.FIELDS + 8)
FIRST_BLOCK, TABLES, PAIRS, OFFSET, _RUN = range(h.FIELDS + 8, h.FIELDS + 13)
IMAGE_FIELDS = h.FIELDS + 13

# A table has an int16 for each value of the next SHORT bits: code length << 8 | symbol. A negative entry
# leads, in units of 2**LONG from the image's first table, to a table for the LONG bits after those.
SHORT, LONG = 10, 6
_MOST_ENTRIES = 6 * (2**SHORT + 129 * 2**LONG)
_BYTES_A_LANE = 190


class Lanes(NamedTuple):
    lanes: Array
    """(lanes, LANE_FIELDS) int32."""
    words: Array
    """The coded bits of the lanes, as uint32 with the first bit highest."""
    tables: Array
    quantisers: Array
    """(images, 3, 64) int32, in coded order: the step << 6 | the coefficient's place in its block."""
    is_sound: Array
    """A file that is not has no lanes."""
    blocks: int
    """How many lie under all the windows."""


def image_records(headers: Array, windows: Array) -> Array:
    """Records with the fields that `find_lanes` needs. It fills in all the others but OFFSET."""
    images = np.zeros((len(headers), IMAGE_FIELDS), np.int64)
    images[:, : h.FIELDS], images[:, TOP:FIRST_BLOCK] = headers, windows
    mcus, lengths = headers[:, h.ROWS] * headers[:, h.COLUMNS], headers[:, h.STOP] - headers[:, h.SCAN]
    images[:, _RUN] = -(-mcus * _BYTES_A_LANE // lengths)
    return images


def find_lanes(data: Array, images: Array) -> Lanes:
    """Scan the files as the CPU's decoder would. The result is scratch memory."""
    rows, lengths = images[:, h.ROWS], images[:, h.STOP] - images[:, h.SCAN]
    most_lanes = int((rows * (images[:, h.COLUMNS] // images[:, _RUN] + 1)).sum())
    lanes = scratch("lanes", 4 * LANE_FIELDS * most_lanes).view(np.int32).reshape(-1, LANE_FIELDS)
    words = scratch("words", 4 * int((lengths // 4 + 2 * rows).sum())).view(np.uint32)
    tables = scratch("tables", 2 * _MOST_ENTRIES * len(images)).view(np.int16)
    quantisers, is_sound = np.zeros((len(images), 3, 64), np.int32), np.zeros(len(images), np.bool_)
    used = _find_all(data, images, new_work(images), lanes, words, tables, quantisers, is_sound)
    return Lanes(lanes[: used[0]], words[: used[1]], tables[: used[2]], quantisers, is_sound, used[3])


@kernel
def _find_all(
    data: Array,
    images: Array,
    memory: Array,
    lanes: Array,
    words: Array,
    tables: Array,
    quantisers: Array,
    is_sound: Array,
) -> tuple[int, int, int, int]:
    """Returns how much of `lanes`, `words` and `tables` is used, and the number of blocks."""
    data, lanes, words, tables = borrow(data), borrow(lanes), borrow(words), borrow(tables)
    lane, word, entry, blocks = 0, 0, 0, 0
    for place in range(len(images)):
        image = span_at(images[place].ctypes.data, IMAGE_FIELDS, images)
        top, left, bottom, right = mcus_under(image, image[TOP], image[LEFT], image[HEIGHT], image[WIDTH])
        image[FIRST_ROW], image[KEPT_ROWS], image[FIRST_BLOCK] = top, bottom - top, blocks
        image[FIRST_COLUMN], image[KEPT_COLUMNS] = left, right - left
        blocks += (
            (bottom - top) * (right - left) * (image[h.DOWN] * image[h.ACROSS] + image[h.COMPONENTS] - 1)
        )

        work = work_in(span_at(memory.ctypes.data, len(memory), memory), image)
        wanted = (bottom - 1) * image[h.COLUMNS] + right
        if not open_stream(span_at(data.ctypes.data, len(data), data), image, work, wanted):
            continue
        is_sound[place], lanes_used, words_used = _add_lanes(image, work, place, lanes, lane, words, word)
        if is_sound[place]:
            lane, word, entry = lanes_used, words_used, _add_tables(data, image, tables, entry)
            for component in range(image[h.COMPONENTS]):
                for k in range(64):
                    step = h.quantiser(data, image[h.QUANTISATION + component], k)
                    quantisers[place, component, k] = np.int64(step) << 6 | NATURAL_ORDER[k]
    return lane, word, entry, blocks


@helper
def _add_lanes(
    image: Span, work: Work, place: int, lanes: Array, lane: int, words: Array, word: int
) -> tuple[bool, int, int]:
    """Returns whether the stream is sound, and the next free lane and word."""
    for row in range(image[FIRST_ROW], image[FIRST_ROW] + image[KEPT_ROWS]):
        first = row * image[h.COLUMNS] + image[FIRST_COLUMN]
        stop, first_word = first + image[KEPT_COLUMNS], 0
        for mcu in range(first, stop, image[_RUN]):
            if not skip_to(image, work, mcu):
                return False, lane, word
            bit = current_bit(image, work)
            first_word = bit >> 5 if mcu == first else first_word
            lanes[lane, IMAGE], lanes[lane, MCU], lanes[lane, COUNT] = (
                place,
                mcu,
                min(image[_RUN], stop - mcu),
            )
            lanes[lane, WORD], lanes[lane, BIT] = word + (bit >> 5) - first_word, bit & 31
            for component in range(3):
                lanes[lane, PREDICTORS + component] = current_predictor(image, work, component)
            lane += 1
        if not skip_to(image, work, stop):
            return False, lane, word
        for at in range(first_word, (current_bit(image, work) >> 5) + 1):
            words[np.uint64(word)], word = word_at(work.stream, 4 * at) >> np.uint64(32), word + 1
    return True, lane, word


@helper
def _add_tables(data: Array, image: Span, tables: Array, start: int) -> int:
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
