"""Entries by name."""

from feedline.catalog import corpora, federated, vision
from feedline.catalog.schema import Entry, plain
from feedline.errors import suggestion

_ENTRIES = (*vision.ENTRIES, *federated.ENTRIES, *corpora.ENTRIES)
_BY_NAME = {plain(name): found for found in _ENTRIES for name in (found.name, *found.aliases)}


def entries() -> tuple[Entry, ...]:
    """Every data set in the catalogue."""
    return _ENTRIES


def entry(name: str | Entry) -> Entry:
    """The entry of that name, whatever its case and punctuation."""
    if isinstance(name, Entry):
        return name
    if not isinstance(name, str):
        raise TypeError(f"name must be that of a catalogue entry, such as 'cifar10', not {name!r}")
    if plain(name) not in _BY_NAME:
        names = [found.name for found in _ENTRIES]
        variants = [known for known in names if known.startswith(f"{name.lower()}-")]
        hint = f" Choose one of {variants}." if variants else suggestion(name, names)
        raise ValueError(f"the catalogue has no {name!r}.{hint or f' It has {names}.'}")
    return _BY_NAME[plain(name)]
