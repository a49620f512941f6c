"""What a recording has deferred, and the lines that needed pixels early."""

import linecache
import sys
from collections import Counter
from dataclasses import dataclass, field
from types import FrameType

from feedline.torch.recording.records import Record

_PLUMBING = frozenset({"PIL", "numpy", "torch", "feedline", "copy", "contextlib"})
_RECORDS_DESCRIBED = 256


@dataclass
class Notes:
    deferred: int = 0
    """Images and tensors that were rendered with their batch."""
    steps: Counter[str] = field(default_factory=Counter)
    """Of the first few records."""
    forced: Counter[str] = field(default_factory=Counter)
    """By the line that touched the pixels."""

    def add_batch(self, records: list[Record]) -> None:
        if self.deferred < _RECORDS_DESCRIBED:
            for record in records:
                self._describe(record)
        self.deferred += len(records)

    def add_forced(self, records: list[Record]) -> None:
        line = _calling_line()
        if line not in self.forced:
            self._describe(records[0])
        self.forced[line] += len(records)

    def add(self, other: "Notes") -> None:
        self.deferred += other.deferred
        self.steps += other.steps
        self.forced += other.forced

    def lines(self) -> list[str]:
        if not self.deferred and not self.forced:
            return ["nothing was deferred: the data set makes no L or RGB image with Pillow or torchvision"]
        return [
            f"deferred to the batch: {self.deferred:,} image(s)",
            f"recorded: {', '.join(self.steps) or 'conversion to tensors'}",
            *(f"pixels forced early, {count:,} time(s), at {line}" for line, count in self.forced.items()),
        ]

    def _describe(self, record: Record) -> None:
        if record.original.file is not None:
            self.steps["decode"] += 1
        self.steps.update(step[0] for step in record.steps)


def _calling_line() -> str:
    """The innermost line of the user's own on this stack, and the torchvision transform that it called."""
    frame: FrameType | None = sys._getframe()
    in_torchvision, transform = None, ""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module == "torch.utils.data._utils.fetch" and in_torchvision is not None:
            frame = in_torchvision  # A stock data set has no line of the user's.
            break
        package = module.partition(".")[0]
        if package == "torchvision":
            in_torchvision = in_torchvision or frame
            if not transform and ".transforms." in module and "self" in frame.f_code.co_varnames:
                transform = f", in {type(frame.f_locals['self']).__name__}"
        elif package not in _PLUMBING:
            break
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    file, number = frame.f_code.co_filename, frame.f_lineno
    return f"{file}:{number}{transform}: {linecache.getline(file, number).strip()}"
