"""The catalogue's corpora and vocabularies."""

from collections.abc import Sequence

from feedline import catalog
from feedline.aliases import PathLike
from feedline.catalog.obtain import Mirror
from feedline.text.corpus import Corpus
from feedline.text.reading import read
from feedline.text.vocabulary import Vocabulary

_STANDARD_SIZES = {"words": 10_000, "tags": 500}


def load(
    name: str | catalog.Entry,
    split: str = "train",
    root: PathLike | None = None,
    download: bool = True,
    *,
    vocab: Vocabulary | None = None,
    specials: Sequence[str] = (),
    mirror: Mirror = None,
) -> Corpus:
    """Open a corpus from the catalogue.

    Parameters
    ----------
    name : str or Entry
        "ptb", "wikitext-2" or "wikitext-103".
    split : str
        "train", "valid" or "test". Every split uses the training vocabulary.
    root : path, optional
        The folder that has the files, or is to get them. By default, the cache.
    download : bool
        Whether to fetch missing files.
    vocab : Vocabulary, optional
        To use in place of the training vocabulary.
    specials : list of str
        The first tokens of the training vocabulary. Pass the same for every split.
    mirror : str, optional
        An address to try before the catalogue's own.

    Returns
    -------
    Corpus

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("ptb.train.txt").write_text("to be or not")
    >>> fl.text.load("ptb", root=".", download=False, specials=["<ukn>", "<eos>"]).tokens.tolist()
    [2, 3, 4, 5, 1]
    """
    entry = catalog.entry(name)
    if entry.kind != "corpus":
        raise ValueError(f"{entry.name} is not running text: open it with feedline.load({entry.name!r})")
    if vocab is None and entry.split(split) != "train":
        try:
            vocab = load(entry, "train", root, download, specials=specials, mirror=mirror).vocab
            specials = ()
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"the {split} split needs the training vocabulary, unless you pass vocab=, and {error}"
            ) from None
    return read(catalog.files(entry, split, root, download, mirror=mirror), vocab, specials=specials)


def load_vocabulary(
    name: str | catalog.Entry,
    root: PathLike | None = None,
    download: bool = True,
    *,
    tags: bool = False,
    size: int | None = None,
    mirror: Mirror = None,
) -> Vocabulary:
    """Open the standard vocabulary of a text entry in the catalogue.

    Parameters
    ----------
    name : str or Entry
        "stackoverflow", "shakespeare", or a corpus.
    root : path, optional
        The folder that has the files, or is to get them. By default, the cache.
    download : bool
        Whether to fetch missing files.
    tags : bool
        Give Stack Overflow's tags in place of its words.
    size : int, optional
        How many of Stack Overflow's to keep: by default 10,000 words or 500 tags.
    mirror : str, optional
        An address to try before the catalogue's own.

    Returns
    -------
    Vocabulary

    Examples
    --------
    >>> fl.text.load_vocabulary("shakespeare")
    Vocabulary(90 characters)
    """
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
