"""The other splits that lie beside a file or folder, and the one numbering of classes that they all get."""

import collections
import contextlib
import re
from collections.abc import Callable, Iterable, Mapping

from feedline.errors import DataError
from feedline.io.address import Address
from feedline.read.folders import Place, entries_of, name_of, parent_of, plain_suffix
from feedline.read.split_names import SplitName, parse_shard, parse_split

_MOST_LEVELS_UP = 4
_SHARD_SUFFIXES = (".parquet", ".parq", ".pq", ".tar", ".tgz")
_SHARD_NUMBER = re.compile(r"[-_.]?\d+(-of-\d+(-[0-9a-f]+)?)?")


def numbered(own_names: Iterable[str], splits: Mapping[str, Callable[[], Iterable[str]]]) -> list[str]:
    """The training split's names, sorted, and then those that only other splits have.

    So a model's ids stay what they were when a test split is added later.
    """
    training, others = set[str](), set(own_names)
    for split, find_names in splits.items():
        if split == "train":
            training.update(find_names())
        else:
            # What is wrong with such a split shows when it is read, and must not stop training.
            with contextlib.suppress(DataError):
                others.update(find_names())
    return sorted(training) + sorted(others - training)


def splits_beside(place: Place, is_folder: bool = False) -> dict[str, list[Place]]:
    """By split, its own included: the paths that are like `place` but for the split that they name.

    Empty if there is no other split.
    """
    below: list[str] = []
    found: dict[str, list[Place]] = {}
    while not found and (parent := parent_of(place)) is not None:
        if sum("=" not in name for name in below) >= _MOST_LEVELS_UP:
            break
        is_file = not below and not is_folder
        for split, names in _counterparts(parent, name_of(place), is_file).items():
            if paths := [path for name in names for path in _descend(parent / name, below, is_folder)]:
                found[split] = paths
        found = found if len(found) > 1 else {}
        place, below = parent, [name_of(place), *below]
    return found


def _counterparts(parent: Place, name: str, is_file: bool) -> dict[str, list[str]]:
    """The entries of `parent` that are to each split what `name` is to its own."""
    parse = parse_shard if is_file else parse_split
    if (own := parse(name)) is None:
        return {}
    forms: dict[str, dict[str, list[str]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for entry, is_folder in (entries_of(parent) or _asked_for(parent, name, own, is_file)).items():
        other = parse(entry)
        is_alike = is_folder != is_file and (is_folder or _suffix(entry) == _suffix(name))
        if other and is_alike and other.before == own.before:
            forms[other.split][_form(other, is_file)].append(entry)
    # `train_labels.csv` goes with `test_labels.csv`; failing that, with the only test table there is.
    chosen = {}
    for split, by_form in forms.items():
        if _form(own, is_file) in by_form:
            chosen[split] = by_form[_form(own, is_file)]
        elif len(by_form) == 1:
            [chosen[split]] = by_form.values()
    return chosen


def _asked_for(parent: Place, name: str, own: SplitName, is_file: bool) -> dict[str, bool]:
    """Where a server lists no folders: the file itself, and the training one if it answers to that name."""
    if not isinstance(parent, Address) or not is_file or own.split == "train":
        return {}
    training = name.replace(own.word, "train")
    try:
        return {name: False, training: False} if (parent / training).stat() else {}
    except (FileNotFoundError, PermissionError):
        return {}


def _descend(top: Place, below: list[str], is_folder: bool) -> list[Place]:
    """The paths under `top` that are like `below`."""
    if not below:
        return [top]
    name, *rest = below
    is_file = not rest and not is_folder
    return [
        path
        for entry, entry_is_folder in entries_of(top).items()
        if entry_is_folder != is_file and _likeness(entry, is_file) == _likeness(name, is_file)
        for path in _descend(top / entry, rest, is_folder)
    ]


def _likeness(name: str, is_file: bool) -> object:
    """Equal for the names that play one part in different splits' folders."""
    if is_file and name.lower().endswith(_SHARD_SUFFIXES):
        return _suffix(name)
    if "=" in name:
        return name.partition("=")[0]
    return (parsed.before, _form(parsed, is_file)) if (parsed := parse_split(name)) else name.lower()


def _form(name: SplitName, is_file: bool) -> str:
    return _SHARD_NUMBER.sub("", name.after) if is_file else name.after


def _suffix(name: str) -> str:
    """Equal for files that one reader reads alike."""
    return plain_suffix(name).replace(".tsv", ".csv")
