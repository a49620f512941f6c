"""The lane decoder: windows of many baseline JPEGs to planes of pixels, in one call that needs no GIL."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.jpeg import header as h
from feedline.codecs.jpeg.colour import convert, upsample
from feedline.codecs.jpeg.cursor import FIRST_PLACE
from feedline.codecs.jpeg.header import NARROWEST
from feedline.codecs.jpeg.idct import BLOCKS, SPARE_BYTES, inverse_dct
from feedline.codecs.jpeg.lanes import MCU_PLACES
from feedline.codecs.jpeg.scan import open_stream
from feedline.codecs.jpeg.tokens import COEFFICIENTS, MARGIN, read_mcus, skip_to
from feedline.codecs.jpeg.work import Work, new_work, work_in
from feedline.codecs.pixels import ADDRESS, FIELDS, HEIGHT, LEFT, TOP, WIDTH
from feedline.native.contention import Watched
from feedline.native.jit import helper, kernel, routine
from feedline.native.scratch import scratch
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import load_lanes
from feedline.native.vector_math import cast
from feedline.native.vectors import LANES, store

_RUN = 16  # MCUs between reading and transforming: few enough to stay in the first-level cache.
# The strip is a ring of two rows of MCUs for each component, since chroma is blended across their border. After
# those come one upsampled row of Cb and one of Cr.
_RING = 32
_STRIP_ROWS = 3 * _RING + 2
_FIXED_BYTES = 2 * COEFFICIENTS + SPARE_BYTES + 2 * 3 * 64 + 128


class LaneDecoder:
    """For the BASELINE files among `headers`, whose parts are no larger than a Pixels table says."""

    def __init__(self, data: Array, headers: Array, table: Array) -> None:
        own = headers[:, h.KIND] == h.BASELINE
        self._data, self._memory = data, None
        if widths := table[:, WIDTH][own].tolist():
            strips = scratch("jpeg strips", _FIXED_BYTES + _STRIP_ROWS * (max(widths) + 384))
            self._address, self._memory = data.ctypes.data, (new_work(headers), strips)

    def decode(self, headers: Array, table: Array) -> list[bool]:
        """Fill the planes that some of the table's rows describe. Returns which of the files were decoded.

        Each part must lie within its picture and be at least NARROWEST wide.
        """
        done = np.zeros(len(headers), np.bool_)
        if self._memory is not None:
            with Watched():
                _decode_all(self._address, len(self._data), headers, table, *self._memory, done)
        return done.tolist()


@helper
def mcus_under(header: Span, top: int, left: int, height: int, width: int) -> tuple[int, int, int, int]:
    """The first row and column of MCUs that a window needs, and those after the last."""
    tall, wide = header[h.DOWN] - 1, header[h.ACROSS] - 1
    return (
        max(top - tall, 0) >> (3 + tall),
        max(left - wide, 0) >> (3 + wide),
        min(((top + height - 1 + tall) >> (3 + tall)) + 1, header[h.ROWS]),
        min(((left + width - 1 + wide) >> (3 + wide)) + 1, header[h.COLUMNS]),
    )


@kernel
def _decode_all(
    address: int, size: int, headers: Array, table: Array, lanes: Array, strips: Array, done: Array
) -> None:
    data, memory = span_at(address, size, np.uint8), span_at(lanes.ctypes.data, len(lanes), lanes)
    coefficients = span_at((strips.ctypes.data + 63) & -64, COEFFICIENTS, np.int16)
    quantisers = span_at(address_of(coefficients, COEFFICIENTS), 3 * 64, np.int16)
    spare = span_at(address_of(quantisers, 3 * 64), SPARE_BYTES, np.uint8)
    strip = span_at(address_of(spare, SPARE_BYTES), len(strips) - _FIXED_BYTES, np.uint8)
    is_clean = False
    for place in range(len(headers)):
        header = span_at(headers.ctypes.data + 8 * h.FIELDS * place, h.FIELDS, headers)
        if header[h.KIND] != h.BASELINE:
            continue
        if not is_clean:
            for at in range(0, (2 * MARGIN + _RUN) * MCU_PLACES, LANES):
                store(coefficients, at, cast(0, coefficients))
        part = span_at(table.ctypes.data + 8 * FIELDS * place, FIELDS, table)
        for component in range(header[h.COMPONENTS]):
            for k in range(64):
                quantisers[64 * component + k] = h.quantiser(data, header[h.QUANTISATION + component], k)
        is_clean = _decode(
            data, header, part, work_in(memory, header), coefficients, quantisers, spare, strip
        )
        done[place] = is_clean


@helper
def _decode(
    data: Span,
    header: Span,
    part: Span,
    work: Work,
    coefficients: Span,
    quantisers: Span,
    spare: Span,
    strip: Span,
) -> bool:
    """Write one file's `part`, a row of MCUs at a time. False if the file is not plainly sound."""
    top, left, bottom, right = mcus_under(header, part[TOP], part[LEFT], part[HEIGHT], part[WIDTH])
    if not open_stream(data, header, work, (bottom - 1) * header[h.COLUMNS] + right):
        return False
    # An odd number of cache lines, with one to spare on each side.
    pitch = (((right - left) * 8 * header[h.ACROSS] + 191) & -64) | 64
    y = part[TOP]
    for row in range(top, bottom):
        if not skip_to(header, work, row * header[h.COLUMNS] + left):
            return False
        for column in range(0, right - left, _RUN):
            count = min(right - left - column, _RUN)
            if not read_mcus(header, work, count, coefficients):
                return False
            for component in range(header[h.COMPONENTS]):
                across, down = (1, 1) if component else (header[h.ACROSS], header[h.DOWN])
                first = MCU_PLACES - 64 * (3 - component) if component else work.cursor[FIRST_PLACE]
                steps = (64, MCU_PLACES) if across == 2 else (MCU_PLACES, 2 * MCU_PLACES)
                quantiser = span_at(address_of(quantisers, 64 * component), 64, quantisers)
                for half in range(down):
                    line = _line(pitch, component, 8 * (row * down + half)) + 8 * across * column
                    for block in range(0, count * across, BLOCKS):
                        at = MARGIN * MCU_PLACES + first + 64 * across * half + (block >> 1) * steps[1]
                        out = span_at(address_of(strip, line + 8 * block), 7 * pitch + 64, strip)
                        if not inverse_dct(coefficients, at, steps, quantiser, spare, out, pitch):
                            return False
        # The last row of pixels of a halved MCU waits for the chroma below it.
        stop = part[TOP] + part[HEIGHT]
        if row + 1 < bottom:
            stop = min(stop, 8 * header[h.DOWN] * (row + 1) - (header[h.DOWN] - 1))
        _write_rows(header, part, strip, pitch, 8 * left, 8 * right, y, stop)
        y = max(y, stop)
    return True


