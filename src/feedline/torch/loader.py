"""DataLoader: PyTorch's own class, whose passes run on the engine whenever that gives the same batches."""

import warnings
from typing import Any

import torch

from feedline.torch.collation import mixer_in
from feedline.torch.layout import Layout, as_forked
from feedline.torch.passes import Pass
from feedline.torch.sampling import drawn_seed
from feedline.torch.stock import only_seeds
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
    _lasting_dataset: Any = None
    """What persistent workers would hold: the data set as it was at the first pass."""

    def __iter__(self) -> Any:
        pin = self._pins()
        try:
            layout, mixer = self._translated(pin)
            if self.persistent_workers and self._lasting_dataset is None:
                self._lasting_dataset = as_forked(self.dataset, {})
                layout, mixer = self._translated(pin)
        except Untranslatable as reason:
            self._warn(f"is using PyTorch's loader, because {reason}")
            return super().__iter__()
        return Pass(self, layout, mixer, pin, self._seeds, self._left_a_batch)

    def explain(self) -> str:
        """How a pass that began now would be loaded, or what would stop the fast path."""
        try:
            layout, mixer = self._translated(self._pins())
        except Untranslatable as reason:
            return f"PyTorch's loader, because {reason}"
        lines = ["Feedline's engine", *dict.fromkeys(source.explain() for source in layout.sources)]
        return "\n".join(lines if mixer is None else [*lines, f"each batch: {mixer}"])

    def _translated(self, pin: bool) -> tuple[Layout, Any]:
        """Where the samples are, and the batch transform if there is one."""
        for name in ("_get_iterator", "_index_sampler"):
            if getattr(type(self), name) is not getattr(torch.utils.data.DataLoader, name):
                raise Untranslatable(f"{type(self).__name__} has its own {name}")
        if isinstance(self.dataset, torch.utils.data.IterableDataset):
            raise Untranslatable(f"the data set, {type(self.dataset).__name__}, is an IterableDataset")
        if self.batch_sampler is None:
            raise Untranslatable("batch_size is None")
        mixer = mixer_in(self.collate_fn)
        if self.num_workers and self.worker_init_fn is not None and not only_seeds(self.worker_init_fn):
            raise Untranslatable("its worker_init_fn may do more than seed NumPy and random")
        if self._iterator is not None:
            raise Untranslatable("its persistent workers have already started")
        if (device := torch.empty(0).device).type != "cpu":
            raise Untranslatable(f"the default device is {device}")
        layout = Layout(self.dataset if self._lasting_dataset is None else self._lasting_dataset, pin)
        if mixer is not None and any(source.kind != "float32" for source in layout.sources):
            raise Untranslatable("its collate_fn mixes other things than float images")
        return layout, mixer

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


def take_over(loader: Any) -> Any:
    """Turn a loader that another library made, such as Accelerate's `prepare`, into a drop-in. Returns it."""
    inner = getattr(loader, "base_dataloader", loader)
    if type(inner) is torch.utils.data.DataLoader:
        inner.__class__ = DataLoader
    elif not isinstance(inner, DataLoader):
        raise TypeError(
            f"take_over needs PyTorch's own DataLoader or one that Accelerate prepared, not {type(inner).__name__}"
        )
    return loader
