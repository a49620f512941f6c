"""Columns whose values a user's function makes when they are read."""

import contextlib
import functools
import itertools
import os
import pickle
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.calling import Caller, call
from feedline.columns.column import Calls, Column, OpenImages, Source
from feedline.columns.results import MisfitError, ResultType, digests_of, kinds_of, picture_size
from feedline.columns.rows import lookup, picture_of, values_of
from feedline.errors import DataError, RowErrors
from feedline.native.processes import Failure, WorkerError, call_each, runs_here
from feedline.order import streams

_MOST_ROWS_TRIED, _ROWS_DIGESTED = 16, 8
_ROWS_AT_ONCE = 128


class Computation:
    """A function over the rows of some columns. It is called once a sample, however many columns it gives."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Mapping[str, Source],
        index: Source,
        takes_rng: bool = False,
        batched: bool = False,
        takes_turns: bool = False,
    ) -> None:
        """`index` has the number by which an error names each row. With `takes_turns`, one thread calls at a time."""
        self.inputs, self.index = dict(inputs), index
        self.length = len(index.column if index.rows is None else index.rows)
        files = {
            name: each for name, each in inputs.items() if each.column.decoded and not each.column.computes
        }
        pictures = {name: functools.partial(picture_of, files, name) for name in files}
        self._caller = Caller(function, takes_rng, batched, pictures, {})
        self._takes_turns = takes_turns
        self._first_digests: dict[str, str] = {}
        self._depth = 1 + max((column.depth for column, _ in inputs.values()), default=0)

    def columns(self, kinds: Mapping[str, str], image: Source | None = None) -> dict[str, Column]:
        """A column for each result, which a trial of the first row names.

        `kinds` are those already known, and `image` is the data set's own, if it has one.
        """
        types: dict[str, ResultType] = {}
        unchanged: set[str] = set()
        for row, given, result in self._trials():
            if not types:
                kinds, self._first_digests = _checked_kinds(result, kinds, image, row), digests_of(result)
                unchanged = {name for name, value in result.items() if value is given.get(name, ...)}
            for name in result.keys() & kinds.keys() if types else result:
                found = ResultType.of(name, result[name], kinds[name])
                types[name] = types.get(name, found).settled_by(found)
            if all(each.is_certain for each in types.values()):
                break
        self._caller.types = types
        columns: dict[str, Column] = {
            name: ComputedColumn(self, each, self._depth) for name, each in types.items()
        }
        for name in columns.keys() & self.inputs.keys():
            new, old = columns[name], self.inputs[name].column
            new.padding, new.flip = old.padding, old.flip
            new.classes = old.classes if name in unchanged or new.kind == "mask" else None
        return columns

    def results(self, rows: Array, calls: Calls) -> list[dict[str, Any]]:
        """Raises RowErrors. What has been worked out stays in `calls`, for the function's other columns."""
        keys = streams.keys_at(np.uint64(0), rows) if calls.is_lookup else calls.keys
        known: dict[tuple[int, int], Any] = calls.results.setdefault(self, {})
        samples = list(zip(rows.tolist(), keys.tolist(), strict=True))
        places = np.array([place for place, sample in enumerate(samples) if sample not in known], np.int64)
        while len(places):
            try:
                made = self._called(rows[places], keys[places], calls.of(places))
            except RowErrors as failed:  # Of the inputs.
                known.update({samples[places[place]]: error for place, error in failed.errors.items()})
                places = np.delete(places, list(failed.errors))
            else:
                known.update(zip([samples[place] for place in places.tolist()], made, strict=True))
                break
        results = [known[sample] for sample in samples]
        if errors := {place: each for place, each in enumerate(results) if isinstance(each, Exception)}:
            raise RowErrors(errors)
        return results

    @functools.cached_property
    def steady_digests(self) -> dict[str, list[str]]:
        """Of a few rows of each result, unless it is drawn at random or has changed since the first trial."""
        try:
            with self._turn(lookup(1)):
                once, again = (
                    [digests_of(result) for *_, result in itertools.islice(self._trials(), _ROWS_DIGESTED)]
                    for _ in range(2)
                )
        except (DataError, MisfitError):
            return {}  # Loading those rows will say so.
        return {
            name: digests
            for name, first in self._first_digests.items()
            if (digests := [row.get(name, "") for row in once]) == [row.get(name) for row in again]
            and digests[0] == first
        }

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # The standard pickler refuses closures and lambdas.

        return {**vars(self), "_caller": cloudpickle.dumps(self._caller)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _caller=pickle.loads(state["_caller"]))

    def describe(self, row: int) -> str:
        place = np.array([row])
        name = f"row {self.index.take(place)[0]}"
        for source in self.inputs.values():
            if source.column.decoded:
                return f"{name} ({source.column.describe(int(source.locate(place)[0]))})"
        return name

    def _called(self, rows: Array, keys: Array, calls: Calls) -> list[Any]:
        """A result or an exception for each row."""
        # A function's draws differ from those of the functions before it.
        seeds = (keys ^ streams.stream("map", self._depth, *self._caller.types)).tolist()
        items = self._arguments(rows, seeds, calls)
        with self._turn(calls):
            outcomes = call_each(call, self._caller, items, calls.workers, calls.check, calls.version)
        results: list[Any] = []
        for (own_rows, _, _), outcome in zip(items, outcomes, strict=True):
            if not isinstance(outcome, Failure):
                results += outcome
            elif len(own_rows) == 1 or isinstance(outcome.error, WorkerError | MisfitError):
                results += [self._error_of(own_rows[0], outcome.error)] * len(own_rows)
            else:
                for half in np.array_split(np.arange(len(own_rows)) + len(results), 2):
                    results += self._called(rows[half], keys[half], calls.of(half))
        return results

    def _turn(self, calls: Calls) -> AbstractContextManager[Any]:
        if not (self._takes_turns and runs_here(calls.workers)):
            return contextlib.nullcontext()
        return _locks(os.getpid()).setdefault(self, threading.RLock())

    def _arguments(self, rows: Array, seeds: list[int], calls: Calls) -> list[tuple[Any, ...]]:
        """For each call: its rows, their seeds, and what the function is given."""
        caller, numbers = self._caller, rows.tolist()
        names = [name for name in self.inputs if name not in caller.pictures]
        given = dict.fromkeys(self.inputs) | values_of(self.inputs, names, rows, calls)
        if caller.batched:
            return [(numbers, seeds, given)]
        columns = [[None] * len(rows) if values is None else values for values in given.values()]
        return [
            ([row], [seed], dict(zip(given, values, strict=True)))
            for row, seed, *values in zip(numbers, seeds, *columns, strict=True)
        ]

    def _trials(self) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
        """What some rows give the function, and get. Rows that fail are passed over, unless all do."""
        if not self.length:
            raise ValueError(
                "the data set has no rows, so the columns that the function gives cannot be found"
            )
        failures: list[Exception] = []
        rows = np.unique(np.linspace(0, self.length - 1, _MOST_ROWS_TRIED).astype(np.int64))
        for row in rows.tolist():
            try:
                [(_, _, given)] = self._arguments(np.array([row]), [0], lookup(1))
                before = dict(given)
                [result] = self._caller.results([row], [0], given)
            except RowErrors as failed:
                failures += failed.errors.values()
            except MisfitError:
                raise
            except Exception as error:
                failures.append(self._error_of(row, error))
            else:
                yield row, before, result
        if len(failures) >= len(rows):
            raise failures[0]

    def _error_of(self, row: int, cause: Exception) -> Exception:
        if isinstance(cause, WorkerError):
            return cause
        name = getattr(self._caller.function, "__name__", type(self._caller.function).__name__)
        if isinstance(cause, MisfitError):
            return TypeError(
                f"{name}, on {self.describe(row)}: {cause}. Return the same types for every row; "
                "of an array, only the first axis may vary"
            )
        error = DataError(f"{name} failed on {self.describe(row)}: {type(cause).__name__}: {cause}")
        error.__cause__ = cause
        return error


