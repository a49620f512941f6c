"""`feedline cache`: what the cache holds, and emptying it. Downloaded data sets are never deleted."""

import collections

from feedline.cli import output
from feedline.io import cache
from feedline.io.cache import old_layout, space
from feedline.io.storage import bytes_in, cache_folder

_OLD = "0.1.0"
_CONTENTS = {
    space.PIECES: "parts of remote files, and indexes of Parquet cells",
    "copy": "copies of remote files",
    "inflated": "inflated shards",
    "listing": "lists of image files",
    "unpacked": "unpacked archives",
    _OLD: "left by that release, and no longer read",
}


def show(as_json: bool) -> None:
    root, sizes = cache_folder(), collections.defaultdict(list)
    for item in space.survey():
        sizes[item.kind].append(item.size)
    for _, files in old_layout.entries():
        sizes[_OLD].append(old_layout.size(files))
    kinds = {kind: {"entries": len(sizes[kind]), "bytes": sum(sizes[kind])} for kind in sorted(sizes)}
    downloads = {"datasets": bytes_in(root / "datasets")} if (root / "datasets").is_dir() else {}
    if as_json:
        return output.say_json({"folder": str(root), "rebuildable": kinds, "downloads": downloads})
    rows = [(kind, output.size(sum(sizes[kind])), _CONTENTS.get(kind, "parsed data")) for kind in kinds]
    rows += [
        (kind, output.size(size), "the catalogue's downloads; never deleted")
        for kind, size in downloads.items()
    ]
    output.say(f"The cache is {root}{'' if rows else ', and is empty'}. FEEDLINE_CACHE moves it.")
    if kinds:
        output.say(f"It keeps to {output.size(cache.limit())}. {cache.LIMIT_VARIABLE} changes that.")
    return output.say_table(rows, ("Kind", "Size", "Holds"), right=[1]) if rows else None


def clear(dry_run: bool, as_json: bool) -> None:
    removed: dict[str, int] = {}
    busy = []
    for item in sorted(space.survey()):
        if not space.is_in_use(item.path) and (dry_run or space.remove(item.path)):
            removed[str(item.path)] = item.size
        else:
            busy.append(str(item.path))
    for path, files in old_layout.entries():
        removed[str(path)] = old_layout.size(files)
        if not dry_run:
            old_layout.remove(files)
    if not dry_run:
        space.forget_tally()
    freed = sum(removed.values())
    if as_json:
        return output.say_json({"dry_run": dry_run, "removed": list(removed), "bytes": freed, "in_use": busy})
    for name in removed if dry_run else ():
        output.say(name)
    for name in busy:
        output.say(f"Left {name}, which is in use.")
    verb = "Would free" if dry_run else "Freed"
    return output.say(f"{verb} {output.size(freed)} in {cache_folder()}. Downloaded data sets stay.")
