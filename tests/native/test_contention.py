import sys
import time

from feedline.native.contention import is_contended, watched


def test_only_repeated_waits_count():
    seen = []
    for _ in range(2):
        with watched():
            time.sleep(sys.getswitchinterval())
        seen.append(is_contended())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)  # Longer than a loaded machine can hold this thread up.
    try:
        with watched():
            pass
        assert seen[1] and not is_contended()
        with watched():
            sys.setswitchinterval(interval)
            time.sleep(interval)
        assert not is_contended()
    finally:
        sys.setswitchinterval(interval)
