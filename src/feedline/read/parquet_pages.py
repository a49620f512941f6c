"""Where each value of a binary Parquet column lies, so that one image is read without its whole row group.

PyArrow reads no less than a row group. But an uncompressed page holds its values as they are, and Snappy
compresses each 64 KiB of a page on its own, so a value needs only the blocks that it overlaps.
"""

import io
from typing import IO, Any

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import kernel

START, STOP, INFLATED, SKIP, LENGTH = range(5)
"""A value's entry: bytes START:STOP of the file inflate to INFLATED bytes (0 if they are not compressed), and
the value is the LENGTH bytes after the first SKIP. LENGTH is -1 for a null."""
NULL = (0, 0, 0, 0, -1)

_SNAPPY_BLOCK = 1 << 16
_LARGEST_SNAPPY_RATIO = 22
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8


def locate_values(
    stream: IO[bytes], start: int, stop: int, rows: int, depth: int, codec: str
) -> Array | None:
    """(rows, 5) entries for the column chunk at start:stop, whose non-null values have level `depth`.

    None if the chunk is stored in some other way, or is damaged: PyArrow is the judge of those.
    """
    if codec not in ("UNCOMPRESSED", "SNAPPY"):
        return None
    # Page by page, since the footer's count of rows may be wrong by any amount.
    pages, dictionary, row = [], np.empty((0, 5), np.int64), 0
    try:
        while row < rows:
            stream.seek(start)
            # The numbers are the fields of PageHeader and of its parts, in parquet.thrift.
            header = _struct(stream)
            kind, body, start = header[1], stream.tell(), stream.tell() + header[3]
            details = header[{_DATA_PAGE: 5, _DICTIONARY_PAGE: 7, _DATA_PAGE_V2: 8}[kind]]
            count, encoding = details[1], details[4 if kind == _DATA_PAGE_V2 else 2]
            _require(body <= start <= stop and 0 <= count <= rows - (kind != _DICTIONARY_PAGE) * row)
            levels = stream.read(details[5]) if kind == _DATA_PAGE_V2 else b""
            is_compressed = codec == "SNAPPY" and (kind != _DATA_PAGE_V2 or details.get(7, True))
            page = _Page(stream, start, header[2] - len(levels) if is_compressed else None)
            if kind == _DICTIONARY_PAGE:
                dictionary = page.values(count)
                continue
            if kind == _DATA_PAGE and depth:
                _require(details[3] == _RLE)
                levels = page.read(int.from_bytes(page.read(4), "little"))
            present = (
                np.flatnonzero(_runs(levels, depth.bit_length(), count) == depth) if depth else range(count)
            )
            if encoding == _PLAIN:
                found = page.values(len(present))
            else:
                _require(encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY))
                coded = page.read(page.stop - page.stream.tell()) or b"\0"
                found = dictionary[_runs(coded[1:], coded[0], len(present))]
            pages.append(np.tile(np.array(NULL, np.int64), (count, 1)))
            pages[-1][present] = found
            row += count
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    return np.concatenate(pages)


def inflate(blocks: Any, size: int) -> Any:
    """Whole Snappy blocks, cut out of a page, as their `size` bytes."""
    preamble = bytes(
        size >> shift & 0x7F | 0x80 * (size >> shift > 0x7F) for shift in range(0, size.bit_length(), 7)
    )
    return _decompress(preamble + blocks, size)


def _decompress(data: Any, size: int) -> Any:
    import pyarrow as pa

    try:
        return pa.Codec("snappy").decompress(data, size)
    except (OSError, pa.ArrowException) as error:
        raise ValueError(str(error)) from None


