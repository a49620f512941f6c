"""Local copies of remote files and folders, for formats that are read whole."""

from pathlib import Path, PurePosixPath

from feedline.errors import DataError
from feedline.io import cache
from feedline.io.address import Address, FileChangedError, Stat
from feedline.io.find import files_under
from feedline.io.parallel import in_order
from feedline.io.ranges import CHUNK_BYTES, RemoteFile

_CHUNKS_AT_ONCE = 8


def local_copy(address: Address) -> Path:
    """The file or folder under its own name, in the cache. It is fetched again only when it has changed."""
    # Hidden names include "..", which a server could use to reach outside the copy.
    name = PurePosixPath(str(address)).name.lstrip(".") or "data"
    stat = address.stat()
    parts = [""] if stat else files_under(address)
    stats = [stat] if stat else list(in_order(lambda part: (address / part).stat(), parts))
    files = {part: stat for part, stat in zip(parts, stats, strict=True) if stat}
    size = sum(stat.size or 0 for stat in files.values())
    if not stat and size > max(cache.limit(), 10**9):
        raise DataError(
            f"the folder {address} holds {size / 1e9:,.1f} GB, more than the cache may: name the file that "
            f"you mean, or raise {cache.LIMIT_VARIABLE}"
        )

    def fill(folder: Path) -> None:
        if not stat:
            (folder / name).mkdir()
        for part, part_stat in files.items():
            _download(address / part, part_stat, folder.joinpath(name, *part.split("/")))

    entry = cache.Entry("copy", [], address.identity(), [(part, *stat) for part, stat in files.items()])
    return cache.cached_files(entry, fill) / name


def _download(address: Address, stat: Stat, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if stat.size is None:
        target.write_bytes(address.fetch(None))
        return
    file = RemoteFile(address, stat)
    ranges = [(start, min(start + CHUNK_BYTES, file.size)) for start in range(0, file.size, CHUNK_BYTES)]
    with target.open("wb") as copy:
        # The first is fetched alone: a server that ignores ranges answers it with the whole file.
        for start, stop in ranges[:1]:
            copy.write(address.fetch(file.size, start, stop))
        if copy.tell() < file.size:
            copy.writelines(in_order(lambda bounds: file.fetch(*bounds), ranges[1:], _CHUNKS_AT_ONCE))
    if address.stat() != stat:
        raise FileChangedError.of(address)
