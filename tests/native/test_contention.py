import sys
import time

from feedline.native.contention import Watched, is_contended


def test_only_repeated_waits_count():
    seen = []
    for _ in range(2):
        with Watched():
            time.sleep(sys.getswitchinterval())
        seen.append(is_contended())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # Longer than a loaded machine can hold this thread up.
    try:
        with Watched():
            pass
        assert seen[1] and not is_contended()
        with Watched():
            sys.setswitchinterval(interval)
            time.sleep(interval)
        assert not is_contended()
    finally:
        sys.setswitchinterval(interval)
