"""A Hugging Face tokenizer, from `transformers` or from `tokenizers`, behind one small interface."""

import copy
import functools
import hashlib
import pickle
from typing import Any

from feedline.text.fingerprint import fingerprint
from feedline.text.vocabulary import Vocabulary

# For each role, the attributes of a `transformers` tokenizer that name its token, the better first.
_DECLARED = {
    "pad": ("pad_token",),
    "unknown": ("unk_token",),
    "bos": ("bos_token", "cls_token"),
    "eos": ("eos_token", "sep_token"),
    "mask": ("mask_token",),
}
# A bare `tokenizers.Tokenizer` declares no roles.
_USUAL = {
    "pad": ("[PAD]",),
    "unknown": ("[UNK]",),
    "bos": ("[CLS]", "<s>"),
    "eos": ("[SEP]", "</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>"),
    "mask": ("[MASK]",),
}


def is_hugging_face(tokenizer: object) -> bool:
    return bool(_packages_of(tokenizer) & {"tokenizers", "transformers"})


def _packages_of(tokenizer: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(tokenizer).__mro__}


class Pretrained:
    """Encodes whole texts, with no truncation or padding, from any thread. The user's object is not changed."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.is_bare = "transformers" not in _packages_of(tokenizer)
        backend = tokenizer if self.is_bare else getattr(tokenizer, "backend_tokenizer", None)
        splits_specials = getattr(tokenizer, "split_special_tokens", False)
        self._splits_specials = bool(splits_specials or getattr(backend, "encode_special_tokens", False))
        self._options: dict[str, Any] = {}
        # Left on, stored settings would silently cut and pad. Version 1 of `tokenizers` turns them off by call.
        if backend is None:
            self._backend: Any = None
        elif hasattr(backend, "no_padding"):
            self._backend = copy.deepcopy(backend)
            self._backend.no_truncation()
            self._backend.no_padding()
        else:
            self._backend = backend.compile() if hasattr(backend, "compile") else backend
            self._options = {"truncation": None, "padding": None}
            self._options["encode_special_tokens"] = self._splits_specials
        self._apply_splitting()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._apply_splitting()

    def encode(self, texts: list[str], framed: bool = False) -> list[list[int]]:
        """The ids of each text. `framed` includes the special tokens that the tokenizer puts around one."""
        if self._backend is None:
            return (
                self.tokenizer(texts, add_special_tokens=framed, verbose=False)["input_ids"] if texts else []
            )
        encode = getattr(self._backend, "encode_batch_fast", self._backend.encode_batch)
        return [row.ids for row in encode(texts, add_special_tokens=framed, **self._options)]

    def encode_located(self, texts: list[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        """The ids of each text, and the characters at which each of them starts and stops."""
        if self._backend is None:
            raise TypeError("chats need a tokenizer that the `tokenizers` package runs: load the fast one")
        rows = self._backend.encode_batch(texts, add_special_tokens=False, **self._options)
        return [(row.ids, row.offsets) for row in rows]

    @functools.cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer puts before a text, and after it."""
        [inner], [whole] = self.encode(["a"]), self.encode(["a"], framed=True)
        start = next((at for at in range(len(whole)) if whole[at : at + len(inner)] == inner), 0)
        return whole[:start], whole[start + len(inner) :]

    @functools.cached_property
    def added_tokens(self) -> list[Any]:
        added = (
            self._backend.get_added_tokens_decoder() if self.is_bare else self.tokenizer.added_tokens_decoder
        )
        return list(added.values())

    @functools.cached_property
    def vocab(self) -> Vocabulary:
        names = {number: token for token, number in (self._backend or self.tokenizer).get_vocab().items()}
        tokens = [names.get(number, f"<unused id {number}>") for number in range(max(names, default=-1) + 1)]
        if self.is_bare:
            candidates = self._likely_specials(tokens)
        else:
            candidates = {
                role: [str(token) for name in attributes if (token := getattr(self.tokenizer, name, None))]
                for role, attributes in _DECLARED.items()
            }
        known = set(tokens)
        found = {role: [token for token in listed if token in known] for role, listed in candidates.items()}
        return Vocabulary(tokens, unit=None, specials={role: of[0] for role, of in found.items() if of})

    @functools.cached_property
    def identity(self) -> tuple[object, ...] | None:
        """All that the ids depend on, for keying a cache. None where that is unknown."""
        if self._backend is not None:
            digest: str | None = hashlib.sha256(pickle.dumps(self._backend)).hexdigest()
        else:
            digest = fingerprint(self.tokenizer)
        return None if digest is None else (digest, self._splits_specials, self.vocab.specials)

    def _likely_specials(self, tokens: list[str]) -> dict[str, list[str]]:
        """For each role: what the tokenizer puts in that place, the usual spellings, its only special token."""
        candidates = {role: list(spellings) for role, spellings in _USUAL.items()}
        before, after = self.frame
        candidates["bos"][:0] = [tokens[number] for number in before[:1]]
        candidates["eos"][:0] = [tokens[number] for number in after[:1]]
        specials = [token.content for token in self.added_tokens if token.special]
        others = [
            token for token in specials if not any(word in token.lower() for word in ("pad", "unk", "mask"))
        ]
        if len(others) == 1 and others[0] not in candidates["bos"]:
            candidates["eos"] += others
        return candidates

    def _apply_splitting(self) -> None:
        """A copy or a pickle of the backend forgets this setting."""
        if self._splits_specials and hasattr(self._backend, "no_padding"):
            self._backend.encode_special_tokens = True
