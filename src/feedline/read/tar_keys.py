"""Where a tar member's name divides into its sample's key and its field.

WebDataset cuts at the first dot, so that `a.seg.png` is the `seg.png` of `a`. But shards are also made from
files such as `cat.1.jpg` or `take 2.0.jpg`, whose dots belong to the key.
"""

import collections
from collections.abc import Collection

# What tools leave behind. Other folders that start with a dot, and `..`, hold data.
_CLUTTER = frozenset({"__MACOSX", ".AppleDouble", ".ipynb_checkpoints", ".git", ".svn", ".Trashes"})


def is_sample_member(name: str) -> bool:
    *folders, base = name.split("/")
    stem, _, field = base.partition(".")
    top = folders[0] if folders else base
    return bool(stem and field) and _CLUTTER.isdisjoint(folders) and not top[:2] == top[-2:] == "__"


def keys_and_fields(names: list[str], wanted: Collection[str] = ()) -> list[tuple[str, str]]:
    """The key and the lower-case field of each of a shard's members. `wanted` are known to be fields."""
    cuts = [(name[:dot], name[dot + 1 :].lower()) for name in names for dot in [_first_dot(name)]]
    counts = collections.Counter(field for _, field in cuts)
    if all(field == _extension(field) for field in counts):
        return cuts
    samples = collections.defaultdict(set)
    for key, field in cuts:
        samples[key].add(field)
    has_numbered_fields = any(field[0].isdigit() for field in wanted)

    def is_field(key: str, field: str) -> bool:
        is_usual, is_numbered = 2 * counts[field] >= len(samples), field[0].isdigit()
        if field == _extension(field) or (is_numbered and has_numbered_fields):
            return True
        if not (plain := plain_fields[key]):
            return is_usual and not is_numbered
        # `a.1.jpg` and `a.1.cls` beside `a.jpg` and `a.cls` are another sample.
        middle = field.removesuffix(_extension(field))
        return is_usual or not is_numbered or any(middle + other not in samples[key] for other in plain)

    plain_fields = {
        key: [field for field in own if field == _extension(field)] for key, own in samples.items()
    }
    verdicts = [is_field(*cut) for cut in cuts]
    known = {field for (_, field), verdict in zip(cuts, verdicts, strict=True) if verdict}
    return [
        cut if verdict else _cut_before_field(name, cut[1], known)
        for name, cut, verdict in zip(names, cuts, verdicts, strict=True)
    ]


def _cut_before_field(name: str, rest: str, known: set[str]) -> tuple[str, str]:
    parts = rest.split(".")
    endings = (".".join(parts[start:]) for start in range(1, len(parts)))
    field = next(filter(known.__contains__, endings), _extension(rest))
    return name.rsplit(".", field.count(".") + 1)[0], field


def _first_dot(name: str) -> int:
    return name.index(".", name.rfind("/") + 1)


def _extension(field: str) -> str:
    """The last part of `field`, with its `.gz`."""
    return field[field.removesuffix(".gz").rfind(".") + 1 :]
