"""An fsspec address: its file system, and requests that are retried and that fail without leaking."""

import functools
import os
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from feedline.io import sealing, secrets
from feedline.io.index_pages import linked_names
from feedline.io.parallel import in_order
from feedline.io.storage import digest

Result = TypeVar("Result")

CONNECTIONS = 32
RETRY_WAITS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
_SILENCE_SECONDS = 30
_DEEPEST = 32
_VERSION_FIELDS = (
    *("generation", "ETag", "etag", "blob_id"),
    *("mtime", "LastModified", "Last-Modified", "last_modified", "created"),
)
_PACKAGES = {"gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs", "hf": "huggingface_hub"}
# Stands for the version where a server gives none: what is cached of such a file serves this run alone.
_THIS_RUN = uuid.uuid4().hex


class FileChangedError(OSError):
    """Not a DataError, which would let a loader skip the whole file row by row."""

    @classmethod
    def of(cls, file: object) -> "FileChangedError":
        return cls(f"{file} has changed since it was opened: read the data set again")


class Stat(NamedTuple):
    size: int | None
    version: str

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> "Stat":
        version = next((details[field] for field in _VERSION_FIELDS if details.get(field)), _THIS_RUN)
        return cls(details.get("size"), str(version))

    def matches(self, now: "Stat | None") -> bool:
        """Whether the file seems unchanged. `self` may come from another process."""
        return now is not None and now.size == self.size and now.version in (self.version, _THIS_RUN)


class Address:
    """A URL and its `storage_options`. It prints without credentials, and its pickle holds them sealed."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self.url, self.options = url, dict(options or {})
        self._connections: dict[int, Any] = {}
        self._lost_credentials = False

    def __reduce__(self) -> Any:
        public = secrets.public(self.url, self.options)
        if public == (self.url, self.options):
            return Address, public
        return _unsealed, (public, sealing.seal((self.url, self.options)))

    def __repr__(self) -> str:
        return secrets.redacted(self.url)

    def __truediv__(self, name: str) -> "Address":
        folder, mark, query = self.url.partition("?")
        step = quote(name) if self.is_web else name
        return self.sibling(f"{folder.rstrip('/')}/{step}{mark}{query}") if name else self

    def sibling(self, url: str) -> "Address":
        """Another URL in the same store, over the same connections."""
        other = Address(url, self.options)
        other._connections, other._lost_credentials = self._connections, self._lost_credentials
        return other

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    def identity(self) -> str:
        """A digest of the object's name and of the server that holds it."""
        settings = {**self._filesystem().storage_options}
        settings.update(settings.get("client_kwargs") or {})
        endpoints = [settings.get("endpoint_url"), settings.get("account_name"), settings.get("endpoint")]
        endpoints += map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"))
        return digest(secrets.unsigned(self.url), "" if self.is_web else next(filter(None, endpoints), ""))

    def stat(self) -> Stat | None:
        """The file's size and version; None for a folder."""
        details = self.request(lambda filesystem, path: filesystem.info(path))
        # Some servers call every file HTML, so a suffix outweighs the type.
        is_page = details.get("mimetype") == "text/html" and not PurePosixPath(str(self)).suffix
        is_page |= self.is_web and str(self).endswith("/")
        return None if details["type"] == "directory" or is_page else Stat.of(details)

    @functools.cached_property
    def listing(self) -> dict[str, Stat]:
        """`files()`, asked for once."""
        return self.files()

    def files(self, depth: int | None = None) -> dict[str, Stat]:
        """Every file under this folder, by its path from here. A folder that fails to list is an error.

        fsspec's own walk would take such a folder for an empty one.
        """
        if depth is None and "s3" in self._filesystem().protocol:
            # One listing of all the keys, in which there is no folder to lose.
            return self.request(lambda store, path: _by_name(path, store.find(path, detail=True)))
        found: dict[str, Stat] = {}
        folders = [""]
        for _ in range(depth or _DEEPEST):
            listings = in_order(lambda folder: (self / folder).children(), folders)
            below = []
            for folder, children in zip(folders, listings, strict=True):
                found.update({folder + name: stat for name, stat in children.items() if stat})
                below += [f"{folder}{name}/" for name, stat in children.items() if not stat]
            if not (folders := below):
                break
        if folders and depth is None:
            raise OSError(f"{self} has folders over {_DEEPEST} deep: does a link in it lead back to it?")
        return found

    def children(self) -> dict[str, Stat | None]:
        """What lies directly in this folder. Folders have no Stat."""
        if self.is_web:
            folder, mark, query = self.url.partition("?")
            page = self.sibling(f"{folder.rstrip('/')}/{mark}{query}")
            names = linked_names(page.url, page.fetch(None))
            return {name.rstrip("/"): None if name.endswith("/") else Stat.of({}) for name in names}

        def listed(store: Any, path: str) -> dict[str, Stat | None]:
            return {
                PurePosixPath(item["name"]).name: None if item["type"] == "directory" else Stat.of(item)
                for item in store.ls(path, detail=True)
                if item["name"].strip("/") != path.strip("/")  # The folder's own placeholder.
            }

        return self.request(listed)

    def fetch(self, size: int | None, start: int = 0, stop: int | None = None) -> bytes:
        """A range of a file of `size` bytes, or all of it; also all of it if the server ignores ranges."""

        def get(filesystem: Any, path: str) -> bytes:
            # A range spares s3fs a request for the size.
            end = size if stop is None else stop
            bounds: dict[str, Any] = {"start": start, "end": end} if end else {}
            if end and self.url.startswith("hf://"):
                bounds["cache_type"] = "none"  # It would read megabytes ahead.
            data = filesystem.cat_file(path, **bounds)
            if end is not None and len(data) not in (end - start, size):
                raise EOFError(f"{len(data):,} of {end - start:,} bytes arrived")
            return data

        return self.request(get)

    def request(self, call: Callable[[Any, str], Result]) -> Result:
        """`call(filesystem, path)`, tried again after failures that may pass."""
        filesystem = self._filesystem()
        path = filesystem._strip_protocol(self.url)
        for wait in (*RETRY_WAITS, None):
            try:
                return call(filesystem, path)
            except Exception as error:
                failure = self._explained(error)
            if wait is None or not isinstance(failure, ConnectionError):
                break
            time.sleep(wait)
        # Raised out here, it keeps no link to the library's exception, which may quote credentials.
        raise failure

    def _explained(self, error: Exception) -> OSError:
        # Over HTTP, fsspec reports every failure as a missing file, with the real one as its cause.
        cause = error.__cause__ if self.is_web and error.__cause__ else error
        status = _status_of(cause)
        reason = secrets.scrubbed(f"{type(cause).__name__}: {cause}")
        if isinstance(cause, FileNotFoundError) or status in (404, 410):
            return FileNotFoundError(f"{self} does not exist")
        if (
            isinstance(cause, PermissionError)
            or status in (401, 403)
            or "Credentials" in type(cause).__name__
        ):
            advice = "check the credentials, or for a public bucket pass storage_options={'anon': True}"
            if self._lost_credentials:
                advice = (
                    "the credentials in a pickle serve only the user and the cache folder that made it, so "
                    "put them in the environment, or open the data set here"
                )
            return PermissionError(f"access to {self} was refused ({reason}): {advice}")
        if isinstance(cause, TypeError | NotImplementedError) or "Validation" in type(cause).__name__:
            return OSError(f"{self} cannot be read ({reason}): check the address and storage_options")
        return ConnectionError(f"{self} could not be read in {len(RETRY_WAITS) + 1} attempts ({reason})")

    def _filesystem(self) -> Any:
        # Connections do not survive a fork.
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = self._connect()
        return self._connections[os.getpid()]

    def _connect(self) -> Any:
        protocol = self.url.partition("://")[0]
        try:
            import fsspec

            options = {**fsspec.config.conf.get(protocol, {}), **self.options, "use_listings_cache": False}
            secrets.remember(self.url, options)
            fsspec.get_filesystem_class(protocol)
            secrets.guard_logs()
            filesystem, _ = fsspec.core.url_to_fs(self.url, **_tuned(protocol, options))
        except ImportError:
            extra = f" {_PACKAGES[protocol]}" if protocol in _PACKAGES else ""
            failure: Exception = ImportError(f"reading {self} needs: pip install 'feedline[remote]'{extra}")
        except Exception as error:
            failure = ValueError(f"{self} cannot be opened: {secrets.scrubbed(str(error))}")
        else:
            if "s3" in filesystem.protocol:
                filesystem.retries = 1
            return filesystem
        raise failure


