"""One lock for the short bookkeeping of the image caches, which a fork never leaves held."""

import os
import threading

# Re-entrant, because the garbage collector may run a finalizer that takes it in a thread that holds it.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire,
        after_in_parent=lock.release,
        after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
    )  # type: ignore[attr-defined]
