"""A set of files on their way to pixels: sizes first, then only what the windows need."""

from collections.abc import Callable, Iterator

import numpy as np

from feedline.aliases import Array
from feedline.codecs import geometry, pillow
from feedline.codecs.chunks import lay_out
from feedline.codecs.formats import ImageFile, PillowFile, open_file
from feedline.codecs.jpeg import header as jpeg
from feedline.codecs.jpeg import libjpeg
from feedline.codecs.jpeg.decode import LaneDecoder
from feedline.codecs.modes import UINT8, Decoding
from feedline.codecs.pixels import ADDRESS, CHANNEL_STRIDE, COLUMN_STRIDE, FIELDS, Pixels
from feedline.codecs.png import Pngs
from feedline.errors import DataError
from feedline.io.packed import Packed
from feedline.native.scratch import scratch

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
        self.orientations = headers[:, jpeg.ORIENTATION]
        self._pngs: Pngs | None = None
        if jpeg.OTHER in headers[:, jpeg.KIND].tolist():
            self._pngs = pngs = Pngs(files, decoding)
            self._stored[pngs.taken] = pngs.sizes[pngs.taken]
            self.orientations[pngs.taken] = np.where(pngs.may_be_turned[pngs.taken], jpeg.ASK_PILLOW, 1)
        if not decoding.turns:
            self.orientations[:] = 1
        unusual = headers[:, jpeg.HEIGHT] * headers[:, jpeg.WIDTH] > decoding.most_pixels
        unusual |= self.orientations == jpeg.ASK_PILLOW
        if self._pngs is not None:
            unusual |= (headers[:, jpeg.KIND] == jpeg.OTHER) & ~self._pngs.taken
        for place in unusual.nonzero()[0].tolist():
            self._probe(place)
        self._turned = max(self.orientations.tolist(), default=1) > 1
        self.sizes = (
            geometry.shown_sizes(self._stored, self.orientations) if self._turned else self._stored.copy()
        )

    def pixels(
        self, windows: Array, reserve: Callable[[int], Array | None] | None = None
    ) -> Iterator[Pixels]:
        """Yield at least the windows, in order. With `reserve`, they must be whole, and may go into its memory."""
        if not len(windows):
            return
        if self._turned:
            windows = geometry.stored_windows(windows, self._stored, self.orientations)
        dtype, channels = self.decoding.dtype, self.decoding.channels
        windows, table, chunks = lay_out(self.headers, windows, channels * dtype.itemsize)
        lanes = LaneDecoder(self.files.data, self.headers, table)
        for start, stop, size in chunks:
            chunk = slice(start, stop)
            upright = not self._turned or (self.orientations[chunk] == 1).all()
            kept = reserve(size) if reserve and upright and size else None
            memory = scratch("decoded", size + _OVERREAD) if kept is None else kept
            shown, others = table[chunk], None
            shown[:, ADDRESS] += memory.ctypes.data
            done = lanes.decode(self.headers[chunk], shown)
            if not all(done) and len(refused := self._decode_whole_jpegs(start, shown, memory, done)):
                others = self._decode_others(start + refused, windows[start + refused])
                is_paid_for = (shown[refused, COLUMN_STRIDE] > 0) & (kept is not None)
                shown[refused] = _moved(others, shown[refused], is_paid_for)
            if self._turned:
                shown = geometry.shown_table(shown, self._stored[chunk], self.orientations[chunk])
            yield Pixels(shown, dtype, channels, (memory, others))
            del memory  # If the caller has let go of it too, the next chunk takes the same.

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
        if self._pngs is not None:
            self._pngs.taken[place] = False

    def _ask_orientation(self, place: int) -> int:
        return (self._opened.get(place) or open_file(self.files[place], self.decoding)).orientation()

    def _take_file(self, place: int) -> ImageFile:
        return self._opened.pop(place, None) or open_file(self.files[place], self.decoding)

    def _decode_whole_jpegs(self, start: int, table: Array, memory: Array, done: list[bool]) -> Array:
        """Fill more rows of a table for the files from `start` on. Returns the rows that are left unfilled."""
        headers = self.headers[start : start + len(table)]
        for place in (headers[:, jpeg.KIND] == jpeg.WHOLE).nonzero()[0].tolist():
            height, width, depth = headers[place, jpeg.HEIGHT : jpeg.COMPONENTS + 1].tolist()
            home = memory[table[place, ADDRESS] - memory.ctypes.data :][: height * width * depth]
            done[place] = libjpeg.decode_whole(self.files[start + place], (height, width, depth), home)
        return np.logical_not(done).nonzero()[0]

    def _decode_others(self, places: Array, windows: Array) -> Pixels:
        """At least these windows, as stored, of files that the JPEG decoder has left."""
        dtype, channels = self.decoding.dtype, self.decoding.channels
        table, pngs = np.zeros((len(places), FIELDS), np.int64), None
        if self._pngs is not None and (is_png := self._pngs.taken[places]).any():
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
