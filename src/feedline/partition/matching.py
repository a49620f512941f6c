"""Who owns each row of a test set. -1 stands for nobody."""

import numpy as np

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.native.jit import kernel
from feedline.order.variates import below
from feedline.partition.categories import categories, class_categories, has_one_value
from feedline.partition.dealing import Groups, deal, grouped, repeated
from feedline.partition.ids import Ids, listed
from feedline.partition.multilabel import NO_CLASS, LabelRows, rarest


def owners_by_id(ids: Ids, homes: Array, test: Dataset, column: str, drop: bool) -> Array:
    """Each row goes to the home of its id. `homes` has a client's position for each of `ids`."""
    codes, values, _ = class_categories(test, column)
    places = np.array([ids.find(value) for value in values.tolist()], np.int64)
    owners = np.where(places < 0, -1, homes[places])
    if not drop:
        _refuse_strangers(values[owners < 0], column, ", or by='label' to match by the mix of classes")
    return owners[codes]


def members(train: Dataset, column: str, split: Groups) -> tuple[Ids, Array]:
    """The values of `column`, and the position of the client that has each."""
    codes, values, _ = class_categories(train, column)
    homes = np.full(len(values), -1)
    homes[codes[split.rows]] = repeated(np.diff(split.offsets))
    return Ids(values.tolist()), homes


def owners_by_label(
    key: np.uint64, train: Dataset, split: Groups, test: Dataset, by: str | None, nearest: bool, drop: bool
) -> Array:
    """Each class is divided as in training. With `nearest`, a number counts as the closest in training."""
    trained: Array = np.zeros(len(split.rows), np.int32)
    codes: Array = np.zeros(len(test), np.int32)
    known, owners = np.zeros(1), repeated(np.diff(split.offsets))
    if by is not None:
        if has_one_value(train.source(by).column):
            trained, known, _ = categories(train.subset(split.rows), by)
            codes, values, _ = categories(test, by)
        else:
            classes, owners, test_classes = _by_rarest_class(train.subset(split.rows), owners, test, by)
            known, trained = np.unique(classes, return_inverse=True)
            values, codes = np.unique(test_classes, return_inverse=True)
        if nearest and known.dtype.kind in "iufmM":
            places = _nearest(known, values)
        else:
            _check_same_classes(train, test, by)
            known_places = {value: place for place, value in enumerate(known.tolist())}
            places = np.array([known_places.get(value, len(known)) for value in values.tolist()])
        if not drop:
            _refuse_strangers(values[places == len(known)], by)
        codes = places.astype(np.int32)[codes]
    by_class = grouped(trained, len(known) + 1)
    class_sizes = np.bincount(codes, minlength=len(known) + 1)
    seats = _rescale(key, owners[by_class.rows], by_class.offsets, class_sizes)
    return deal(~key, codes, class_sizes, seats)


def _by_rarest_class(train: Dataset, owners: Array, test: Dataset, by: str) -> tuple[Array, Array, Array]:
    """Pairs of a class and a client that trains on it, in the clients' order; and the class of each test row."""
    ours, theirs = LabelRows(train, by).whole(), LabelRows(test, by).whole()
    frequencies = np.bincount(ours.rows, minlength=theirs.rows.max(initial=0) + 1)
    classes = rarest(ours, frequencies)
    # A class that stands for no training row goes where it occurs, and rows with no class then go anywhere.
    others = ~np.isin(ours.rows, classes)
    pairs = [(classes, owners), (ours.rows[others], np.repeat(owners, np.diff(ours.offsets))[others])]
    if NO_CLASS not in classes:
        pairs.append((np.full(len(owners), NO_CLASS), owners))
    classes, owners = map(np.concatenate, zip(*pairs, strict=True))
    return classes, owners, rarest(theirs, frequencies)


def _nearest(known: Array, values: Array) -> Array:
    points = known.astype(np.float64)
    wanted = values.astype(known.dtype) if known.dtype.kind in "mM" else values
    return np.searchsorted((points[1:] + points[:-1]) / 2, wanted.astype(np.float64))


def _check_same_classes(train: Dataset, test: Dataset, by: str) -> None:
    """Class folders that were numbered apart give one id to different classes."""
    ours, theirs = (dataset.source(by).column.classes or [] for dataset in (train, test))
    known = set(ours)
    for label, (first, second) in enumerate(zip(ours, theirs, strict=False)):
        if first != second and second in known:
            raise ValueError(
                f"label {label} is {first!r} in training but {second!r} in the test set: "
                "read the test set with the training set's classes"
            )


def _refuse_strangers(values: Array, column: str, advice: str = "") -> None:
    if len(values):
        raise ValueError(
            f"the test set has {listed(values.tolist(), len(values))} in column {column!r}, "
            f"which no client trains on. Pass unmatched='drop' to leave those rows out{advice}."
        )


@kernel
def _rescale(key: np.uint64, seats: Array, offsets: Array, class_sizes: Array) -> Array:
    """Sample each class's seats at even steps from a random start, so each share is rounded up or down."""
    scaled = np.full(class_sizes.sum(), -1, np.int32)
    place = 0
    for code in range(len(class_sizes)):
        had, wanted = offsets[code + 1] - offsets[code], class_sizes[code]
        start = below(key, code, had)
        for step in range(wanted if had else 0):
            scaled[place + step] = seats[offsets[code] + (step * had + start) // wanted]
        place += wanted
    return scaled