class _Page:
    """The part of a page from the stream's position to `stop`; inflated to `inflated` bytes, if given."""

    def __init__(self, stream: IO[bytes], stop: int, inflated: int | None) -> None:
        import pyarrow as pa

        self.stream, self.stop, self._blocks = stream, stop, None
        if inflated is not None:
            body = stream.tell()
            compressed = self.read(stop - body)
            _require(0 <= inflated <= _LARGEST_SNAPPY_RATIO * len(compressed))
            self._blocks = np.empty(-(-inflated // _SNAPPY_BLOCK) + 1, np.int64)
            _require(_find_blocks(np.frombuffer(compressed, np.uint8), self._blocks) == inflated)
            self._blocks += body
            self.stream, self.stop = pa.BufferReader(_decompress(compressed, inflated)), inflated

    def read(self, count: int) -> bytes:
        _require(0 <= count <= self.stop - self.stream.tell())
        return self.stream.read(count)

    def values(self, count: int) -> Array:
        """Entries for the rest of the page: values that each follow their length."""
        position, bounds = self.stream.tell(), []
        for _ in range(count):
            _require(position + 4 <= self.stop)
            self.stream.seek(position)
            start = position + 4
            position = start + int.from_bytes(self.stream.read(4), "little")
            bounds.append((start, position))
        _require(position == self.stop)
        starts, stops = np.array(bounds, np.int64).reshape(-1, 2).T
        if self._blocks is None:
            return np.stack([starts, stops, 0 * starts, 0 * starts, stops - starts], axis=1)
        first, last = starts // _SNAPPY_BLOCK, -(-stops // _SNAPPY_BLOCK)
        inflated = np.minimum(last * _SNAPPY_BLOCK, self.stop) - first * _SNAPPY_BLOCK
        places = [self._blocks[first], self._blocks[last], inflated, starts % _SNAPPY_BLOCK, stops - starts]
        return np.stack(places, axis=1)


@kernel
def _find_blocks(data: Array, blocks: Array) -> int:
    """Note where in Snappy `data` each 64 KiB of output starts, and where it all ends.

    Returns the size of the output; -1 if it is malformed, or if a block refers to an earlier one.
    """
    position, written, found = 0, 0, 0
    while position < len(data) and data[position] & 0x80:
        position += 1
    position += 1
    while position < len(data):
        within = written % _SNAPPY_BLOCK
        if within == 0:
            if found >= len(blocks) - 1:
                return -1
            blocks[found] = position
            found += 1
        tag: Any = np.int64(data[position])
        kind, length = tag & 3, (tag >> 2) + 1
        extra = max(length - 60, 0) if kind == 0 else 1 << (kind - 1)
        if position + extra >= len(data):
            return -1
        operand: Any = 0
        for place in range(extra):
            operand |= np.int64(data[position + 1 + place]) << (8 * place)
        position += 1 + extra
        if kind == 0:
            length = operand + 1 if extra else length
            position += length
        else:
            if kind == 1:
                length, operand = 4 + (tag >> 2 & 7), operand | (tag >> 5) << 8
            if operand > within:
                return -1
        if within + length > _SNAPPY_BLOCK:
            return -1
        written += length
    blocks[found] = position
    return written if position == len(data) else -1


def _runs(data: bytes, width: int, count: int) -> Array:
    """`count` numbers of `width` bits, from Parquet's mix of repeated and bit-packed runs."""
    _require(width <= 32)
    numbers, filled, stream = np.zeros(count, np.int64), 0, io.BytesIO(data)
    while filled < count:
        length, is_packed = divmod(_varint(stream), 2)
        length = min(length * 8 if is_packed else length, count - filled)
        if is_packed:
            bits = np.unpackbits(
                np.frombuffer(stream.read(-(-length * width // 8)), np.uint8), bitorder="little"
            )
            numbers[filled:][:length] = bits[: length * width].reshape(length, width) @ (
                1 << np.arange(width)
            )
        else:
            numbers[filled:][:length] = int.from_bytes(stream.read(-(-width // 8)), "little")
        filled += length
    return numbers


def _struct(stream: IO[bytes]) -> dict[int, Any]:
    """A struct in Thrift's compact protocol, by field number. It skips strings, and knows no lists."""
    fields: dict[int, Any] = {}
    number = 0
    while head := stream.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _signed(stream)
        if kind in (1, 2):
            fields[number] = kind == 1
        elif kind in (4, 5, 6):
            fields[number] = _signed(stream)
        elif kind == 8:
            stream.seek(_varint(stream) % 2**31, io.SEEK_CUR)
        else:
            _require(kind == 12)
            fields[number] = _struct(stream)
    return fields


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("a number does not end")


def _signed(stream: IO[bytes]) -> int:
    value = _varint(stream)
    return (value >> 1) ^ -(value & 1)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("not a page that can be read in parts")
