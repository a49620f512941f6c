"""What the commands return, other than 0."""

FINDINGS, MISUSE, UNREADABLE, FAULT, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 4, 130, 141
