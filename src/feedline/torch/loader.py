"""DataLoader: PyTorch's own class, whose passes run on the engine whenever that gives the same batches."""

import warnings
from typing import Any

import torch

from feedline.torch.layout import Layout
from feedline.torch.passes import Pass
from feedline.torch.sampling import drawn_seed
from feedline.torch.stock import only_seeds, origin
from feedline.transforms.translation_rules import Untranslatable


class FallbackWarning(UserWarning):
    """A DataLoader has left its work to PyTorch. The batches are right, and come at PyTorch's speed."""


class DataLoader(torch.utils.data.DataLoader):
    """`torch.utils.data.DataLoader`, with its arguments and attributes.

    At the start of each pass it looks at the data set and its transforms as they then are. If it can reproduce
    them, Feedline's threads load the batches, and no worker is started. If not, PyTorch loads them, and one
    FallbackWarning says why.
    """

    _has_warned = False
    _lasting_seeds: tuple[int, int] | None = None

    def __iter__(self) -> Any:
        pin = self._pins()
        try:
            layout = self._layout(pin)
        except Untranslatable as reason:
            self._warn(f"is using PyTorch's loader, because {reason}")
            return super().__iter__()
        return Pass(self, layout, pin, self._seeds, self._left_a_batch)

    def explain(self) -> str:
        """How a pass that began now would be loaded, or what would stop the fast path."""
        try:
            sources = self._layout(self._pins()).sources
        except Untranslatable as reason:
            return f"PyTorch's loader, because {reason}"
        return "\n".join(["Feedline's engine", *dict.fromkeys(source.explain() for source in sources)])

    def _layout(self, pin: bool) -> Layout:
        if isinstance(self.dataset, torch.utils.data.IterableDataset):
            raise Untranslatable(f"the data set, {type(self.dataset).__name__}, is an IterableDataset")
        if self.batch_sampler is None:
            raise Untranslatable("batch_size is None")
        if origin(self.collate_fn) != "torch.utils.data._utils.collate.default_collate":
            raise Untranslatable("it has a collate_fn")
        if self.num_workers and self.worker_init_fn is not None and not only_seeds(self.worker_init_fn):
            raise Untranslatable("its worker_init_fn may do more than seed NumPy and random")
        if self._iterator is not None:
            raise Untranslatable("its persistent workers have already started")
        if (device := torch.empty(0).device).type != "cpu":
            raise Untranslatable(f"the default device is {device}")
        return Layout(self.dataset, pin)

    def _pins(self) -> bool:
        if not self.pin_memory or torch.backends.mps.is_available():
            return False
        return bool(getattr(torch, "accelerator", torch.cuda).is_available())

    def _seeds(self) -> tuple[int, int]:
        """The workers' seed, which PyTorch draws when it starts them, and the passes that they have made."""
        lasting = self._lasting_seeds
        seeds = (drawn_seed(self.generator), 0) if lasting is None else (lasting[0], lasting[1] + 1)
        if self.persistent_workers:
            self._lasting_seeds = seeds
        return seeds

    def _left_a_batch(self, reason: str) -> None:
        self._warn(f"left a batch to PyTorch, because {reason}", depth=5)

    def _warn(self, message: str, depth: int = 3) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"feedline.torch.DataLoader {message}", FallbackWarning, stacklevel=depth)
