"""What a deferred tensor stands for: a record, what its levels have become, and the rectangles erased."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from feedline.torch.recording import session
from feedline.torch.recording.field import Request
from feedline.torch.recording.levels import Levels
from feedline.torch.recording.records import Record
from feedline.torch.recording.rendering import Pending

Allocate = Callable[[tuple[int, ...], torch.dtype], torch.Tensor]
Assignment = tuple[Any, Any]
"""The index and the value of `tensor[index] = value`."""


class Content:
    """The values of a (C, H, W) tensor, shared by all its aliases so that each sees edits in place."""

    __slots__ = (
        "__weakref__",
        "aliases",
        "assignments",
        "interleaved",
        "is_stacked",
        "levels",
        "real",
        "record",
        "shape",
    )

    def __init__(
        self, record: Record, levels: Levels, interleaved: bool, assignments: tuple[Assignment, ...] = ()
    ) -> None:
        self.record, self.levels, self.assignments = record, levels, assignments
        self.interleaved = interleaved
        """Whether channels lie last in memory, which decides where `randn_like` puts each number."""
        self.shape = torch.Size((len(record.mode), record.size[1], record.size[0]))
        self.real: torch.Tensor | None = None
        self.is_stacked = False
        """Whether the data set has stacked it. A generator's locals may then keep it alive to no purpose."""
        self.aliases: list[weakref.ref[Any]] = []
        if (recording := session.current.recording) is not None:
            recording.tensors.append(weakref.ref(self))

    def empty(self, allocate: Allocate) -> torch.Tensor:
        """A tensor of this shape, dtype and layout."""
        channels, height, width = self.shape
        if self.interleaved:
            return allocate((height, width, channels), self.levels.dtype).permute(2, 0, 1)
        return allocate((channels, height, width), self.levels.dtype)

    def request(self, allocate: Allocate) -> Pending:
        real = self.empty(allocate)

        def finish() -> None:
            _assign(self.assignments, real)
            self.real = real

        return Request(self.record, self.levels, real.data_ptr(), self.interleaved, real), finish

    def make_aliases_plain(self) -> None:
        """Not from inside one of PyTorch's operators, which still uses its arguments' old insides."""
        assert self.real is not None
        while self.aliases:
            if (tensor := self.aliases.pop()()) is not None:
                husk, kind = self.real.detach(), type(tensor)
                torch._C._swap_tensor_impl(tensor, husk)
                tensor.__class__, husk.__class__ = kind._plain, kind
                husk._content = vars(tensor).pop("_content")


def requests_into(stack: torch.Tensor, contents: Sequence[Content | None]) -> list[Pending]:
    """Each content straight into its place in a stack."""
    start, length = stack.data_ptr(), stack.nbytes // len(stack)
    return [
        (
            Request(content.record, content.levels, start + place * length, False, stack),
            functools.partial(_assign, content.assignments, stack[place] if content.assignments else stack),
        )
        for place, content in enumerate(contents)
        if content is not None
    ]


def _assign(assignments: tuple[Assignment, ...], real: torch.Tensor) -> None:
    for index, value in assignments:
        real[index] = value


def fresh(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu")