@helper
def _line(pitch: int, component: int, row: int) -> int:
    """Where a row of samples begins in the strip."""
    return (component * _RING + (row & (_RING - 1))) * pitch + 64


@routine
def _write_rows(
    header: Span, part: Span, strip: Span, pitch: int, first: int, beyond: int, start: int, stop: int
) -> None:
    """Write the rows of pixels from `start` to `stop`. The strip has chroma from column `first` to `beyond`."""
    tall, wide, width = header[h.DOWN] - 1, header[h.ACROSS] - 1, part[WIDTH]
    plane, x = part[HEIGHT] * width, part[LEFT] - (first << wide)
    out = span_at(part[ADDRESS], header[h.COMPONENTS] * plane, strip)
    count = min(beyond, (header[h.WIDTH] + wide) >> wide) - first

    def row_at(at: int) -> Span:
        return span_at(address_of(strip, at), pitch - 64, strip)

    for y in range(start, stop):
        luma, at = row_at(_line(pitch, 0, y) + x), (y - part[TOP]) * width
        if header[h.COMPONENTS] == 1:
            for column in range(0, width, NARROWEST):
                last = min(column, width - NARROWEST)
                store(out, at + last, load_lanes(luma, last, NARROWEST))
            continue
        blue, red = _line(pitch, 1, y), _line(pitch, 2, y)
        if tall or wide:
            other = min(max((y >> tall) + tall * (2 * (y & 1) - 1), 0), (header[h.HEIGHT] - 1) >> tall)
            # Neighbours round opposite ways, so that there is no drift.
            biases = (8, 7) if tall and wide else (4 + 4 * (y & tall), 8)
            blue, red = _line(pitch, 3, 0), _line(pitch, 3, 1)
            for component in range(1, 3):
                near, far = _line(pitch, component, y >> tall), _line(pitch, component, other)
                for line in (near, far):
                    strip[line - 1], strip[line + count] = strip[line], strip[line + count - 1]
                target = row_at(blue if component == 1 else red)
                upsample(row_at(near - 1), row_at(far - 1), count, wide > 0, biases, target)
        convert(luma, row_at(blue + x), row_at(red + x), width, out, at, plane)