def _unsealed(public: tuple[str, dict[str, Any]], sealed: bytes) -> Address:
    whole = sealing.unseal(sealed)
    address = Address(*(whole or public))
    address._lost_credentials = whole is None
    return address


def _status_of(error: BaseException) -> object:
    """The HTTP status, wherever each library keeps it."""
    if type(error) is OSError and str(error).startswith("Forbidden"):  # gcsfs
        return 403
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status", "status_code", "code"))
    return next(filter(None, found), None)


def _by_name(folder: str, found: Mapping[str, Mapping[str, Any]]) -> dict[str, Stat]:
    prefix = folder.rstrip("/") + "/"
    files = (name for name in found if name.startswith(prefix) and not name.endswith("/"))
    return {name.removeprefix(prefix): Stat.of(found[name]) for name in files}


def _tuned(protocol: str, options: dict[str, Any]) -> dict[str, Any]:
    """Enough connections, no endless wait, and no retries nested inside ours; the user's settings win."""
    if protocol in ("s3", "s3a"):
        ours = {"max_pool_connections": CONNECTIONS, "retries": {"total_max_attempts": 1}}
        return {**options, "config_kwargs": {**ours, **options.get("config_kwargs", {})}}
    if protocol == "hf":  # It keeps its listings whatever it is told, so each opening needs one of its own.
        return {"skip_instance_cache": True, **options}
    if protocol in ("http", "https"):
        import aiohttp

        timeout = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
        return {**options, "client_kwargs": {"timeout": timeout, **options.get("client_kwargs", {})}}
    return options
