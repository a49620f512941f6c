"""`feedline prepare`: the work that would otherwise slow the first epoch."""

import time
from typing import Any

from feedline.cli import output
from feedline.cli.sources import DataArgument
from feedline.io.storage import cache_folder

_MOST_PARTS, _FEWEST_ROWS_A_PART = 50, 2000


def prepare(source: DataArgument, splits: list[str], as_json: bool) -> None:
    done = {split: _prepared(source, split) for split in source.chosen_or_all(splits)}
    if as_json:
        return output.say_json({"data": str(source), "cache": str(cache_folder()), "splits": done})
    rows = [(split, f"{facts['rows']:,}", f"{facts['seconds']:.1f}") for split, facts in done.items()]
    output.say_table(rows, ("Split", "Rows", "Seconds"), right=[1, 2])
    return output.say(f"Ready. What was fetched or converted is kept in {cache_folder()}.")


def _prepared(source: DataArgument, split: str) -> dict[str, Any]:
    began = time.perf_counter()
    dataset = source.open(split)
    step = max(len(dataset) // _MOST_PARTS + 1, _FEWEST_ROWS_A_PART)
    with output.progress(f"Preparing {split}", len(dataset)) as advance:
        for start in range(0, len(dataset), step):
            advance(len(dataset.subset(slice(start, start + step)).prepare()))
    return {"rows": len(dataset), "seconds": time.perf_counter() - began}
