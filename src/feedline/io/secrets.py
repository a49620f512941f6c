"""Keeps credentials out of messages: ours, and those that the storage libraries log."""

import logging
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from feedline.printing import URL_USER, printable, safe_message, without_credentials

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
_WAYS_TO_SIGN_IN = ("anon", "cache", "cloud", "google_default")
_SHORTEST_SECRET = 4

_known: frozenset[str] = frozenset()


def redacted(url: str) -> str:
    """`url` without its user, password and query."""
    return printable(URL_USER.sub("", url).partition("?")[0])


def unsigned(url: str) -> str:
    """What identifies the object whoever signs for it: for digests, not for display."""
    without_password = URL_USER.sub(lambda user: user[0].partition(":")[0] + "@", url)
    return _SIGNING_PARAMETER.sub("", without_password).rstrip("?&")


def public(url: str, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """As much of an address and its options as may be shown to anyone."""
    # On the web, a user's name may be a token. Elsewhere it may be a container's.
    place, _, query = unsigned(URL_USER.sub("", url) if url.startswith("http") else url).partition("?")
    query = "&".join(pair for pair in query.split("&") if not _SECRET_NAME.search(pair.partition("=")[0]))
    return f"{place}?{query}" if query else place, _public_options(options)


def remember(url: str, options: Mapping[str, Any]) -> None:
    """Note the secrets in an address, its options and the environment, so that `scrubbed` knows them."""
    global _known
    variables = {name: value for name, value in os.environ.items() if name.startswith(_SECRET_VARIABLES)}
    found = [*_secret_values(options), *_secret_values(variables)]
    for user in URL_USER.findall(url):
        # Libraries split an address at slashes, and quote the parts.
        found += [user[:-1], *re.split("[:/]", user[:-1])]
    found += [parameter[0].rstrip("&").partition("=")[2] for parameter in _SIGNING_PARAMETER.finditer(url)]
    _known |= {form for text in found for form in (text, unquote(text)) if len(form) >= _SHORTEST_SECRET}


def scrubbed(text: str) -> str:
    text = _SIGNED_HEADER.sub(r"\1***", safe_message(text))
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


def _public_options(options: Mapping[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, bool) or (isinstance(value, str) and value in _WAYS_TO_SIGN_IN):
            kept[name] = value
        elif _SECRET_NAME.search(str(name)):
            continue
        elif isinstance(value, Mapping):
            kept[name] = _public_options(value)
        elif isinstance(value, str | int | float):
            kept[name] = without_credentials(value) if isinstance(value, str) else value
    return kept


def _secret_values(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_values(item, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_values(item, secret)
    elif secret and isinstance(value, str):
        yield value
