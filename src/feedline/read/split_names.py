"""Which split the name of a file or folder says that it holds."""

import collections
import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

_USUAL = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("heldout", "held_out", "holdout"), "heldout"),
    "trainval": "trainval",
}
_CAPITAL_WITHIN = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(rf"(?<![a-z])({'|'.join(_USUAL)})(?:set|data)?(?=[^a-z]|$|annot|image|img|label|mask)")
# Hugging Face names every shard after its split, whatever that is called.
_HUB_SHARD = re.compile(r"(.+?)-\d{5}-of-\d{5}(-[0-9a-f]+)?\.")
_SPLIT_KEY = re.compile(r".*split.*=|((data_?|sub)?set|fold|partition|phase|stage|usage)=", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"[-_. ]*\d.*|\..*")


class SplitName(NamedTuple):
    """A name in lower case, cut around the word that names its split."""

    before: str
    word: str
    after: str

    @property
    def split(self) -> str:
        """The usual name of the split, such as "val" for "dev"."""
        return _USUAL.get(self.word, self.word)


def parse_split(name: str) -> SplitName | None:
    """`name` cut around its last word that names a split; None if it has none."""
    plain = _CAPITAL_WITHIN.sub("_", name).lower()
    if found := list(_WORD.finditer(plain)):
        return SplitName(plain[: found[-1].start()], found[-1][1], plain[found[-1].end() :])
    if plain.startswith("split="):
        return SplitName("split=", plain.removeprefix("split="), "")
    return None


def parse_shard(name: str) -> SplitName | None:
    """As `parse_split`, but knows that `extra-00000-of-00002.parquet` is of the split "extra"."""
    hub = _HUB_SHARD.match(name)
    return parse_split(name) or (SplitName("", hub[1], name[hub.end(1) :]) if hub else None)


def split_of(name: str) -> str | None:
    """The usual name of the split that `name` mentions: "test" for `t10k-images`."""
    return parsed.split if (parsed := parse_split(name)) else None


def is_split_name(name: str) -> bool:
    """Whether `name` is a split's and little else, as `val`, `train2017` and `test_images` are."""
    parsed = parse_split(name)
    return parsed is not None and len(re.findall(r"[a-z]+", f"{parsed.before} {parsed.after}")) <= 1


def are_splits(folders: Collection[str]) -> bool:
    """Whether these folders are splits, and not classes of which one is "train" or "test tube"."""
    named = [split for name in folders if (split := split_of(name))]
    if len(named) == len(folders):
        return len(set(named)) > 1 or any(map(is_split_name, folders))
    return len(set(named)) > 1 and 2 * len(named) >= len(folders)


def matching_split(wanted: str, present: Collection[str]) -> str | None:
    """The one of the splits `present` that is called `wanted`, or that alone means the same."""
    if wanted in present:
        return wanted
    usual = split_of(wanted) if is_split_name(wanted) else None
    alike = [
        name for name in present if name.lower() == wanted.lower() or (usual and split_of(name) == usual)
    ]
    return alike[0] if len(alike) == 1 else None


def by_split(paths: Iterable[str], unnamed: str = "train", are_folders: bool = False) -> dict[str, list[str]]:
    """Relative paths, grouped by split. A folder's name outweighs that of a file in it.

    Paths that name no split make up the split `unnamed`. If others already do, they go by their own names.
    """
    members = collections.defaultdict(list)
    for path in paths:
        member = _member(path, are_folders)
        members[member.name and member.name.split].append(member)
    rest = members.pop(None, [])
    is_apart = unnamed in members or len({member.own for member in rest if member.is_whole}) > 1
    groups = collections.defaultdict(list)
    for split, alike in members.items():
        is_one = _are_one_split(alike)
        for member in alike:
            groups[str(split) if is_one else member.own].append(member.path)
    for member in rest:
        groups[member.own if is_apart else unnamed].append(member.path)
    return dict(groups)


class _Member(NamedTuple):
    path: str
    name: SplitName | None
    own: str
    """What it calls its split, such as "validation_matched"."""
    is_whole: bool
    """Whether `own` is surely a split's whole name, and not also that of a part, as in `train_a.tar`."""


def _member(path: str, is_folder: bool) -> _Member:
    *folders, file = (*PurePosixPath(path).parts, "") if is_folder else PurePosixPath(path).parts
    for folder in reversed(folders):
        is_other_partition = "=" in folder and not _SPLIT_KEY.match(folder)
        if not is_other_partition and (name := parse_split(folder)) and (is_folder or is_split_name(folder)):
            return _Member(path, name, folder.rpartition("=")[2], True)
    name = parse_split(file)
    if hub := _HUB_SHARD.match(file):
        return _Member(path, name, hub[1], True)
    if name:
        return _Member(path, name, name.before + name.word + _SHARD_NUMBER.sub("", name.after), False)
    return _Member(path, None, folders[0] if folders else _SHARD_NUMBER.sub("", file) or "other", False)


def _are_one_split(members: list[_Member]) -> bool:
    """Whether names that mean the same, such as `train` and `train_extra`, are parts of one split."""
    names = {member.own.lower() for member in members}
    words = {member.name.word for member in members if member.name}
    is_whole = any(member.is_whole for member in members)
    return len(names) == 1 or (len(words) == 1 and not is_whole and names.isdisjoint(words))
