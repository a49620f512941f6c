"""The fields of the cursor, which says how far a file has been scanned and read."""

BITS, WANTED = range(2)
"""The length of the stream, and the number of the MCU after the last that will be asked for."""
LONG_OFFSET, LAST_PAIR, FIRST_PLACE = range(2, 5)
"""The file's `Coding`."""

ORIGIN, REACHED, NEXT_PLACE, NEXT_MARKER, HAS_ENDED = range(5, 10)
"""The bit from which the latest band counts its own; and the bit, place and marker that follow it."""
CREDIT = 10
"""Rounds that vectors have saved. While it is negative, the stream is not falling into step."""

PIECE, TOKEN, STOP, SHIFT = range(11, 15)
"""The piece being read, its next token in the log and its end there, and by how much its places are short."""
MCU, PREDICTORS = range(15, 17)
"""How many MCUs have been read or skipped, and the three DC predictors after them."""

CURSOR_LENGTH = 24
