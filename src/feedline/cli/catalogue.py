"""`feedline list` and `feedline download`."""

from pathlib import Path
from typing import Any

from feedline import catalog
from feedline.cli import output

_KINDS = {"images": "photos", "strings": "strings", "corpus": "text"}


def list_entries(as_json: bool) -> None:
    entries = [_described(entry) for entry in catalog.entries()]
    if as_json:
        return output.say_json(entries)
    rows = [
        (
            entry["name"],
            "x".join(map(str, entry["shape"])) if entry["shape"] else _KINDS[entry["kind"]],
            entry["classes"] or "",
            ", ".join(entry["splits"]),
            entry["title"],
        )
        for entry in entries
    ]
    return output.say_table(rows, ("Name", "Holds", "Classes", "Splits", "Data set"), right=[2])


def download(name: str, root: Path | None, splits: list[str], mirror: str | None, as_json: bool) -> None:
    paths = catalog.download(name, root, splits=splits, mirror=mirror)
    files = [{"path": str(path), "bytes": path.stat().st_size if path.is_file() else None} for path in paths]
    if as_json:
        return output.say_json({"name": catalog.entry(name).name, "files": files})
    sizes = [output.size(path.stat().st_size) if path.is_file() else "folder" for path in paths]
    output.say_table(zip(sizes, paths, strict=True), right=[0])
    return output.say(f"{catalog.entry(name).title} is ready. Credit: {catalog.entry(name).credit}.")


def _described(entry: catalog.Entry) -> dict[str, Any]:
    return {
        "name": entry.name,
        "title": entry.title,
        "credit": entry.credit,
        "kind": entry.kind,
        "splits": list(entry.splits),
        "shape": entry.shape,
        "classes": entry.classes and len(entry.classes),
        "mean": entry.mean,
        "std": entry.std,
        "downloadable": any(form.downloads for forms in entry.splits.values() for form in forms),
    }
