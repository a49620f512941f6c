"""What takes the place of Pillow's loading. Data sets catch its errors, so a file that may fail is left to it."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import view_of, whole_windows
from feedline.codecs.jpeg import header as jpeg_header
from feedline.codecs.modes import Decoding
from feedline.codecs.pixels import ADDRESS
from feedline.codecs.png import Pngs
from feedline.io.packed import Packed
from feedline.native.jit import brief_kernel
from feedline.native.spans import span_at

_FIRST_RESTART, _LAST_RESTART, _END = 0xD0, 0xD7, 0xD9
_BLOCK = 512


def jpeg_can_wait(file: bytes) -> bool:
    """Whether the tables are valid and one scan runs to the end marker. Pillow fails on no such file."""
    packed = _alone(file)
    header = jpeg_header.read_headers(packed)[0]
    if header[jpeg_header.KIND] != jpeg_header.BASELINE:
        return False
    return _first_marker(packed.data[header[jpeg_header.SCAN] :]) == _END


@brief_kernel
def _first_marker(scan: Array) -> int:
    """The code of the first marker that is no restart, or 0."""
    data = span_at(scan.ctypes.data, len(scan), scan)
    for start in range(0, len(scan) - 1, _BLOCK):
        stop, found = min(start + _BLOCK, len(scan) - 1), np.uint8(0)
        for i in range(start, stop):  # Without an exit, this loop is vectorised.
            found |= np.uint8(data[i] == 0xFF) & np.uint8(data[i + 1] != 0)
        for i in range(start, stop if found else start):
            if data[i] == 0xFF and data[i + 1] != 0 and not _FIRST_RESTART <= data[i + 1] <= _LAST_RESTART:
                return int(np.int64(data[i + 1]))
    return 0


def decoded_png(file: bytes) -> Array | None:
    """(H, W, 3) bytes of a sound RGB file. A PNG cannot wait, since only decoding shows that it is sound."""
    if _last_chunks(file) != [b"IDAT", b"IEND"]:  # Pillow reads metadata that follows the pixels as it loads.
        return None
    pngs = Pngs(_alone(file), Decoding("pillow"))
    if not pngs.taken[0]:
        return None
    pixels = pngs.decode(np.zeros(1, np.int64), whole_windows(pngs.sizes))
    return view_of(pixels, 0) if pixels.table[0, ADDRESS] else None


def _last_chunks(file: bytes) -> list[bytes]:
    names, at = [], 8
    while at < len(file):
        names.append(file[at + 4 : at + 8])
        at += int.from_bytes(file[at : at + 4], "big") + 12
    return names[-2:]


def _alone(file: bytes) -> Packed:
    return Packed(np.frombuffer(bytearray(file), np.uint8), np.zeros(1, np.int64), np.array([len(file)]))
