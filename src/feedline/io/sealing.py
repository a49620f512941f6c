"""Credentials inside pickles, which get stored and sent about.

They are enciphered with a key that only this user can read. So the user's own worker processes can sign in, and
the pickle alone gives nothing away.
"""

import base64
import contextlib
import hashlib
import multiprocessing
import os
import pickle
from pathlib import Path
from typing import Any

from feedline.io import locks
from feedline.io.cache import space

_KEY_BYTES = 32

_keys: dict[Path, bytes] = {}


def seal(value: object) -> bytes:
    return _cipher(_key()).encrypt(pickle.dumps(value))


def unseal(sealed: bytes) -> Any:
    """None where the key is not to be had."""
    from cryptography.fernet import InvalidToken

    for key in {_key(), *_keys.values()}:
        with contextlib.suppress(InvalidToken):
            return pickle.loads(_cipher(key).decrypt(sealed))
    return None


def _cipher(key: bytes) -> Any:
    from cryptography.fernet import Fernet

    # The key of multiprocessing may have any length.
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key).digest()))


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
