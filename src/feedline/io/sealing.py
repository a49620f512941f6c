"""Credentials inside pickles, which get stored and sent about.

They are enciphered with a key that only this user can read. So the user's own worker processes can sign in, and
the pickle alone gives nothing away.
"""

import contextlib
import hashlib
import hmac
import multiprocessing
import os
import pickle
from pathlib import Path
from typing import Any

from feedline.io import locks
from feedline.io.cache import space

_KEY_BYTES = _TAG_BYTES = 32

_keys: dict[Path, bytes] = {}


def seal(value: object) -> bytes:
    plain, key = pickle.dumps(value), _key()
    tag = hmac.digest(key, plain, "sha256")
    return tag + _masked(plain, key, tag)


def unseal(sealed: bytes) -> Any:
    """None where the key is not to be had."""
    tag = sealed[:_TAG_BYTES]
    for key in {_key(), *_keys.values()}:
        plain = _masked(sealed[_TAG_BYTES:], key, tag)
        if hmac.compare_digest(tag, hmac.digest(key, plain, "sha256")):
            return pickle.loads(plain)
    return None


def _masked(data: bytes, key: bytes, nonce: bytes) -> bytes:
    stream = hashlib.shake_256(key + nonce).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, stream, strict=True))


def _key() -> bytes:
    """From the cache's private folder. Failing that, the one that multiprocessing hands to its children."""
    key = _keys.get(space.home())
    if key is None:
        key = _keys[space.home()] = _stored_key() or bytes(multiprocessing.current_process().authkey)
    return key


def _stored_key() -> bytes | None:
    with contextlib.suppress(OSError):
        file = space.make_home() / "key"
        with locks.exclusive(file.with_suffix(".lock")):
            if not file.exists() or file.stat().st_size != _KEY_BYTES:
                file.touch(0o600)
                file.write_bytes(os.urandom(_KEY_BYTES))
            return file.read_bytes()
    return None
