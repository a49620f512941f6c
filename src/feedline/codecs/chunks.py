"""Where the decoded parts of some files go: in chunks, each of which is decoded and rendered while in cache."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pixels as p
from feedline.codecs.jpeg import header as jpeg
from feedline.native import contention
from feedline.native.jit import brief_kernel

_CHUNK_BYTES = 12 << 20  # Each chunk costs its caller some Python, yet should stay in the last-level cache.
_CHUNK_BYTES_IF_CONTENDED = 64 << 20


def lay_out(headers: Array, windows: Array, pixel_bytes: int) -> tuple[Array, Array, list[list[int]]]:
    """Returns the windows, cut to their pictures; a Pixels table; and each chunk's start, stop and bytes.

    The table's addresses count from the start of their chunk. Only JPEGs take up any of its bytes.
    """
    windows = np.array(windows, np.int64, order="C")
    table, chunks = np.empty((len(headers), p.FIELDS), np.int64), np.zeros((len(headers), 3), np.int64)
    most = _CHUNK_BYTES_IF_CONTENDED if contention.is_contended() else _CHUNK_BYTES
    count = _lay_out(headers, windows, most // pixel_bytes, table, chunks)
    return windows, table, chunks[:count].tolist()


@brief_kernel
def _lay_out(headers: Array, windows: Array, most_pixels: int, table: Array, chunks: Array) -> int:
    chunk = start = used = pixels = 0
    for place in range(len(headers)):
        header, window, row = headers[place], windows[place], table[place]
        in_lanes = header[jpeg.KIND] == jpeg.BASELINE
        for axis in range(2):
            side = header[jpeg.HEIGHT + axis]
            corner = window[axis] = min(max(window[axis], 0), side - 1)
            extent = window[axis + 2] = min(max(window[axis + 2], 1), side - corner)
            extent = max(extent, axis * jpeg.NARROWEST) if in_lanes else side
            row[p.TOP + axis], row[p.HEIGHT + axis] = min(corner, side - extent), extent
        area = row[p.HEIGHT] * row[p.WIDTH]
        depth = 0 if header[jpeg.KIND] == jpeg.OTHER else header[jpeg.COMPONENTS]
        # The lanes make planes, and libjpeg-turbo interleaves.
        step, plane = (1, area) if in_lanes else (depth, 1)
        row[p.ADDRESS], row[p.ROW_STRIDE], row[p.COLUMN_STRIDE] = used, row[p.WIDTH] * step, step
        row[p.CHANNEL_STRIDE] = plane if depth > 1 else 0
        used, pixels = used + area * depth, pixels + area
        if pixels >= most_pixels or place + 1 == len(headers):
            chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2] = start, place + 1, used
            chunk, start, used, pixels = chunk + 1, place + 1, 0, 0
    return chunk
