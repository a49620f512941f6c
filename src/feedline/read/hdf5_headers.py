"""Where a client's contiguous arrays lie, read from their object headers: opening each costs five times as much.

Only version 1 headers are understood, which h5py writes by default. Anything else is left to the library.
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from h5py import h5l

_PREFIX, _MESSAGE, _EXTENT = struct.Struct("<BxHxxxxI4x"), struct.Struct("<HHB3x"), struct.Struct("<QQ")
_DATASPACE, _DATATYPE, _LAYOUT = 1, 3, 8
# Padding, fill values, attributes, comments and times. Others, such as a continuation, may change the meaning.
_HARMLESS = frozenset({0, 4, 5, 12, 13, 18})
_IS_SHARED = 2
_CONTIGUOUS = b"\3\1"
_UNWRITTEN = 2**64 - 1


class Block(NamedTuple):
    address: int
    rows: int
    form: tuple[bytes, bytes, float]
    """The datatype, the shape of a row, and its size: equal for arrays that belong in one column."""


def hard_links(group: Any, path: bytes = b".") -> dict[bytes, int | None]:
    """Each member's header address, or None where it is a soft or external link."""
    found: dict[bytes, int | None] = {}

    def note(name: bytes, link: Any) -> None:
        found[name] = link.u if link.type == h5l.TYPE_HARD else None

    group.links.iterate(note, info=True, obj_name=path)
    return found


def blocks_at(file: memoryview, headers: Sequence[int | None]) -> list[Block]:
    """The arrays with those headers, if all are contiguous, written and of one length; otherwise none."""
    try:
        blocks = [block for header in headers if header is not None and (block := _block(file, header))]
    except (struct.error, LookupError):
        return []
    return blocks if len(blocks) == len(headers) and len({block.rows for block in blocks}) == 1 else []


def _block(file: memoryview, header: int) -> Block | None:
    version, count, size = _PREFIX.unpack_from(file, header)
    if version != 1:
        return None
    content, place, messages = file[header + _PREFIX.size :][:size], 0, {}
    for _ in range(count):
        kind, length, flags = _MESSAGE.unpack_from(content, place)
        place += _MESSAGE.size + length
        if kind not in _HARMLESS:
            if flags & _IS_SHARED or kind in messages:
                return None
            messages[kind] = content[place - length : place].tobytes()
    space, layout = messages[_DATASPACE], messages[_LAYOUT]
    if len(messages) != 3 or space[0] != 1 or not space[1] or not layout.startswith(_CONTIGUOUS):
        return None
    rows, (address, stored) = int.from_bytes(space[8:16], "little"), _EXTENT.unpack_from(layout, 2)
    if not rows or address == _UNWRITTEN or address + stored > len(file):
        return None
    return Block(address, rows, (messages[_DATATYPE], space[16 : 8 + 8 * space[1]], stored / rows))
