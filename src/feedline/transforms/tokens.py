"""Transforms of batches of token ids."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.native.jit import kernel
from feedline.order.streams import stream, uniform
from feedline.transforms.base import BatchTransform

_IGNORE = -100
_PURPOSE = stream("mask tokens")


@dataclass(frozen=True)
class MaskTokens(BatchTransform):
    """Hide tokens of `input` for a masked language model, afresh each epoch.

    `target` becomes the original id at the chosen places, and -100 elsewhere. Places whose target is already
    -100 are never chosen. BERT's recipe is `replaced=0.1, unchanged=0.1`.

    Parameters
    ----------
    mask : int
        The id that hides a token.
    probability : float
        The chance that a token is chosen.
    replaced : float
        The share of the chosen tokens that get a random id in place of `mask`.
    unchanged : float
        The share of them that stay as they are.
    vocab_size : int, optional
        Random ids are below this. `replaced` needs it.
    skip : list of int
        Ids that are never chosen or predicted.
    predict : "masked" or "all"
        With "all", every token is a target.

    Examples
    --------
    >>> windows = fl.text.Corpus([5, 6, 7, 8]).windows(3)
    >>> inputs, targets = next(iter(fl.Loader(windows, 1, transform=[T.MaskTokens(0, probability=1.0)])))
    >>> inputs.tolist(), targets.tolist()
    ([[0, 0, 0]], [[5, 6, 7]])
    """

    mask: int
    probability: float = 0.15
    _: KW_ONLY
    replaced: float = 0.0
    unchanged: float = 0.0
    vocab_size: int | None = None
    skip: Sequence[int] = ()
    predict: Literal["masked", "all"] = "masked"

    def __post_init__(self) -> None:
        if self.mask is None:
            raise TypeError("mask must be an id, not None: add one with vocab.extended('<mask>')")
        whole_number("mask", self.mask)
        one_of("predict", self.predict, ("masked", "all"))
        shares = {"probability": self.probability, "replaced": self.replaced, "unchanged": self.unchanged}
        for name, share in {**shares, "replaced + unchanged": self.replaced + self.unchanged}.items():
            if not 0 <= share <= 1:
                raise ValueError(f"{name} must lie in 0..1, not {share}")
        if self.replaced:
            whole_number("vocab_size, which replaced= needs,", self.vocab_size, 1)
        self._settle(skip=tuple(whole_number("skip", token) for token in self.skip))

    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        tokens = batch.get("input")
        if tokens is None or tokens.ndim != 2 or tokens.dtype.kind not in "iu":
            raise ValueError(
                f"MaskTokens needs rows of token ids named 'input', but the batch has "
                f"{ {name: (values.dtype.name, values.shape) for name, values in batch.items()} }"
            )
        inputs = tokens.astype(np.int64, order="C")
        skipped = np.isin(inputs, self.skip)
        if "target" in batch and batch["target"].shape == inputs.shape:
            skipped |= batch["target"] == _IGNORE
        targets = np.where(skipped, _IGNORE, inputs)
        shares = self.probability * np.array([self.replaced, self.replaced + self.unchanged, 1.0])
        _mask(
            inputs, targets, keys ^ _PURPOSE, shares, self.mask, self.vocab_size or 0, self.predict == "all"
        )
        return {**batch, "input": inputs, "target": targets}


@kernel
def _mask(
    inputs: Array, targets: Array, keys: Array, shares: Array, mask: int, vocab_size: int, predict_all: bool
) -> None:
    """Draws below the three rising `shares` give a random id, leave the id, and mask it."""
    for row in range(min(len(inputs), len(keys))):
        for place in range(inputs.shape[1]):
            if targets[row, place] == _IGNORE:
                continue
            draw = uniform(keys[row], 2 * place)
            if draw >= shares[2]:
                if not predict_all:
                    targets[row, place] = _IGNORE
            elif draw >= shares[1]:
                inputs[row, place] = mask
            elif draw < shares[0]:
                inputs[row, place] = int(uniform(keys[row], 2 * place + 1) * vocab_size)
