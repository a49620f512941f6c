"""From what a user names (a file, a folder, a pattern, or a list of those) to the files themselves."""

import fnmatch
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from feedline.aliases import PathLike
from feedline.errors import DataError
from feedline.io import cache
from feedline.io.address import Address
from feedline.io.listing import is_clutter
from feedline.io.parallel import in_order
from feedline.io.ranges import LocalFile, RandomFile, RemoteFile
from feedline.printing import safe_message

Paths = PathLike | Sequence[PathLike]
Chooser = Callable[[str, list[str], bool], list[str]]
"""Picks among the names that a place stands for, given the place and whether it is a folder."""

_MOST_FILES = 1_000_000
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def find_files(paths: Paths | Address, suffixes: tuple[str, ...], choose: Chooser) -> list[RandomFile]:
    """The files in the order named, and sorted within a folder or wildcard.

    Of a folder, it takes the files with one of `suffixes`, at any depth.
    """
    stores: dict[str, Address] = {}
    places: list[Path | Address] = []
    for named in [paths] if isinstance(paths, str | os.PathLike | Address) else paths:
        if isinstance(named, Address):
            store = stores.setdefault("/".join(named.url.split("/")[:3]), named)
            places += [store.sibling(url) for url in _expanded(named.url)]
        else:
            places += [Path(named)] if Path(named).exists() else map(Path, _expanded(str(named)))
    found = [file for files in in_order(lambda at: _files_at(at, suffixes, choose), places) for file in files]
    if not found:
        raise ValueError("the list of files is empty")
    remote = [file for file in found if isinstance(file, RemoteFile)]
    if remote and sum(file.size for file in remote) <= 0.8 * cache.limit():
        for file in remote:
            file.fits_cache = True
    return found


def files_under(folder: Path | Address) -> list[str]:
    """The path from `folder` of each file at any depth, hidden ones apart. It is all of them or an error."""
    names = folder.files() if isinstance(folder, Address) else _local_matches(Path("**"), folder)[1]
    return sorted(name for name in names if not is_hidden(name))


def is_hidden(path: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.split("/"))


def _expanded(pattern: str) -> list[str]:
    """`{000..002}` and `{a,b}`, as a shell expands them."""
    choices: list[Sequence[str]] = []
    count, position = 1, 0
    for braces in _BRACES.finditer(pattern):
        first, last, listed = braces.groups()
        count *= listed.count(",") + 1 if listed else int(last) - int(first) + 1
        if not 0 < count <= _MOST_FILES:
            raise ValueError(f"{braces[0]} must be a rising range, and name at most {_MOST_FILES:,} files")
        choices.append([pattern[position : braces.start()]])
        if listed:
            choices.append(listed.split(","))
        else:
            choices.append([str(n).zfill(len(first)) for n in range(int(first), int(last) + 1)])
        position = braces.end()
    return ["".join(parts) + pattern[position:] for parts in itertools.product(*choices)]


def _files_at(place: Path | Address, suffixes: tuple[str, ...], choose: Chooser) -> list[RandomFile]:
    is_pattern = "*" in str(place) if isinstance(place, Address) else not place.exists()
    if is_pattern:
        root, names = _remote_matches(place) if isinstance(place, Address) else _local_matches(place)
        if not names:
            raise FileNotFoundError(safe_message(f"{place} does not exist, and matches no file"))
    elif file := _opened(place):
        return [file] if choose(str(place), [file.name], False) else []
    else:
        root = place
        listed = files_under(place)
        names = [name for name in listed if name.lower().endswith(suffixes)]
        if not names:
            raise DataError(f"{place} holds no {suffixes[0]} file")
    names = choose(str(place), names, not is_pattern)
    return [file for file in in_order(_opened, [root / name for name in sorted(names)]) if file]


def _local_matches(pattern: Path, root: Path = Path()) -> tuple[Path, list[str]]:
    """As `glob` finds them, except that it would take a folder that cannot be read for an empty one."""
    parts = [*pattern.parts, "*"] if pattern.name == "**" else pattern.parts
    try:
        return root, [*dict.fromkeys(_matches(root, "", parts, frozenset()))]
    except OSError as error:
        raise DataError(f"{error.filename} cannot be listed: {error.strerror}") from error


def _matches(root: Path, path: str, parts: Sequence[str], above: frozenset[Path]) -> Iterator[str]:
    part, *rest = parts
    # A folder may really be called "scans [2024]".
    if not re.search(r"[*?[]", part) or (rest and os.path.isdir(root / path / part)):  # noqa: PTH112
        path = os.path.join(path, part)  # noqa: PTH118
        if rest:
            yield from _matches(root, path, rest, above)
        elif _is_file_or_link(root / path):
            yield path
        return
    try:
        children = [
            child for child in os.scandir(root / path) if part[0] == "." or not is_clutter(child.name)
        ]
    except (FileNotFoundError, NotADirectoryError):
        return
    if part == "**":
        if (folder := (root / path).resolve()) in above:  # A link back to a folder that holds it.
            return
        yield from _matches(root, path, rest, above)
        above, rest = above | {folder}, [part, *rest]
    prefix = f"{path.rstrip('/')}/" if path else ""
    for child in children:
        if fnmatch.fnmatch(child.name, part) and child.is_dir() == bool(rest):
            yield from _matches(root, prefix + child.name, rest, above) if rest else [prefix + child.name]


def _is_file_or_link(path: Path) -> bool:
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return not path.is_dir()


def _remote_matches(pattern: Address) -> tuple[Address, list[str]]:
    folder = pattern.url[: pattern.url.index("*")].rpartition("/")[0]
    rest, root = pattern.url[len(folder) + 1 :], pattern.sibling(folder)
    if "**" in rest:
        shallow = rest.replace("**/", "")
        names = [n for n in root.files() if fnmatch.fnmatchcase(n, rest) or fnmatch.fnmatchcase(n, shallow)]
    else:
        names = [n for n in root.files(rest.count("/") + 1) if PurePosixPath("/", n).match(f"/{rest}")]
    return root, [name for name in names if not is_hidden(name)]


def _opened(place: Path | Address) -> RandomFile | None:
    """None for a folder."""
    if isinstance(place, Path):
        return None if place.is_dir() else LocalFile(place)
    return RemoteFile(place, stat) if (stat := place.stat()) else None
