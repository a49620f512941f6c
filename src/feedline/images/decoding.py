"""A set of files on their way to pixels: sizes first, then only what the windows need."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.images import geometry, ordinary
from feedline.images import jpeg_header as jpeg
from feedline.images.jpeg_scan import BUILT, record_sizes
from feedline.images.jpeg_splice import regions, splice
from feedline.images.packed import Packed
from feedline.images.pixels import FIELDS, Pixels
from feedline.images.scratch import scratch
from feedline.images.seek_index import SeekIndex

UINT8 = np.dtype(np.uint8)
_CHUNK_BYTES = 4 << 20
_OVERREAD = 64  # Renderers load whole vectors, past an image's last pixel.
_LARGEST_SHARE = 0.92  # Of a file's area: above it, decoding everything is as quick as splicing.


class Decoder:
    """For one thread. What goes wrong with a file goes into `errors`, under its place."""

    def __init__(
        self, files: Packed, describe: Callable[[int], str], truncated: bool, as_stored: bool
    ) -> None:
        self.files, self.errors = files, dict(files.errors)
        self._describe, self._truncated, self._as_stored = describe, truncated, as_stored
        self.headers = headers = jpeg.read_headers(files)
        self._stored = headers[:, jpeg.HEIGHT : jpeg.WIDTH + 1]
        self._opened: dict[int, Any] = {}
        if as_stored:
            headers[:, jpeg.ORIENTATION] = 1
        unusual = (headers[:, jpeg.KIND] == jpeg.OTHER) | (headers[:, jpeg.ORIENTATION] == jpeg.ASK_PILLOW)
        for place in np.flatnonzero(unusual | (self._stored.prod(axis=1) > ordinary.MOST_PIXELS)).tolist():
            self._probe(place)
        self.orientations = headers[:, jpeg.ORIENTATION]
        self._turned = bool((self.orientations > 1).any())
        self.sizes = geometry.shown_sizes(self._stored, self.orientations)

    def pixels(
        self,
        windows: Array,
        index: SeekIndex,
        keys: Array,
        reserve: Callable[[int], Array | None] | None = None,
    ) -> Iterator[Pixels]:
        """Yield at least the windows, in order. Whole upright JPEGs go into memory from `reserve`, if any."""
        if not len(windows):
            return
        corners = np.clip(windows[:, :2], 0, self.sizes - 1)
        windows = np.concatenate([corners, np.clip(windows[:, 2:], 1, self.sizes - corners)], axis=1)
        if self._turned:
            windows = geometry.stored_windows(windows, self._stored, self.orientations)
        parts = geometry.whole_windows(self._stored)
        seeking, records = self._choose_parts(windows, parts, index, keys)
        ends = (3 * parts[:, 2] * parts[:, 3]).cumsum()
        breaks = [0, *(np.flatnonzero(np.diff(ends // _CHUNK_BYTES)) + 1).tolist(), len(parts)]
        firsts = seeking.searchsorted(breaks).tolist()
        for start, stop, first, last in zip(breaks, breaks[1:], firsts, firsts[1:], strict=False):
            cuts: dict[int, Array] = {}
            if first < last:
                places = seeking[first:last]
                chosen = Packed(records.data, records.starts[first:last], records.stops[first:last])
                cut, found = splice(self.files.data, self.headers[places], parts[places], chosen)
                if BUILT in found:
                    index.add(_new_records(keys[places], chosen, found))
                bounds = zip(places.tolist(), cut.starts.tolist(), cut.stops.tolist(), strict=True)
                cuts = {place: cut.data[begin:end] for place, begin, end in bounds if end}
            yield self._decode_chunk(start, parts[start:stop].tolist(), cuts, reserve)

    def new_records(self, index: SeekIndex, keys: Array) -> dict[int, bytes]:
        """The seek records that `index` lacks, or has wrong."""
        places = np.flatnonzero(self.headers[:, jpeg.KIND] == jpeg.SEEKABLE)
        if not len(places):
            return {}
        records, _ = index.fetch(keys[places], record_sizes(self.headers[places]))
        nothing = np.zeros((len(places), 4), np.int64)
        found = splice(self.files.data, self.headers[places], nothing, records).found
        return _new_records(keys[places], records, found)

    def shrunk(self, place: int, height: int, width: int) -> Array | None:
        """One image at a smaller size, as shown. JPEGs are decoded at a half, a quarter or an eighth."""
        if place in self.errors:
            return None
        chosen = slice(place, place + 1)
        size = geometry.shown_sizes(np.array([(height, width)]), self.orientations[chosen])
        height, width = size[0].tolist()
        try:
            image = self._opened.pop(place, None) or ordinary.open_image(self.files[place])
            _, box = image.draft(None, (width, height)) or (None, None)
            small = ordinary.resize(
                ordinary.decode(image, self._truncated, self._as_stored), height, width, box
            )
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
                    image = self._opened[place] = ordinary.open_image(self.files[place])
                    self._stored[place] = image.height, image.width
                ordinary.check_size(*self._stored[place].tolist())
                header[jpeg.ORIENTATION] = 1 if self._as_stored else self._ask_orientation(place)
                return
            except Exception as error:
                self._fail(place, error)
        header[jpeg.KIND], self._stored[place], header[jpeg.ORIENTATION] = jpeg.OTHER, 1, 1

    def _ask_orientation(self, place: int) -> int:
        return ordinary.orientation_of(self._opened.get(place) or ordinary.open_image(self.files[place]))

    def _choose_parts(
        self, windows: Array, parts: Array, index: SeekIndex, keys: Array
    ) -> tuple[Array, Packed]:
        """Narrow `parts` where splicing pays. Returns those places and their records."""
        places = np.flatnonzero(self.headers[:, jpeg.KIND] == jpeg.SEEKABLE)
        needed = regions(self.headers[places], windows[places])
        pays = needed[:, 2] * needed[:, 3] < _LARGEST_SHARE * self._stored[places].prod(axis=1)
        places, needed = places[pays], needed[pays]
        records, known = index.fetch(keys[places], record_sizes(self.headers[places]))
        if not index.has_room:
            places, needed = places[known], needed[known]
            records = Packed(records.data, records.starts[known], records.stops[known])
        parts[places] = needed
        return places, records

    def _decode_chunk(
        self, start: int, parts: list[list[int]], cuts: dict[int, Array], reserve: Callable[[int], Any] | None
    ) -> Pixels:
        chunk = slice(start, start + len(parts))
        facts = self.headers[chunk, : jpeg.ORIENTATION + 1].tolist()
        room = sum(3 * part[2] * part[3] for part, fact in zip(parts, facts, strict=True) if fact[jpeg.KIND])
        buffer, used = scratch("decoded", room + _OVERREAD), 0
        rows, images = [], []
        for place, (part, fact) in enumerate(zip(parts, facts, strict=True), start):
            kind, height, width, depth, orientation = fact
            image = home = None
            if place in cuts:
                image = _decode_strictly(cuts[place], depth, buffer[used:])
            corner = (0, 0) if image is None else part[:2]
            if image is None and kind != jpeg.OTHER:
                if part[2:] == [height, width]:
                    home = reserve(height * width * depth) if reserve and orientation == 1 else None
                    home = buffer[used:] if home is None else home
                image = _decode_strictly(self.files[place], depth, home)
            if image is None:
                image = self._decode_with_pillow(place)
                if image is not None and home is not None and image.shape[2] == depth:
                    home[: image.size] = image.reshape(-1)
                    image = home[: image.size].reshape(image.shape)
            if image is None:
                rows.append((0,) * FIELDS)
                continue
            height, width, depth = image.shape
            rows.append((image.ctypes.data, width * depth, depth, depth > 1, *corner, height, width))
            images.append(image)
            used += depth * part[2] * part[3] if kind != jpeg.OTHER else 0
        table = np.array(rows, np.int64)
        if self._turned:
            table = geometry.shown_table(table, self._stored[chunk], self.orientations[chunk])
        return Pixels(table, UINT8, 3, (buffer, images))

    def _decode_with_pillow(self, place: int) -> Array | None:
        if place in self.errors:
            return None
        try:
            image = self._opened.pop(place, None) or ordinary.open_image(self.files[place])
            ordinary.check_size(image.height, image.width)
            pixels = ordinary.decode(image, self._truncated, self._as_stored)
            if list(pixels.shape[:2]) != self._stored[place].tolist():
                raise ValueError("its pixels do not have the size that its header states")
        except Exception as error:  # Pillow's decoders raise many kinds.
            self._fail(place, error)
            return None
        return pixels

    def _fail(self, place: int, error: Exception) -> None:
        reason = str(error) or type(error).__name__
        self.errors[place] = DataError(f"{self._describe(place)} cannot be decoded: {reason}")


def _new_records(keys: Array, records: Packed, found: Array) -> dict[int, bytes]:
    return {int(keys[place]): records[place].tobytes() for place in np.flatnonzero(found == BUILT).tolist()}


def _decode_strictly(file: Array, channels: int, into: Array | None) -> Array | None:
    """None for a JPEG with any flaw, which Pillow then judges. Lenient, this would accept half a file."""
    import simplejpeg

    try:
        return simplejpeg.decode_jpeg(file, "RGB" if channels > 1 else "GRAY", buffer=into, strict=True)
    except ValueError:
        return None
