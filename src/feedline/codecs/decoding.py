"""A set of files on their way to pixels: sizes first, then only what the windows need."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from feedline.aliases import Array
from feedline.codecs import geometry, pillow
from feedline.codecs.formats import ImageFile, PillowFile, open_file
from feedline.codecs.jpeg import header as jpeg
from feedline.codecs.jpeg import libjpeg
from feedline.codecs.jpeg.decode import decode_windows, widened
from feedline.codecs.modes import UINT8, Decoding
from feedline.codecs.pixels import ADDRESS, CHANNEL_STRIDE, FIELDS, Pixels
from feedline.codecs.png import Pngs
from feedline.errors import DataError
from feedline.io.packed import Packed
from feedline.native import contention
from feedline.native.scratch import scratch

_CHUNK_BYTES = 12 << 20  # Each chunk costs its caller some Python, yet should stay in the last-level cache.
_CHUNK_BYTES_IF_CONTENDED = 48 << 20
_OVERREAD = 64  # Renderers load whole vectors, past an image's last pixel.


class Decoder:
    """For one thread. What goes wrong with a file goes into `errors`, under its place.

    The fast decoders of JPEG and PNG each take their files of a chunk at once. The rest, and whatever they
    refuse, is decoded file by file.
    """

    def __init__(self, files: Packed, describe: Callable[[int], str], decoding: Decoding) -> None:
        self.files, self.errors = files, dict(files.errors)
        self._describe, self.decoding = describe, decoding
        self.headers = headers = jpeg.read_headers(files)
        self._stored = headers[:, jpeg.HEIGHT : jpeg.WIDTH + 1]
        self._opened: dict[int, ImageFile] = {}
        if not decoding.is_rgb:
            headers[:, jpeg.KIND] = jpeg.OTHER
        self._pngs = pngs = Pngs(files, decoding)
        self._stored[pngs.taken] = pngs.sizes[pngs.taken]
        headers[pngs.taken, jpeg.ORIENTATION] = np.where(pngs.may_be_turned[pngs.taken], jpeg.ASK_PILLOW, 1)
        if not decoding.turns:
            headers[:, jpeg.ORIENTATION] = 1
        unusual = (headers[:, jpeg.KIND] == jpeg.OTHER) & ~pngs.taken
        unusual |= headers[:, jpeg.ORIENTATION] == jpeg.ASK_PILLOW
        for place in np.flatnonzero(unusual | (self._stored.prod(axis=1) > decoding.most_pixels)).tolist():
            self._probe(place)
        self.orientations = headers[:, jpeg.ORIENTATION]
        self._turned = bool((self.orientations > 1).any())
        self.sizes = geometry.shown_sizes(self._stored, self.orientations)

    def pixels(
        self, windows: Array, reserve: Callable[[int], Array | None] | None = None
    ) -> Iterator[Pixels]:
        """Yield at least the windows, in order. With `reserve`, they must be whole, and may go into its memory."""
        if not len(windows):
            return
        corners = np.minimum(np.maximum(windows[:, :2], 0), self.sizes - 1)
        extents = np.minimum(np.maximum(windows[:, 2:], 1), self.sizes - corners)
        windows = np.concatenate([corners, extents], axis=1)
        if self._turned:
            windows = geometry.stored_windows(windows, self._stored, self.orientations)
        kinds = self.headers[:, jpeg.KIND]
        in_lanes, depths = kinds == jpeg.BASELINE, self.headers[:, jpeg.COMPONENTS] * (kinds != jpeg.OTHER)
        parts = np.where(
            in_lanes[:, None], widened(windows, self._stored[:, 1]), geometry.whole_windows(self._stored)
        )
        areas = parts[:, 2] * parts[:, 3]
        offsets = np.append(0, (areas * depths).cumsum())
        # The lanes make planes, and libjpeg-turbo interleaves.
        steps, planes = np.where(in_lanes, 1, depths), np.where(in_lanes, areas, 1) * (depths > 1)
        table = np.column_stack([offsets[:-1], parts[:, 3] * steps, steps, planes, parts])
        dtype, channels = self.decoding.dtype, self.decoding.channels
        most = _CHUNK_BYTES_IF_CONTENDED if contention.is_contended() else _CHUNK_BYTES
        breaks = np.flatnonzero(np.diff(channels * dtype.itemsize * areas.cumsum() // most)) + 1
        for start, stop in itertools.pairwise([0, *breaks.tolist(), len(parts)]):
            chunk, size = slice(start, stop), int(offsets[stop] - offsets[start])
            upright = not self._turned or (self.orientations[chunk] == 1).all()
            kept = reserve(size) if reserve and upright and size else None
            memory = scratch("decoded", size + _OVERREAD) if kept is None else kept
            shown, others = table[chunk], None
            shown[:, ADDRESS] += memory.ctypes.data - offsets[start]
            if len(refused := self._decode_jpegs(start, shown, memory)):
                others = self._decode_others(start + refused, windows[start + refused])
                is_paid_for = (depths[start + refused] > 0) & (kept is not None)
                shown[refused] = _moved(others, shown[refused], is_paid_for)
            if self._turned:
                shown = geometry.shown_table(shown, self._stored[chunk], self.orientations[chunk])
            yield Pixels(shown, dtype, channels, (memory, others))

    def shrunk(self, place: int, height: int, width: int) -> Array | None:
        """One RGB image at a smaller size, as shown. JPEGs are decoded at a half, a quarter or an eighth."""
        if place in self.errors:
            return None
        chosen = slice(place, place + 1)
        size = geometry.shown_sizes(np.array([(height, width)]), self.orientations[chosen])
        height, width = size[0].tolist()
        try:
            file, box = self._take_file(place), None
            if isinstance(file, PillowFile):
                box = file.draft(height, width)
            small = pillow.resize(file.decode(self.decoding), height, width, box)
        except Exception as error:
            self._fail(place, error)
            return None
        table = geometry.shown_table(
            Pixels.of_images([small], UINT8, 3).table, size, self.orientations[chosen]
        )
        return geometry.view_of(Pixels(table, UINT8, small.shape[2], small), 0)

    def _probe(self, place: int) -> None:
        header = self.headers[place]
        if place not in self.errors:
            try:
                if header[jpeg.KIND] == jpeg.OTHER:
                    self._opened[place] = file = self._take_file(place)
                    self._stored[place] = file.size
                self.decoding.check_size(*self._stored[place].tolist())
                header[jpeg.ORIENTATION] = self._ask_orientation(place) if self.decoding.turns else 1
                return
            except Exception as error:
                self._fail(place, error)
        header[jpeg.KIND], self._stored[place], header[jpeg.ORIENTATION] = jpeg.OTHER, 1, 1
        self._pngs.taken[place] = False

    def _ask_orientation(self, place: int) -> int:
        return (self._opened.get(place) or open_file(self.files[place], self.decoding)).orientation()

    def _take_file(self, place: int) -> ImageFile:
        return self._opened.pop(place, None) or open_file(self.files[place], self.decoding)

    def _decode_jpegs(self, start: int, table: Array, memory: Array) -> Array:
        """Fill the rows of a table for the files from `start` on. Returns the rows that are left unfilled."""
        headers = self.headers[start : start + len(table)]
        done = headers[:, jpeg.KIND] == jpeg.BASELINE
        if done.any():
            with contention.watched():
                done[done] = decode_windows(self.files.data, headers[done], table[done])
        for place in (headers[:, jpeg.KIND] == jpeg.WHOLE).nonzero()[0].tolist():
            height, width, depth = headers[place, jpeg.HEIGHT : jpeg.COMPONENTS + 1].tolist()
            home = memory[table[place, ADDRESS] - memory.ctypes.data :][: height * width * depth]
            done[place] = libjpeg.decode_whole(self.files[start + place], (height, width, depth), home)
        return (~done).nonzero()[0]

    def _decode_others(self, places: Array, windows: Array) -> Pixels:
        """At least these windows, as stored, of files that the JPEG decoder has left."""
        dtype, channels = self.decoding.dtype, self.decoding.channels
        table, is_png, pngs = np.zeros((len(places), FIELDS), np.int64), self._pngs.taken[places], None
        if is_png.any():
            pngs = self._pngs.decode(places[is_png], windows[is_png])
            table[is_png] = pngs.table
        left = table[:, ADDRESS] == 0
        rest = Pixels.of_images(
            [self._decode_whole(place) for place in places[left].tolist()], dtype, channels
        )
        table[left] = rest.table
        return Pixels(table, dtype, channels, (pngs, rest))

    def _decode_whole(self, place: int) -> Array | None:
        if place in self.errors:
            return None
        try:
            pixels = self._take_file(place).decode(self.decoding)
            if list(pixels.shape[:2]) != self._stored[place].tolist():
                raise ValueError("its pixels do not have the size that its header states")
        except Exception as error:  # Pillow's decoders raise many kinds.
            self._fail(place, error)
            return None
        return pixels

    def _fail(self, place: int, error: Exception) -> None:
        reason = str(error) or type(error).__name__
        self.errors[place] = DataError(f"{self._describe(place)} cannot be decoded: {reason}")


def _moved(others: Pixels, planned: Array, is_paid_for: Array) -> Array:
    """The table of `others`. Those that have a place in a cache's memory, as `planned`, move there."""
    rows = others.table.copy()
    is_grey = rows[:, CHANNEL_STRIDE] == 0
    moving = is_paid_for & (rows[:, ADDRESS] != 0) & (is_grey == (planned[:, CHANNEL_STRIDE] == 0))
    if moving.any():
        homes = geometry.packed(rows[moving], others.channels, 1)
        homes[:, ADDRESS] = planned[moving, ADDRESS]
        geometry.copy_images(rows[moving], homes, others.channels, 1)
        rows[moving] = homes
    return rows
