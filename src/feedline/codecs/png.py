"""The common kinds of PNG, many in one call and without the GIL. Whatever is not plainly sound is refused."""

import zlib

import numpy as np

from feedline.aliases import Array
from feedline.codecs import png_header as fields
from feedline.codecs.modes import FLOAT32, UINT8, Decoding
from feedline.codecs.pixels import ADDRESS, FIELDS, Pixels
from feedline.codecs.png_inflate import has_libdeflate
from feedline.codecs.png_rows import decode_windows, unfilter_all, working_bytes
from feedline.io.packed import Packed
from feedline.native.scratch import scratch

_OVERREAD = 64  # Renderers load whole vectors, past an image's last pixel.
_DTYPES = (UINT8, np.dtype(np.uint16), FLOAT32)
# Of an interlaced file's passes: the first row and column, and the steps between rows and between columns.
_PASSES = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))


class Pngs:
    """Those of some files that the PNG kernels can decode as `decoding` asks."""

    def __init__(self, files: Packed, decoding: Decoding) -> None:
        self._files, self._decoding = files, decoding
        self._headers = np.zeros((len(files), fields.FIELDS), np.int64)
        # Data sets without a PNG must not pay for loading the kernels.
        first_bytes = files.data[files.starts[files.stops > files.starts]]
        wanted = decoding.dtype in _DTYPES and decoding.colors is None
        if wanted and (first_bytes == fields.SIGNATURE[0]).any() and has_libdeflate():
            fields.read_headers(files, decoding, self._headers)
        self.taken: Array = self._headers[:, fields.CONVERSION] != fields.REFUSED
        self.sizes: Array = self._headers[:, fields.HEIGHT : fields.WIDTH + 1]
        """Heights and widths as stored, of the files taken."""
        self.may_be_turned: Array = self.taken & (self._headers[:, fields.METADATA] != 0)
        """Which have metadata that can state an orientation."""

    def decode(self, places: Array, windows: Array) -> Pixels:
        """A window (top, left, height, width) of each of these taken files, which must lie inside it.

        A file that turns out to be damaged gets a table row of zeros.
        """
        headers, dtype = self._headers[places], self._decoding.dtype
        depths = headers[:, fields.DEPTH] * dtype.itemsize
        lengths = windows[:, 2] * windows[:, 3] * depths
        memory = scratch("png pixels", int(lengths.sum()) + _OVERREAD)
        table = np.empty((len(places), FIELDS), np.int64)
        table[:, ADDRESS] = memory.ctypes.data + lengths.cumsum() - lengths
        across_channels = dtype.itemsize * (headers[:, fields.DEPTH] > 1)
        table[:, ADDRESS + 1 :] = np.column_stack([windows[:, 3] * depths, depths, across_channels, windows])
        work = scratch("png work", working_bytes(headers))
        decode_windows(self._files.data.ctypes.data, headers, table, work, np.empty(0, dtype))
        return Pixels(table, dtype, self._decoding.channels, memory)


def deep_bands(file: Array) -> int:
    """The bands of a PNG of 16 bits, and 0 for any other PNG."""
    return int(fields.SAMPLES_BY_COLOUR[file[25]]) if file[24] == 16 else 0


def deep_samples(file: Array) -> Array:
    """(H, W, C) uint16 from any PNG of 16 bits whose header Pillow has accepted."""
    width, height = file[16:24].view(">u4").tolist()
    stream, at, bands = [], len(fields.SIGNATURE), deep_bands(file)
    while at + 8 <= len(file):
        length = int.from_bytes(file[at : at + 4].data, "big")
        if file[at + 4 : at + 8].tobytes() == b"IDAT":
            stream.append(file[at + 8 : at + 8 + length].tobytes())
        at += length + 12
    samples = np.empty((height, width, bands), np.uint16)
    passes = _PASSES if file[28] else [(0, 0, 1, 1)]
    parts = [samples[top::down, left::across] for top, left, down, across in passes]
    lengths = [part.nbytes + len(part) if part.size else 0 for part in parts]
    inflater = zlib.decompressobj()
    # Asking for a byte too many makes zlib go on to the checksum.
    filtered = inflater.decompress(b"".join(stream), sum(lengths) + 1)
    if len(filtered) != sum(lengths) or not inflater.eof:
        raise ValueError("its pixel data is truncated or damaged")
    for part, stop, length in zip(parts, np.cumsum(lengths).tolist(), lengths, strict=True):
        if length:
            rows = unfilter_all(filtered[stop - length : stop], len(part), 2 * bands)
            part[...] = rows.view(">u2").reshape(part.shape)
    return samples
