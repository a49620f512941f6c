"""Keeps credentials out of messages: ours, and those that the storage libraries log."""

import logging
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

# A password may hold a slash, as AWS keys do; `host:8080/a@b` holds none.
_USER = re.compile(r"(?<=://)(?:[^/\s]*|[^/@:\s]*:(?!\d+/)[^@\s]*)@")
_QUERY = re.compile(r"""(://[^?\s]*)\?([^\s'"]+)""")
_SIGNING_PARAMETER = re.compile(
    r"(?<=[?&])(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|signature|expires|sig|s[et]|\w*token)=[^&]*&?", re.I
)
_SIGNED_HEADER = re.compile(
    r"""((?:credential|signature|security-token|authorization)['"]?[=:]\s*(?:b?['"])?(?:bearer |basic )?)"""
    r"""[^\s'",]+""",
    re.I,
)
_SECRET_NAME = re.compile(r"key|secret|token|passw|auth|credential|connection_string|cookie|headers", re.I)
_SECRET_VARIABLES = ("AWS_", "AZURE_", "FSSPEC_", "GOOGLE_", "HF_")
_LIBRARIES = ("fsspec", "s3fs", "gcsfs", "adlfs", "botocore", "aiobotocore")
_SHORTEST_SECRET = 4

_known: frozenset[str] = frozenset()


def redacted(url: str) -> str:
    """`url` without its user, password and query."""
    return _USER.sub("", url).partition("?")[0]


def unsigned(url: str) -> str:
    """What identifies the object whoever signs for it: for digests, not for display."""
    without_password = _USER.sub(lambda user: user[0].partition(":")[0] + "@", url)
    return _SIGNING_PARAMETER.sub("", without_password).rstrip("?&")


def remember(url: str, options: Mapping[str, Any]) -> None:
    """Note the secrets in an address, its options and the environment, so that `scrubbed` knows them."""
    global _known
    variables = {name: value for name, value in os.environ.items() if name.startswith(_SECRET_VARIABLES)}
    found = [*_secret_values(options), *_secret_values(variables)]
    for user in _USER.findall(url):
        # Libraries split an address at slashes, and quote the parts.
        found += [user[:-1], *re.split("[:/]", user[:-1])]
    found += [parameter[0].rstrip("&").partition("=")[2] for parameter in _SIGNING_PARAMETER.finditer(url)]
    _known |= {form for text in found for form in (text, unquote(text)) if len(form) >= _SHORTEST_SECRET}


def scrubbed(text: str) -> str:
    text = _SIGNED_HEADER.sub(r"\1***", _QUERY.sub(r"\1", _USER.sub("", text)))
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def guard_logs() -> None:
    """Storage libraries log whole addresses and signed headers at debug level. Call after importing one."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.partition(".")[0] in _LIBRARIES and isinstance(logger, logging.Logger):
            logger.addFilter(_scrub_record)


def _scrub_record(record: logging.LogRecord) -> bool:
    text = record.getMessage()
    if record.exc_info and record.exc_info[1] is not None:
        text += "\n" + "".join(traceback.format_exception(record.exc_info[1]))
    if (clean := scrubbed(text)) != text:
        record.msg, record.args, record.exc_info = clean, (), None
    return True


def _secret_values(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_values(item, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_values(item, secret)
    elif secret and isinstance(value, str):
        yield value
