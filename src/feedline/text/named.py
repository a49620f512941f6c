"""The catalogue's corpora and vocabularies."""

from feedline import catalog
from feedline.aliases import PathLike
from feedline.catalog.obtain import Mirror
from feedline.text.corpus import Corpus, read
from feedline.text.vocabulary import Vocabulary

_STANDARD_SIZES = {"words": 10_000, "tags": 500}


def load(
    name: str | catalog.Entry,
    split: str = "train",
    root: PathLike | None = None,
    download: bool = True,
    *,
    vocab: Vocabulary | None = None,
    mirror: Mirror = None,
) -> Corpus:
    """`"ptb"`, `"wikitext-2"` or `"wikitext-103"`. Every split uses the training vocabulary, or `vocab`."""
    entry = catalog.entry(name)
    if entry.kind != "corpus":
        raise ValueError(f"{entry.name} is not running text: open it with feedline.load({entry.name!r})")
    if vocab is None and entry.split(split) != "train":
        try:
            vocab = load(entry, "train", root, download, mirror=mirror).vocab
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"the {split} split needs the training vocabulary, unless you pass vocab=, and {error}"
            ) from None
    return read(catalog.files(entry, split, root, download, mirror=mirror), vocab)


def load_vocabulary(
    name: str | catalog.Entry,
    root: PathLike | None = None,
    download: bool = True,
    *,
    tags: bool = False,
    size: int | None = None,
    mirror: Mirror = None,
) -> Vocabulary:
    """The standard vocabulary of a text entry. Stack Overflow's has `size` words (10,000) or `tags` (500)."""
    entry, part = catalog.entry(name), "tags" if tags else "words"
    if part in entry.extras:
        [counts] = catalog.files(entry, part, root, download, mirror=mirror)
        return Vocabulary.from_counts(counts, _STANDARD_SIZES[part] if size is None else size)
    if tags or size is not None:
        raise ValueError(f"tags= and size= are for stackoverflow, not {entry.name}")
    if entry.name == "shakespeare":
        return Vocabulary.shakespeare()
    vocab = load(entry, "train", root, download, mirror=mirror).vocab
    assert vocab is not None
    return vocab
