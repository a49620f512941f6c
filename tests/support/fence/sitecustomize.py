"""Python runs this in every process of a launched job. It stops, and notes, any reach beyond loopback."""

import os
import sys

_LOOPBACK = ("127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost", "0.0.0.0", "::", "", None)
_NOTES = os.environ["FENCE_NOTES"]


def _fence(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host in _LOOPBACK:
        return
    # Libraries swallow the errors of their look-ups, so raising alone would fail no test.
    # torchrun asks for this machine's full name, and does without it.
    if (event, host) != ("socket.gethostbyaddr", os.uname().nodename):
        with open(_NOTES, "a") as notes:  # noqa: PTH123
            print(event, host, sys.argv[0], file=notes)
    raise PermissionError(f"{host} is not on loopback")


sys.addaudithook(_fence)
