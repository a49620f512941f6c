"""PNG headers, many in one call: sizes, where the chunks lie, and how the samples become pixels."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.modes import Decoding
from feedline.codecs.png_inflate import checksum
from feedline.io.packed import Packed
from feedline.native.jit import brief_kernel, helper
from feedline.native.spans import Span, address_of, span_at

# The fields of a header. SAMPLES counts those of a stored pixel, and DEPTH those of a decoded one.
HEIGHT, WIDTH, BITS, COLOUR, SAMPLES, DEPTH, CONVERSION, METADATA = range(8)
# The file's place in the packed data, and offsets in the file: of the contents of PLTE and tRNS, and of the
# first IDAT chunk. STREAM_BYTES counts the contents of all IDAT chunks.
START, LENGTH, PALETTE, PALETTE_BYTES, ALPHAS, ALPHAS_BYTES, STREAM, STREAM_BYTES = range(8, 16)
FIELDS = 16

# Conversions. The last three go through a table of 256 entries.
REFUSED, COPY, DROP_ALPHA, OVER_WHITE, INDICES, GREY_LEVELS, COLOURS = range(7)

SIGNATURE = np.frombuffer(b"\x89PNG\r\n\x1a\n", np.uint8)
SAMPLES_BY_COLOUR = np.array([1, 0, 3, 1, 2, 0, 4])
_PALETTED = 3
_RGB, _STORED, _IDS = range(3)
_MODES = {"rgb": _RGB, "pillow": _RGB, "stored": _STORED, "ids": _IDS}
_IHDR, _PLTE, _TRNS, _IDAT, _IEND, _EXIF, _ACTL, _FCTL, _FDAT, _TEXT, _ZTXT, _ITXT = np.frombuffer(
    b"IHDRPLTEtRNSIDATIENDeXIfacTLfcTLfdATtEXtzTXtiTXt", ">u4"
).tolist()
# How the names begin of the texts in which Pillow looks for an orientation.
_RAW_PROFILE, _XMP, _EXIF_TEXT = np.frombuffer(b"Raw XML:exif", ">u4").tolist()
_MOST_INFLATION = 1032  # Deflate's best: 258 bytes from two bits.


def read_headers(files: Packed, decoding: Decoding, headers: Array) -> None:
    """Fill `headers`, which is (files, FIELDS) int64 zeros. Only those of files that are not REFUSED count."""
    headers[:, START], headers[:, LENGTH] = files.starts, files.stops - files.starts
    wanted = _MODES[decoding.mode], decoding.over_white, decoding.channels, 8 * decoding.dtype.itemsize
    _read_all(files.data.ctypes.data, headers, decoding.most_pixels, *wanted)


@helper
def number_at(file: Span, at: int) -> int:
    return (
        np.int64(file[at]) << 24 | np.int64(file[at + 1]) << 16 | np.int64(file[at + 2]) << 8 | file[at + 3]
    )  # type: ignore[no-any-return]


@helper
def row_bytes(header: Array, columns: int) -> int:
    return (columns * header[SAMPLES] * header[BITS] + 7) >> 3  # type: ignore[no-any-return]


@brief_kernel
def _read_all(
    data: int, headers: Array, most_pixels: int, mode: int, over_white: bool, channels: int, most_bits: int
) -> None:
    for header in headers:
        file = span_at(data + header[START], header[LENGTH], np.uint8)
        if not (_read_frame(file, header, most_pixels) and _find_chunks(file, header)):
            continue
        # Nothing is allocated for a size that the file is too short to hold.
        plausible = (
            header[HEIGHT] * row_bytes(header, header[WIDTH]) <= _MOST_INFLATION * header[STREAM_BYTES]
        )
        if plausible and header[BITS] <= most_bits:
            header[CONVERSION], header[DEPTH] = _conversion(header, mode, over_white, channels)
            header[ALPHAS_BYTES] *= over_white


@helper
def _read_frame(file: Span, header: Array, most_pixels: int) -> bool:
    if header[LENGTH] < 33 or number_at(file, 8) != 13 or number_at(file, 12) != _IHDR:
        return False
    for at in range(len(SIGNATURE)):
        if file[at] != SIGNATURE[at]:
            return False
    width, height, bits, colour = number_at(file, 16), number_at(file, 20), file[24], file[25]
    # The last three are the methods of compression, filtering and interlacing.
    if not 0 < width <= most_pixels // max(height, 1) or not height or file[26] or file[27] or file[28]:
        return False
    header[HEIGHT], header[WIDTH], header[BITS], header[COLOUR] = height, width, bits, colour
    header[SAMPLES] = SAMPLES_BY_COLOUR[colour] if colour < len(SAMPLES_BY_COLOUR) else 0
    if bits == 1 or bits == 2 or bits == 4:
        return bool(header[SAMPLES] == 1)
    return bool(header[SAMPLES] > 0 and (bits == 8 or (bits == 16 and colour != _PALETTED)))


@helper
def _find_chunks(file: Span, header: Array) -> bool:
    at, previous = len(SIGNATURE), 0
    while at + 12 <= header[LENGTH]:
        length, name, body = number_at(file, at), number_at(file, at + 4), at + 8
        if body + length + 4 > header[LENGTH]:
            return False
        if name == _IDAT:  # The stream has a checksum of its own.
            if header[STREAM] and previous != _IDAT:
                return False
            header[STREAM] = header[STREAM] or at
            header[STREAM_BYTES] += length
        elif checksum(np.uint32(0), address_of(file, at + 4), length + 4) != number_at(file, body + length):
            return False
        elif name == _IEND:
            return bool(header[STREAM] > 0 and (header[COLOUR] != _PALETTED or _palette_is_sound(header)))
        elif name in (_PLTE, _TRNS):
            field = PALETTE if name == _PLTE else ALPHAS
            if header[field] or header[STREAM] or length > (768 if name == _PLTE else 256):
                return False
            header[field], header[field + 1] = body, length
        elif name in (_ACTL, _FCTL, _FDAT) or (name == _IHDR and previous):
            return False
        elif name in (_TEXT, _ZTXT, _ITXT):
            word = number_at(file, body)
            header[METADATA] |= word in (_RAW_PROFILE, _XMP, _EXIF_TEXT)
        elif name == _EXIF:
            header[METADATA] = 1
        at, previous = body + length + 4, name
    return False


@helper
def _palette_is_sound(header: Array) -> bool:
    """Whole colours, and after them at most one alpha for each."""
    in_order = header[ALPHAS] == 0 or header[ALPHAS] > header[PALETTE]
    return bool(
        in_order
        and header[PALETTE_BYTES] % 3 == 0
        and header[PALETTE_BYTES] >= 3 * max(header[ALPHAS_BYTES], 1)
    )


@helper
def _conversion(header: Array, mode: int, over_white: bool, channels: int) -> tuple[int, int]:
    """How stored samples become decoded ones, and how many of those a pixel has."""
    samples, is_packed = header[SAMPLES], header[BITS] < 8
    if mode == _IDS:
        return (REFUSED if samples > 1 else INDICES if is_packed else COPY), 1
    if header[COLOUR] == _PALETTED:
        return (COLOURS if mode == _RGB else REFUSED), 3
    if (mode == _STORED and samples != channels) or (over_white and header[ALPHAS]):
        return REFUSED, 0
    if mode == _RGB and samples % 2 == 0:
        return (OVER_WHITE if over_white else DROP_ALPHA), samples - 1
    return (GREY_LEVELS if is_packed else COPY), samples