class ComputedColumn(Column):
    """One of a computation's results."""

    calls_python = editable = True

    def __init__(self, computation: Computation, result: ResultType, depth: int) -> None:
        self._computation, self._result, self.depth = computation, result, depth
        self.kind, self.ragged = result.kind, result.ragged
        stored_together = (column.blocks for column, rows in computation.inputs.values() if rows is None)
        self.blocks = next((blocks for blocks in stored_together if blocks is not None), None)

    def __len__(self) -> int:
        return self._computation.length

    @property
    def shape(self) -> tuple[int, ...]:
        return self._result.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._result.dtype

    @property
    def steady_digests(self) -> list[str] | None:
        return self._computation.steady_digests.get(self._result.name)

    def compute(self, rows: Array, calls: Calls) -> Source:
        name = self._result.name
        column = self._result.column([result[name] for result in self._computation.results(rows, calls)])
        column.kind, column.classes, column.padding, column.flip = (
            self.kind,
            self.classes,
            self.padding,
            self.flip,
        )
        return Source(column, None)

    def take(self, rows: Array) -> Array:
        return self._looked_up(rows).whole()

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        return self._looked_up(rows).unpadded(np.arange(len(rows)))

    def lengths(self, rows: Array) -> Array:
        return np.concatenate([column.lengths(np.arange(len(column))) for column in self._in_parts(rows)])

    def stored_sizes(self, rows: Array) -> Array:
        return np.concatenate(
            [column.stored_sizes(np.arange(len(column))) for column in self._in_parts(rows)]
        )

    def item(self, row: int) -> Any:
        return self._looked_up(np.array([row])).item(0)

    def open_images(self, rows: Array) -> OpenImages:
        return self.compute(rows, lookup(len(rows))).column.open_images(np.arange(len(rows)))

    def prefetch(self, rows: Array) -> None:
        for source in self._computation.inputs.values():
            if not source.column.decoded:
                source.column.prefetch(source.locate(rows))

    def prepare(self, rows: Array, executor: Executor | None) -> None:
        for source in self._computation.inputs.values():
            source.column.prepare(np.unique(source.locate(rows)), executor)

    def describe(self, row: int) -> str:
        return self._computation.describe(row)

    def check(self) -> None:
        for source in self._computation.inputs.values():
            source.column.check()

    def _looked_up(self, rows: Array) -> Column:
        """Only this column's results are kept, so that the labels of a million pictures fit in memory."""
        name, values = self._result.name, []
        for part in self._parts(rows):
            try:
                values += [result[name] for result in self._computation.results(part, lookup(len(part)))]
            except RowErrors as failed:
                error = failed.errors[min(failed.errors)]
                raise error from error.__cause__
        return self._result.column(values).changed(padding=self.padding)

    def _in_parts(self, rows: Array) -> Iterator[Column]:
        return map(self._looked_up, self._parts(rows))

    def _parts(self, rows: Array) -> list[Array]:
        return np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)


def _checked_kinds(
    result: Mapping[str, Any], known: Mapping[str, str], image: Source | None, row: int
) -> dict[str, str]:
    """The kinds of the result for a row of `image`. What lies on the image must keep up with it."""
    size = None
    # The size may cost a file's header, or another function's call.
    if image is not None and any(map(picture_size, result.values())):
        with contextlib.suppress(DataError):
            size = tuple(image.column.stored_sizes(image.locate(np.array([row])))[0].tolist())
    left = [name for name, kind in known.items() if kind in ("boxes", "keypoints") and name not in result]
    if left and size and (new_size := picture_size(result.get("image"))) not in (None, size):
        raise ValueError(
            f"the function changes the image's size from {size} to {new_size}, but does not return {left}, "
            "which would then lie in the wrong places: return them too, or use the loader's transforms"
        )
    return kinds_of(result, known, size)


@functools.cache
def _locks(process: int) -> "weakref.WeakKeyDictionary[Computation, threading.RLock]":
    """Kept apart from what they guard, which must pickle; and by process, since a fork may copy one held."""
    return weakref.WeakKeyDictionary()
