"""Finding a table's columns by their headings, in which letter case, spaces and underscores do not matter."""

import re
from collections.abc import Collection, Sequence

from feedline.errors import DataError, suggestion

USUAL = {
    "image": (
        "image_id",
        "image",
        "file_name",
        "file",
        "image_path",
        "file_path",
        "path",
        "image_name",
        "id",
    ),
    "label": ("class", "label", "class_id", "landmark_id", "target", "category", "labels", "tags"),
    "client": ("user_id", "client_id", "client", "user"),
}
"""Where a table has several for a role, the first here is taken."""


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold() or heading


def usual_heading(table: str, headings: Collection[str], wanted: Sequence[str]) -> str | None:
    """The heading that matches the earliest of `wanted`, if any does."""
    for name in wanted:
        matches = [heading for heading in headings if plain_heading(heading) == plain_heading(name)]
        if len(matches) > 1:
            raise DataError(f"{table}: the heading {name!r} appears twice, as {matches}")
        if matches:
            return matches[0]
    return None


def named_heading(table: str, headings: Collection[str], name: str) -> str:
    """The heading that the user means by `name`."""
    name = str(name)
    found = name if name in headings else usual_heading(table, headings, [name])
    if found is None:
        raise DataError(
            f"{table} has no column {name!r}, but {list(headings)[:50]}.{suggestion(name, headings)}"
        )
    return found
