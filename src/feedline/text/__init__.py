"""Text: vocabularies, corpora, windows and sentences; and documents, tokenised and packed."""

from feedline.text.bags import tags
from feedline.text.corpus import Corpus
from feedline.text.documents import tokenize
from feedline.text.named import load, load_vocabulary
from feedline.text.next_token import sentences
from feedline.text.packing import boundaries, pack
from feedline.text.reading import read
from feedline.text.strings import count
from feedline.text.token_files import tokens
from feedline.text.vocabulary import Vocabulary

__all__ = [
    "Corpus",
    "Vocabulary",
    "boundaries",
    "count",
    "load",
    "load_vocabulary",
    "pack",
    "read",
    "sentences",
    "tags",
    "tokenize",
    "tokens",
]
