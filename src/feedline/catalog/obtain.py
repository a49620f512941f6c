"""A split's files: found if they are there, downloaded if not, and unpacked."""

import os
from collections.abc import Sequence
from pathlib import Path

from feedline.aliases import PathLike
from feedline.catalog import names
from feedline.catalog.archives import locked, unpacked
from feedline.catalog.find import Found, Search
from feedline.catalog.schema import Entry, Form
from feedline.catalog.transfer import DownloadError, addresses, fetch
from feedline.catalog.transfer import Mirror as Mirror
from feedline.errors import DataError
from feedline.io.storage import cache_folder, local_path
from feedline.printing import safe_message


def files(
    name: str | Entry,
    split: str,
    root: PathLike | None = None,
    download: bool = True,
    *,
    mirror: Mirror = None,
) -> list[Path]:
    """Find, or else download, the files of one split, and unpack them if they are in an archive.

    Parameters
    ----------
    name : str or Entry
        A data set of the catalogue.
    split : str
        Such as `"train"`.
    root : path, optional
        The folder to search and to download into. By default, the cache folder.
    download : bool
        If False, the network is never touched.
    mirror : str or list of str, optional
        Addresses of your own, to use in place of the public ones.

    Returns
    -------
    list of Path
        What a reader takes. Those unpacked from an archive lie in the cache, and last as long as the process.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("ptb.train.txt").write_text("the cat sat")
    >>> [path.name for path in fl.catalog.files("ptb", "train", root=".", download=False)]
    ['ptb.train.txt']
    """
    return readable(obtain(names.entry(name), split, root, download, mirror))


def download(
    name: str | Entry, root: PathLike | None = None, *, splits: Sequence[str] = (), mirror: Mirror = None
) -> list[Path]:
    """Fetch the files of a data set that are missing, without opening them.

    Parameters
    ----------
    name : str or Entry
        A data set of the catalogue.
    root : path, optional
        The folder to search and to download into. By default, the cache folder.
    splits : list of str
        By default, all of them.
    mirror : str or list of str, optional
        Addresses of your own, to use in place of the public ones.

    Returns
    -------
    list of Path
        The files, whether they were fetched or already there.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("ptb.train.txt").write_text("the cat sat")
    >>> [path.name for path in fl.catalog.download("ptb", root=".", splits=["train"])]
    ['ptb.train.txt']
    """
    entry = names.entry(name)
    parts = [splits] if isinstance(splits, str) else splits or [*entry.splits, *entry.extras]
    return list(
        dict.fromkeys(path for part in parts for path in obtain(entry, part, root, True, mirror).paths)
    )


def readable(found: Found) -> list[Path]:
    return found.paths if found.form.archive is None else unpacked(found.paths[0], found.form.files)


def roots(root: PathLike | None) -> list[Path]:
    """Where to search. The last is where downloads go: the cache, if `root` is None or read-only."""
    fallback = cache_folder().absolute() / "datasets"
    if root is None:
        return [fallback]
    given = Path(os.path.normpath(local_path(root).absolute()))
    nearest = next(folder for folder in (given, *given.parents) if folder.exists())
    return [given] if os.access(nearest, os.W_OK) else [given, fallback]


def obtain(entry: Entry, split: str, root: PathLike | None, download: bool, mirror: Mirror) -> Found:
    forms, places = entry.forms(split), roots(root)
    if places[0].is_file():
        return _given_file(entry, split, places[0])
    found, searches = _search(entry, forms, places)
    if found:
        return found
    folder, failures = places[-1] / entry.folder, []
    offered = [form for form in forms if form.downloads]
    if download and offered:
        with locked(folder):
            # Another rank may have fetched the files while this one waited.
            found, searches = _search(entry, forms, places)
            if found:
                return found
            for form in offered:
                try:
                    return Found(form, _fetch_missing(entry, form, searches, folder, mirror))
                except DownloadError as error:
                    failures.append(str(error))
    lines = [f"{entry.name} ({split}) is not in or under {places[0]}."]
    lines += [sentence for search in searches for sentence in search.passed_over]
    if failures:
        lines += ["Every download failed:", *failures]
    elif offered:
        lines.append("Pass download=True, or fetch it yourself.")
    wanted = (offered or forms)[0]
    home = places[0] if entry.is_folder_name(places[0].name) else places[0] / entry.folder
    lines.append(f"Put {' and '.join(wanted.on_disk)} in {home}")
    lines += [f"  {item.name} is published at {item.urls[0]}" for item in wanted.downloads if item.urls]
    raise FileNotFoundError(safe_message("\n".join(lines)))


def _search(entry: Entry, forms: tuple[Form, ...], places: list[Path]) -> tuple[Found | None, list[Search]]:
    searches = [Search(entry, place) for place in places]
    return next(filter(None, (search.find(forms) for search in searches)), None), searches


def _fetch_missing(
    entry: Entry, form: Form, searches: list[Search], folder: Path, mirror: Mirror
) -> list[Path]:
    paths = []
    for item in form.downloads:
        held = next(filter(None, (search.partial(item.name) for search in searches)), None)
        paths.append(held or fetch(item, addresses(item, entry.folder, mirror), folder))
    return paths


def _given_file(entry: Entry, split: str, path: Path) -> Found:
    """The user named the file itself: an archive, usually."""
    single = [form for form in entry.forms(split) if len(form.on_disk) == 1]
    exact = [form for form in single if form.on_disk[0] == path.name]
    # A renamed archive will do, since it holds every split. Any other file might be of the wrong one.
    is_tarball = ".tar" in path.suffixes or path.suffix == ".tgz"
    ending = ".zip" if path.suffix == ".zip" else ".tar" if is_tarball else None
    fitting = exact or [form for form in single if ending and ending in form.on_disk[0]]
    if not fitting:
        raise DataError(
            f"root={path} is a file, but not {entry.name}'s {split} split: give the folder instead"
        )
    return Found(fitting[0], [path])
