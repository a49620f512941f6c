"""Google Landmarks: small tables of ids, and photographs that are published in 500 GB of tar files."""

import dataclasses
import re
from pathlib import Path

from feedline import read
from feedline.aliases import PathLike
from feedline.catalog import federated
from feedline.catalog.archives import extract, locked
from feedline.catalog.find import Search
from feedline.catalog.obtain import Mirror, obtain, readable, roots
from feedline.catalog.schema import Entry
from feedline.catalog.transfer import DownloadError, addresses, fetch
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.read.locate import locate_images

_SAMPLE = 20


def landmarks(
    entry: Entry,
    split: str,
    root: PathLike | None,
    download: bool,
    mirror: Mirror,
    images: PathLike | None,
    download_photographs: bool,
    truncated: bool,
) -> Dataset:
    found = obtain(entry, split, root, download, mirror)
    [table] = readable(found)
    home = roots(root)[-1] / entry.folder / "images"
    if images is None:
        folders = [found.paths[0].parent]
        for search in (Search(entry, place) for place in roots(root)):
            folders += [*search.named, search.root]
        candidates = [folder / inner for folder in folders for inner in ("images", "train", "")]
        sample = _ids(table)[:_SAMPLE]
        holding = (
            place for place in candidates if place.is_dir() and any(locate_images(table, place, sample))
        )
        images = next(holding, None)
    if download_photographs:
        if not download:
            raise ValueError("download_photographs=True contradicts download=False")
        images = Path(images or home)
        tables = [readable(obtain(entry, part, root, download, mirror))[0] for part in entry.splits]
        _fetch_photographs(entry, tables, images, mirror)
    if images is None:
        raise FileNotFoundError(
            f"{entry.name} lists its photographs in {table}, but they are not in or under {roots(root)[0]}. "
            f"Put them in {home} as <id>.jpg or a/b/c/<id>.jpg, or name their folder with images=. "
            "download_photographs=True fetches 500 GB, and keeps only those that are listed."
        )
    return read.image_table(table, images=images, truncated=truncated)


def _ids(table: Path) -> list[str]:
    return read.image_table(table).column("image_id").tolist()


def _fetch_photographs(entry: Entry, tables: list[Path], folder: Path, mirror: Mirror) -> None:
    """One tar file at a time, each deleted once it is sifted. An interrupted run goes on where it stopped."""
    with locked(folder):
        ids = [name for table in tables for name in _ids(table)]
        held = locate_images(tables[0], folder, ids)
        wanted = {f"{name}.jpg" for name, path in zip(ids, held, strict=True) if path is None}
        for listed, shard in federated.photograph_shards():
            done = folder / f".{entry.name}.{shard.name}.done"
            if not wanted or done.exists():
                continue
            try:
                sums = fetch(listed, addresses(listed, entry.folder, mirror), folder)
                digest = re.search(rb"\b[0-9a-f]{32}\b", sums.read_bytes())
                sums.unlink()
                if digest is None:
                    raise DataError(f"{listed.name} holds no MD5 to check {shard.name} by")
                shard = dataclasses.replace(shard, checksum=f"md5:{digest[0].decode()}")
                tarball = fetch(shard, addresses(shard, entry.folder, mirror), folder)
            except DownloadError as error:
                raise FileNotFoundError(
                    f"{shard.name} could not be downloaded:\n{error}\n"
                    f"Call again to go on from here, or put the photographs in {folder} as <id>.jpg"
                ) from None
            wanted -= extract(tarball, wanted, folder)
            done.touch()
            tarball.unlink()
