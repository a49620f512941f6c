"""Everything about loading a data set that does not depend on the order: columns, chain and sizes of work."""

import math
from collections.abc import Iterator

from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.engine.caching import PixelCache
from feedline.engine.feed import Feed
from feedline.engine.options import Options
from feedline.errors import DataError
from feedline.render.targets import STORAGE
from feedline.transforms.chain import Chain
from feedline.transforms.planner import Call
from feedline.transforms.plans import FILTERS, Plan, Stage

# The work of a sample is counted in the bytes that rendering could write in the same time.
_LEAST_WORK = 1 << 10
# Far less than a read costs: it only has to keep a task short, and files bring more Python to each task.
_WORK_OF_A_READ = 128 << 10
_WORK_OF_A_CALL = 1 << 20


class Pipeline:
    def __init__(self, dataset: Dataset, options: Options, cache: PixelCache) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"expected a Feedline Dataset, not {type(dataset).__name__}: "
                "make one with fl.from_arrays(image=x, label=y), fl.load or a reader in fl.read"
            )
        self.options = options
        self.fields = options.fields(dataset)
        self.chain = Chain(options.transform)
        pictured = sorted({"image", *options.masks} & set(self.fields), key=lambda name: name != "image")
        if self.chain.per_image and not pictured:
            raise ValueError(
                f'the transforms apply to the column "image", but the batch has only {list(self.fields)}'
            )
        self.feeds: list[Feed] = []
        for name in pictured:
            leader = self.feeds[0] if self.feeds else None
            self.feeds.append(
                Feed(name, dataset.source(name), self.chain, options.dtype, name != "image", leader)
            )
        self.plain = {name: dataset.source(name) for name in self.fields if name not in pictured}
        # Masks are checked against the size of the source image, and clients' own transforms come first.
        start_is_shared = len(self.feeds) == 1 and not options.masks and not options.chains_differ
        for feed in self.feeds:
            feed.use(cache, self.chain.per_image if start_is_shared else ())
        sources = {feed.name: Source(feed.column, feed.source.rows) for feed in self.feeds} | self.plain
        self.reading_ahead = {name: each for name, each in sources.items() if not each.column.resident}

        self.sample_bytes = sum(
            math.prod(column.shape) * column.dtype.itemsize for column, _ in self.plain.values()
        )
        self.reading_work = _LEAST_WORK
        """Of a sample, without the rendering."""
        for feed in self.feeds:
            column = feed.source.column
            self.sample_bytes += sum(map(math.prod, feed.usual_shapes)) * STORAGE[feed.dtype].itemsize
            source_bytes = math.prod(column.shape) * column.dtype.itemsize
            self.reading_work = max(
                self.reading_work, source_bytes, 0 if column.resident else _WORK_OF_A_READ
            )
        self.sample_work = max(
            self.reading_work, self.sample_bytes, _WORK_OF_A_CALL * self.chain.calls_python
        )

    def lost_file(self) -> DataError:
        """The error for mapped memory that could not be read."""
        try:
            for source in (*(feed.source for feed in self.feeds), *self.plain.values()):
                source.column.check()
        except DataError as error:
            return error
        return DataError(
            "a memory-mapped file of this data set was overwritten while it was read, or its disk failed"
        )

    def explain(self) -> str:
        lines = []
        for feed in self.feeds:
            column = feed.source.column
            lines.append(
                f"{feed.name}: {'x'.join(map(str, column.shape))} {column.dtype} ({type(column).__name__})"
            )
            if feed.column is not column:
                kept = ", ".join(type(item).__name__ for item in self.chain.per_image[: feed.settled])
                lines.append(f"  cached: {f'the result of {kept}' if kept else 'decoded pixels'}")
            for view, rehearsal in enumerate(feed.rehearsals):
                prefix = f"  view {view}, " if self.chain.views else "  "
                lines += [f"{prefix}{i}. {line}" for i, line in enumerate(_describe(rehearsal), 1)]
            lines.append(f"  output: {feed.dtype}, {self.options.layout}")
        lines += [f"{name}: gathered" for name in self.plain]
        lines += [f"each batch: {transform}" for transform in self.chain.per_batch]
        return "\n".join(lines)


def _describe(rehearsal: list[Plan | Call]) -> Iterator[str]:
    for piece in rehearsal:
        for item in (piece if isinstance(piece, Plan) else piece.plan).passes:
            names = " + ".join(item.names)
            if isinstance(item, Stage):
                resizing = "" if item.filter is None else f", {FILTERS[item.filter]}"
                height, width = item.sizes[0]
                yield f"fused stage: {names or 'copy'} -> {height}x{width}x{item.channels} {item.dtype}{resizing}"
            else:
                yield f"in place: {names}"
        if isinstance(piece, Call):
            yield f"Python, holding the GIL: Lambda({getattr(piece.function, '__name__', piece.function)})"
