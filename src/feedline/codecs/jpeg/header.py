"""JPEG headers, many in one call: sizes, orientation, and where the tables lie."""

import numpy as np

from feedline.aliases import Array
from feedline.io.packed import Packed
from feedline.native.jit import brief_kernel, helper
from feedline.native.spans import Span, span_at

# The fields of a header. ACROSS and DOWN count the luma blocks of an MCU, and COLUMNS and ROWS count MCUs.
# INTERVAL is the MCUs between restart markers, or 0. RESTARTS counts the markers.
KIND, HEIGHT, WIDTH, COMPONENTS, ORIENTATION, ACROSS, DOWN, COLUMNS, ROWS, INTERVAL, RESTARTS = range(11)
# Offsets in the packed data: of the file, its coded data, its end, and three tables a component. A
# quantisation table starts at its precision byte, and a Huffman table at its sixteen counts.
START, SCAN, STOP, QUANTISATION, DC, AC = 11, 12, 13, 14, 17, 20
FIELDS = 23

# Kinds. OTHER is for Pillow. WHOLE is an 8-bit grey or three-colour JPEG. BASELINE is one that has a single
# Huffman-coded scan, of grey or of YCbCr with chroma at full or half size, and is worth the lanes' while.
OTHER, WHOLE, BASELINE = range(3)
ASK_PILLOW = 0
"""The orientation of a file that may state it in an unusual way."""

NARROWEST = 32
"""The width of the narrowest BASELINE picture, and of the narrowest window that the lanes decode."""
_FEWEST_BYTES = (
    64  # Of coded data. For less, building the tables takes longer than libjpeg-turbo does in all.
)
_TABLES = 12


def read_headers(files: Packed) -> Array:
    """(files, FIELDS) int64. Fields after ORIENTATION are meant only for BASELINE files."""
    headers = np.empty((len(files), FIELDS), np.int64)  # `np.zeros` would give up the GIL.
    headers[:, START], headers[:, STOP] = files.starts, files.stops
    _read_all(files.data.ctypes.data, len(files.data), headers, np.empty(_TABLES, np.int64))
    return headers


@helper
def quantiser(data: Span, table: int, k: int) -> int:
    """Step `k`, in coded order, of the quantisation table at an offset."""
    return _short(data, table + 1 + 2 * k) if data[table] >> 4 else data[table + 1 + k]


@brief_kernel
def _read_all(address: int, size: int, headers: Array, table_offsets: Array) -> None:
    data, defined = span_at(address, size, np.uint8), span_at(table_offsets.ctypes.data, _TABLES, np.int64)
    for place in range(len(headers)):
        header = span_at(headers.ctypes.data + 8 * FIELDS * place, FIELDS, np.int64)
        for field in range(FIELDS):
            if field not in (START, STOP):
                header[field] = 0
        for table in range(_TABLES):
            defined[table] = 0
        header[KIND] = _read_one(data, header, defined)


@helper
def _read_one(data: Span, header: Span, defined: Span) -> int:
    """`defined` collects the offsets of the four quantisation, four DC and four AC tables."""
    at, stop = header[START] + 2, header[STOP]
    if at > stop or _short(data, at - 2) != 0xFFD8:
        return OTHER
    frame, orientation, plain, has_xmp, untransformed = 0, -1, True, False, False
    while True:
        while at + 4 < stop and _short(data, at) == 0xFFFF:
            at += 1
        if at + 4 > stop or data[at] != 0xFF:
            return OTHER
        marker, body, at = data[at + 1], at + 4, at + 2 + _short(data, at + 2)
        if at < body or at > stop:
            return OTHER
        if marker == 0xDA:
            break
        if marker == 0xC0 or marker == 0xC1 or marker == 0xC2 or marker == 0xC9 or marker == 0xCA:
            if frame or at - body < 6 or data[body] != 8 or at - body != 6 + 3 * data[body + 5]:
                return OTHER
            frame, plain = body, plain and marker <= 0xC1
        elif marker == 0xDB:
            plain &= _note_quantisation(data, body, at, defined)
        elif marker == 0xC4:
            plain &= _note_huffman(data, body, at, defined)
        elif marker == 0xDD and at - body == 2:
            header[INTERVAL] = _short(data, body)
        elif marker == 0xE1 and _begins(data, body, at, b"Exif\0\0"):
            orientation = _orientation(data, body + 6, at) if orientation < 0 else orientation
        elif marker == 0xE1:
            has_xmp = True
        elif marker == 0xEE and at - body >= 12 and _begins(data, body, at, b"Adobe"):
            untransformed = data[body + 11] != 1
        elif marker == 0xCC:
            plain = False
        elif marker != 0xFE and not 0xE0 <= marker <= 0xEF:
            return OTHER
    if not frame:
        return OTHER
    components = np.int64(data[frame + 5])
    header[HEIGHT], header[WIDTH] = _short(data, frame + 1), _short(data, frame + 3)
    if (components != 1 and components != 3) or not min(header[HEIGHT], header[WIDTH]) > 0:
        return OTHER
    header[COMPONENTS], header[SCAN] = components, at
    header[ORIENTATION] = orientation if orientation >= 0 else ASK_PILLOW if has_xmp else 1
    maybe_rgb = components == 3 and (untransformed or data[frame + 6] == ord("R"))
    if not plain or maybe_rgb or not _note_layout(data, frame, body, header, defined):
        return WHOLE
    mcus = header[COLUMNS] * header[ROWS]
    header[RESTARTS] = (mcus - 1) // header[INTERVAL] if header[INTERVAL] else 0
    is_large_enough = header[WIDTH] >= NARROWEST and stop - at >= _FEWEST_BYTES + 2 * header[RESTARTS]
    return BASELINE if is_large_enough else WHOLE


