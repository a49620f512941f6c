"""What DATA stands for: a catalogue entry, a path or an address. Imported by `--help`, so imports wait."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import feedline as fl
from feedline.errors import DataError, suggestion

if TYPE_CHECKING:
    from feedline.catalog import Entry
    from feedline.data.dataset import Dataset
    from feedline.text.corpus import Corpus

WINDOW = 64
_TEXT_SUFFIXES = (".txt", ".tokens")
_TOKEN_SUFFIXES = (".bin", ".npy")


class DataArgument:
    """A path that exists wins over a catalogue name, unless `root` is given."""

    def __init__(self, data: str, root: Path | None, download: bool, truncated: bool = False) -> None:
        self._data, self._root, self._download, self._truncated = data, root, download, truncated
        self.corpus: Corpus | None = None
        """The running text whose windows were opened last."""

    def __str__(self) -> str:
        from feedline.io.secrets import redacted

        return redacted(self._data) if "://" in self._data else self._data

    @property
    def splits(self) -> list[str]:
        return list(self._readers)

    def chosen(self, split: str | None) -> str:
        from feedline.read.detect import chosen_split

        splits = self.splits
        try:
            return chosen_split(self, splits, split)
        except DataError as error:
            raise ValueError(f"{error}: choose one with --split") from None

    def chosen_or_all(self, splits: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self.chosen, splits))) or self.splits

    def open(self, split: str | None) -> "Dataset":
        from feedline.cli.output import waiting

        name = self.chosen(split)
        with waiting(f"Opening {name}"):
            return _with_known_classes(self._readers[name]())

    @functools.cached_property
    def _readers(self) -> dict[str, Callable[[], "Dataset"]]:
        data = self._data
        if not data:
            raise ValueError("DATA is empty: give a path, or a name from 'feedline list'")
        is_place = os.path.lexists(Path(data).expanduser()) or any(mark in data for mark in "/\\.*{")
        if self._root is not None or not is_place:
            entry = self._entry()
            return {split: functools.partial(self._load, entry, split) for split in entry.splits}
        if data.lower().removesuffix(".gz").endswith(_TEXT_SUFFIXES) and not Path(data).is_dir():
            return {_split_of(data) or "train": functools.partial(self._read_text, data)}
        try:
            return fl.read.splits(data, truncated=self._truncated)
        except (DataError, FileNotFoundError):
            if found := self._token_readers() or self._text_readers():
                return found
            raise

    def _token_readers(self) -> dict[str, Callable[[], "Dataset"]]:
        from feedline.read.split_names import by_split

        data = self._data
        if data.endswith(_TOKEN_SUFFIXES):
            return {_split_of(data) or "train": functools.partial(self._read_tokens, data)}
        names = sorted(file.name for suffix in _TOKEN_SUFFIXES for file in Path(data).glob(f"*{suffix}"))
        return {
            split: functools.partial(self._read_tokens, [Path(data, name) for name in own])
            for split, own in by_split(names).items()
        }

    def _text_readers(self) -> dict[str, Callable[[], "Dataset"]]:
        texts = [file for suffix in _TEXT_SUFFIXES for file in Path(self._data).glob(f"*{suffix}")]
        names = [_split_of(file.name) for file in texts]
        if any(name and names.count(name) > 1 for name in names):
            return {}
        pairs = zip(names, texts, strict=True)
        return {name: functools.partial(self._read_text, file) for name, file in pairs if name}

    def _entry(self) -> "Entry":
        try:
            return fl.catalog.entry(self._data)
        except ValueError:
            if self._root is not None:
                raise ValueError(f"--root goes with a name from 'feedline list', not {str(self)!r}") from None
            names = [entry.name for entry in fl.catalog.entries()]
            hint = suggestion(self._data, [*names, *(path.name for path in Path().iterdir())])
            raise FileNotFoundError(
                f"{self._data!r} is neither a path that exists nor a name from 'feedline list'.{hint}"
            ) from None

    def _load(self, entry: "Entry", split: str) -> "Dataset":
        try:
            if entry.kind == "corpus":
                return self._windows(fl.text.load(entry, split, self._root, self._download))
            return fl.load(entry, split, self._root, self._download, truncated=self._truncated)
        except FileNotFoundError as error:
            raise FileNotFoundError(str(error).replace("Pass download=True", "Drop --no-download")) from None

    def _read_text(self, file: str | Path) -> "Dataset":
        return self._windows(fl.text.read(file))

    def _read_tokens(self, files: str | list[Path]) -> "Dataset":
        return self._windows(fl.text.tokens(files))

    def _windows(self, corpus: "Corpus") -> "Dataset":
        self.corpus = corpus
        return corpus.windows(max(min(WINDOW, len(corpus)), 1))


def _split_of(path: str) -> str | None:
    from feedline.read.split_names import split_of

    return split_of(Path(path).name)


def _with_known_classes(dataset: "Dataset") -> "Dataset":
    """IDX files have no class names, but those of MNIST and its relatives can be told by their labels."""
    from feedline.catalog.lookalikes import recognise

    origin: Any = dataset.source("label").column.origin if "label" in dataset.columns else None
    labels = origin and origin[0].reader is fl.read.idx and origin[0].arguments["labels"]
    if isinstance(labels, Path) and (name := recognise([labels])):
        return dataset.with_column("label", dataset.column("label"), fl.catalog.entry(name).classes)
    return dataset
