"""Entries by name."""

from feedline.catalog import corpora, federated, vision
from feedline.catalog.schema import Entry, plain
from feedline.errors import suggestion

_ENTRIES = (*vision.ENTRIES, *federated.ENTRIES, *corpora.ENTRIES)
_BY_NAME = {plain(name): found for found in _ENTRIES for name in (found.name, *found.aliases)}


def entries() -> tuple[Entry, ...]:
    """List the data sets of the catalogue.

    Returns
    -------
    tuple of Entry
        One for each name that `feedline.load` or `feedline.text.load` takes.

    Examples
    --------
    >>> "cifar10" in [entry.name for entry in fl.catalog.entries()]
    True
    """
    return _ENTRIES


def entry(name: str | Entry) -> Entry:
    """Look up what the catalogue knows about a data set.

    Parameters
    ----------
    name : str or Entry
        Case and punctuation do not matter. An Entry is returned as it is.

    Returns
    -------
    Entry
        Its splits, addresses, class names and statistics.

    Examples
    --------
    >>> fl.catalog.entry("CIFAR-100").classes[0]
    'apple'
    """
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
