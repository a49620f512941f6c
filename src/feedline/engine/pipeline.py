"""Everything about loading some columns that does not depend on the order: fields, chain and cost."""

from collections.abc import Mapping

from feedline.columns.column import Source
from feedline.engine.options import Options
from feedline.engine.sizing import Cost
from feedline.errors import DataError, suggestion
from feedline.fields.caching import PixelCache
from feedline.fields.field import Settings
from feedline.fields.kinds import fields_for
from feedline.fields.outputs import UnequalSizes
from feedline.fields.pictures import PictureField
from feedline.transforms.chain import Chain


class Pipeline:
    def __init__(self, sources: Mapping[str, Source], options: Options, cache: PixelCache) -> None:
        self.sources, self.options, self.chain = sources, options, Chain(options.transform)
        self.names = tuple(name for name in sources if name not in options.hidden)
        self.by_row = options.collate not in (None, "dict")
        """Whether each sample is made as a batch of its own, and they are put together when handed over."""
        images = [name for name, source in sources.items() if source.column.kind == "image"]
        self.leader = "image" if "image" in images else next(iter(images), None)
        self._check()
        settings = Settings(
            sources,
            self.leader,
            self.chain,
            options.chains_differ,
            options.dtype,
            options.layout,
            options.pad or {},
            cache,
        )
        self.fields = fields = fields_for(settings)
        self.pictures = [field for field in fields if isinstance(field, PictureField)]

        columns = [source.column for source in sources.values()]
        self.calls_python = self.chain.calls_python or any(column.calls_python for column in columns)
        self.can_change = self.calls_python or any(column.editable for column in columns)
        """Whether the user may change what a row gives, so that nothing is made before its epoch begins."""
        self.is_quick = all(field.is_quick for field in fields) and not self.calls_python
        sample_bytes = sum(field.sample_bytes for field in fields)
        self.cost = Cost(sample_bytes, min(field.longest_run for field in fields), self.is_quick)

    def skips(self, error: Exception) -> bool:
        """Whether the row that raised `error` is left out."""
        return self.options.on_error == "skip" and is_rows_fault(error)

    def explain(self) -> list[str]:
        lines = [line for field in self.fields for line in field.explain()]
        return [*lines, *(f"each batch: {transform}" for transform in self.chain.per_batch)]

    def _check(self) -> None:
        names = list(self.sources)
        if self.chain.per_image and self.leader is None:
            raise ValueError(
                f'the transforms apply to images, but the batch has only {names}: call the column "image", '
                "or make it with fl.Images. Volumes are loaded as they are: change them with dataset.map"
            )
        for name in self.options.pad or ():
            if name not in names:
                raise ValueError(f"pad names {name!r}, but the batch has {names}.{suggestion(name, names)}")
        for transform in self.chain.per_batch if self.by_row else ():
            if transform.mixes_samples:
                raise ValueError(
                    f'{type(transform).__name__} needs stacked batches: use it with collate=None or "dict"'
                )


def is_rows_fault(error: Exception) -> bool:
    return isinstance(error, DataError) and not isinstance(error, UnequalSizes)
