"""A data set from any object that has a length and can be indexed, such as a PyTorch Dataset."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from feedline.columns.column import Source
from feedline.columns.derived import RowNumbers
from feedline.columns.results import MisfitError, is_pil, is_plainly_picture, numbers_of, picture_size
from feedline.data.dataset import Dataset


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def from_source(
    source: Indexable,
    names: Sequence[str] | None = None,
    *,
    follows: Sequence[str] | None = None,
    thread_safe: bool = False,
) -> Dataset:
    """Make a data set of any object with ``__len__`` and ``__getitem__``, such as a PyTorch Dataset.

    The first item is read now, to find the columns. Pictures (PIL images, arrays or tensors) then go through
    the loader's transforms, and arrays of varying length are padded.

    Parameters
    ----------
    source : object
        Its items are dicts, tuples or single values. A dict within a tuple, such as a detector's target, adds
        its keys as columns. A list ``source.classes`` names the labels.
    names : list of str, optional
        A name for each value of a tuple. By default the first is ``image`` if it is a picture and else ``x``,
        the second is ``mask`` if it is a picture of ids, ``target`` if it is another picture, which then
        follows the first, and else ``label``; the third is ``column_3``.
    follows : list of str, optional
        Further pictures that share the first one's crops, flips and warps, as with ``fl.Images(follows=True)``.
        Masks and one named ``target`` do so unasked. Any other is transformed on its own, with a warning
        unless this is given.
    thread_safe : bool
        Whether several threads may index `source` at once. Otherwise they take turns, as code that seeks in a
        file or seeds a global generator needs; the loader's ``workers=`` runs it in parallel either way.

    Returns
    -------
    Dataset
        It reads an item each time that a row is asked for.

    Examples
    --------
    >>> pairs = [(np.zeros((8, 8, 3), np.uint8), 0), (np.ones((6, 9, 3), np.uint8), 1)]
    >>> data = fl.from_source(pairs)
    >>> data.columns, data[1].image.shape
    (('image', 'label'), (6, 9, 3))
    """
    from feedline.columns.computed import Computation

    if isinstance(source, type):
        raise TypeError(f"from_source takes an object, not its class: pass {source.__name__}(...)")
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        raise TypeError(
            f"from_source needs an object with __len__ and __getitem__, not a {type(source).__name__}. For a "
            "stream that fits in memory, pass list(stream)"
        )
    if names is not None and (isinstance(names, str) or len(set(names)) < len(names)):
        raise ValueError(f"names must be a list that names each value once, not {names!r}")
    index = Source(RowNumbers(len(source)), None)
    paired = dict.fromkeys([follows] if isinstance(follows, str) else follows or (), "paired")
    computation = Computation(_Reader(source, names), {"index": index}, index, takes_turns=not thread_safe)
    made = computation.columns(paired)
    images = [name for name, column in made.items() if column.kind == "image"]
    if paired and not (images and all(name in made and made[name].kind == "paired" for name in paired)):
        raise ValueError(f"follows must name pictures beside the first, among {list(made)}, not {follows!r}")
    if follows is None and len(images) > 1:
        warnings.warn(
            f"the pictures {images} are each cropped and flipped in their own way. If they show one scene, "
            f"pass follows={images[1:]}; if not, follows=[]",
            stacklevel=2,
        )
    classes = getattr(source, "classes", None)
    if isinstance(classes, list | tuple) and "label" in made and made["label"].dtype.kind in "iu":
        made["label"].classes = list(map(str, classes))
    return Dataset(made)


class _Reader:
    def __init__(self, source: Indexable, names: Sequence[str] | None) -> None:
        self._source, self._names, self._are_given = source, names or (), names is not None
        self._is_flat = False
        """Whether the last item's values were simply its columns, which is the usual case and the quick one."""
        self.__name__ = f"{type(source).__name__}.__getitem__"

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        item = self._source[int(row["index"])]
        if type(item) is tuple and self._is_flat and len(item) == len(self._names):
            return dict(zip(self._names, item, strict=True))
        if item is None:  # How many data sets mark a sample that is to be left out.
            raise ValueError("the item is None")
        if isinstance(item, Mapping):
            return {name: item[name] for name in self._names} if self._names else dict(item)
        is_record = isinstance(item, tuple) or (isinstance(item, list) and _is_record(item, self._names))
        values = item if is_record else [item]
        self._names = self._names or getattr(item, "_fields", ()) or _usual_names(values)
        if len(values) != len(self._names):
            raise MisfitError(
                f"an item has {len(values)} values, but there are the names {list(self._names)}"
            )
        columns: dict[str, Any] = {}
        for name, value in zip(self._names, values, strict=True):
            is_spread = isinstance(value, Mapping) and not self._are_given
            added = dict(value) if is_spread else {name: value}
            if repeated := added.keys() & columns.keys():
                raise MisfitError(
                    f"an item has two values named {min(repeated)!r}: name its parts with names="
                )
            columns |= added
        self._is_flat = list(columns) == list(self._names)
        return columns


def _is_record(item: list[Any], names: Sequence[str] | None) -> bool:
    """A list may hold a row's values, or be one value, as a list of tokens is."""
    return len(names) > 1 if names else not all(isinstance(value, int | float | str) for value in item)


def _usual_names(values: Sequence[Any]) -> list[str]:
    size = picture_size(values[0]) if is_plainly_picture(values[0]) else None
    names = ["image" if size else "x", "label"]
    if size and len(values) > 1:
        ids = None if is_pil(values[1]) else numbers_of(values[1])
        if (is_pil(values[1]) and values[1].mode not in ("RGB", "RGBA")) or (
            ids is not None and ids.squeeze().shape == size
        ):
            names[1] = "mask"
        elif is_plainly_picture(values[1]):
            names[1] = "target"
    return (names + [f"column_{place + 1}" for place in range(2, len(values))])[: len(values)]