@helper
def _note_layout(data: Span, frame: int, scan: int, header: Span, defined: Span) -> bool:
    """Match the scan's components with the frame's and with their tables. False if it is not BASELINE."""
    components, end = header[COMPONENTS], header[SCAN]
    if end - scan != 4 + 2 * components or data[scan] != components:
        return False
    if _short(data, end - 3) != 63 or data[end - 1] != 0 or max(header[HEIGHT], header[WIDTH]) > 65500:
        return False
    for component in range(components):
        entry, choice = frame + 6 + 3 * component, data[scan + 2 + 2 * component]
        if data[entry] != data[scan + 1 + 2 * component] or (component and data[entry] <= data[entry - 3]):
            return False
        if data[entry + 2] > 3 or choice & 0xCC or (component and data[entry + 1] != 0x11):
            return False
        header[QUANTISATION + component] = defined[data[entry + 2]]
        header[DC + component], header[AC + component] = defined[4 + (choice >> 4)], defined[8 + (choice & 3)]
        if not min(header[QUANTISATION + component], header[DC + component], header[AC + component]):
            return False
    across, down = data[frame + 7] >> 4, data[frame + 7] & 15
    if not (1 <= across <= 2 and 1 <= down <= 2):
        return False
    header[ACROSS], header[DOWN] = (across, down) if components == 3 else (1, 1)
    header[COLUMNS] = -(-header[WIDTH] // (8 * header[ACROSS]))
    header[ROWS] = -(-header[HEIGHT] // (8 * header[DOWN]))
    return True


@helper
def _note_quantisation(data: Span, at: int, stop: int, defined: Span) -> bool:
    while at < stop:
        if data[at] & 0xEC:
            return False
        defined[data[at] & 3] = at
        at += 65 + 64 * (data[at] >> 4)
    return at == stop


@helper
def _note_huffman(data: Span, at: int, stop: int, defined: Span) -> bool:
    """False unless each table is a valid prefix code that lacks the code of all ones."""
    while at + 17 <= stop:
        symbols, free = 0, 1
        for length in range(1, 17):
            symbols, free = symbols + data[at + length], 2 * free - data[at + length]
            if free <= 0:
                return False
        if data[at] & 0xEC or not 0 < symbols <= 256 or at + 17 + symbols > stop:
            return False
        if data[at] < 16:
            for symbol in range(symbols):
                if data[at + 17 + symbol] > 15:
                    return False
        defined[4 + (data[at] >> 2) + (data[at] & 3)] = at + 1
        at += 17 + symbols
    return at == stop


@helper
def _orientation(data: Span, tiff: int, stop: int) -> int:
    """Tag 0x112 of the first directory of EXIF data, or -1 if it has none."""
    if stop - tiff < 8:
        return ASK_PILLOW
    little = _begins(data, tiff, stop, b"II*\0")
    directory = tiff + _number(data, tiff + 4, 4, little)
    if not (little or _begins(data, tiff, stop, b"MM\0*")) or directory + 2 > stop:
        return ASK_PILLOW
    end = directory + 2 + 12 * _number(data, directory, 2, little)
    if end > stop:
        return ASK_PILLOW
    for entry in range(directory + 2, end, 12):
        if _number(data, entry, 2, little) == 0x112:
            if _number(data, entry + 2, 2, little) != 3 or _number(data, entry + 4, 4, little) != 1:
                return ASK_PILLOW
            value = _number(data, entry + 8, 2, little)
            return value if 1 <= value <= 8 else 1
    return -1


@helper
def _number(data: Span, at: int, size: int, little: bool) -> int:
    value = 0
    for byte in range(size):
        value = 256 * value + data[at + (size - 1 - byte if little else byte)]
    return value


@helper
def _short(data: Span, at: int) -> int:
    return 256 * data[at] + data[at + 1]


@helper
def _begins(data: Span, at: int, stop: int, prefix: bytes) -> bool:
    matched = 0
    while matched < len(prefix) and at + matched < stop and data[at + matched] == prefix[matched]:
        matched += 1
    return matched == len(prefix)
