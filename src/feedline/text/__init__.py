"""Text: vocabularies, corpora, windows and sentences."""

from feedline.text.corpus import Corpus, read
from feedline.text.named import load, load_vocabulary
from feedline.text.strings import count, sentences, tags
from feedline.text.vocabulary import Vocabulary

__all__ = ["Corpus", "Vocabulary", "count", "load", "load_vocabulary", "read", "sentences", "tags"]
