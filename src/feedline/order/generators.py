"""The generator that users' functions draw from, whose numbers are the same with every version of NumPy.

NumPy may change any algorithm of its Generator. It has frozen PCG64's bits and RandomState's algorithms, so
this one has Generator's interface and those two underneath.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

_WORD = 1 << 32


class StableGenerator(np.random.Generator):
    """A NumPy Generator that draws the same from a seed whatever NumPy's version."""

    @functools.cached_property
    def _frozen(self) -> np.random.RandomState:
        return np.random.RandomState(self.bit_generator)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        size = size if out is None else out.shape
        if np.dtype(dtype) == np.float32:
            return _delivered((self._words(size) >> 8) * 2.0**-24, dtype, out)
        return _delivered(self._frozen.random_sample(size), dtype, out)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Any:
        low, high = (0, low) if high is None else (low, high)
        high = np.asarray(high, object) + 1 if endpoint else high
        if (
            np.ndim(low)
            or np.ndim(high)
            or np.dtype(dtype).itemsize < 4
            or not 1 < int(high) - int(low) < _WORD
        ):
            return self._frozen.randint(low, high, size, dtype)
        # Lemire's method (2019): the top half of a product, with the few biased words drawn again.
        span, count = int(high) - int(low), 1 if size is None else int(np.prod(size))
        products = np.empty(0, np.uint64)
        while len(products) < count:
            more = self._words(count - len(products)).astype(np.uint64) * np.uint64(span)
            products = np.concatenate([products, more[more % _WORD >= _WORD % span]])
        values = (products // _WORD).astype(dtype) + int(low)
        return values[0] if size is None else values.reshape(size)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        count = int(a) if np.ndim(a) == 0 else np.shape(a)[axis]
        evenly = replace and p is None
        picks = self.integers(count, size=size) if evenly else self._frozen.choice(count, size, replace, p)
        return picks if np.ndim(a) == 0 else np.take(a, picks, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        self._frozen.shuffle(np.swapaxes(x, 0, axis) if axis else x)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        values = np.arange(x) if np.ndim(x) == 0 else np.array(x)
        self.shuffle(values, axis)
        return values

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        if axis is None:
            values = self.permutation(np.ravel(x)).reshape(np.shape(x))
        else:
            values = np.apply_along_axis(self.permutation, axis, x)
        return _delivered(values, values.dtype, out)

    def _words(self, size: Any) -> Any:
        return self._frozen.randint(0, _WORD, size, np.uint32)


def generator_for(seed: int | np.integer[Any]) -> np.random.Generator:
    """The generator of one sample."""
    return StableGenerator(np.random.PCG64(int(seed)))


def _delivered(values: Any, dtype: Any, out: Any) -> Any:
    if out is not None:
        out[...] = values
        return out
    return values.astype(dtype, copy=False) if isinstance(values, np.ndarray) else float(values)


def _from_frozen(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(np.random.Generator, name))
    def draw(self: StableGenerator, *args: Any, dtype: Any = None, out: Any = None, **options: Any) -> Any:
        options.pop("method", None)
        if out is not None:
            options["size"] = out.shape
        values = getattr(self._frozen, name)(*args, **options)
        return values if dtype is None and out is None else _delivered(values, dtype, out)

    return draw


# The distributions, which the two classes name alike.
for _name in vars(np.random.Generator).keys() & vars(np.random.RandomState).keys():
    if not _name.startswith("_") and _name not in vars(StableGenerator):
        setattr(StableGenerator, _name, _from_frozen(_name))
