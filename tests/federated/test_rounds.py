import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise
from tests.support.loaders import AUGMENT, bytes_of, labels_of, numbered, rows_of

pytestmark = pytest.mark.kernels


def clients_of(*sizes):
    return fl.partition.from_indices(
        numbered(sum(sizes)), np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    )


def rounds_of(clients, **options):
    return fl.Rounds(clients, **{"per_round": 3, "batch_size": 4, "transform": AUGMENT, **options})


def contents(cohort):
    return {client: bytes_of(batches) for client, batches in cohort.items()}


def test_each_local_epoch_is_the_clients_rows_in_a_new_order():
    clients = fl.partition.iid(numbered(220), 10)
    cohort = rounds_of(clients, local_epochs=2)[0]
    assert len(cohort) == 3 and cohort.sizes.tolist() == [22] * 3
    for client, batches in cohort.items():
        rows = rows_of(batches)
        assert [len(labels) for labels in labels_of(batches)] == [4, 4, 4, 4, 4, 2] * 2 and len(batches) == 12
        assert (
            sorted(rows[:22]) == sorted(rows[22:]) == sorted(clients.indices(client))
            and rows[:22] != rows[22:]
        )


def test_pixels_belong_to_their_labels():
    clients = fl.partition.iid(numbered(50), 5)
    for batches in rounds_of(clients, transform=None, dtype="uint8", layout="hwc")[1].values():
        assert all(
            np.array_equal(images, clients.dataset.column("image")[labels]) for images, labels in batches
        )


def test_a_round_depends_on_its_number_alone():
    clients = fl.partition.iid(numbered(200), 10)
    rounds = rounds_of(clients, threads=1)
    in_order = [contents(rounds[number]) for number in range(6)]
    assert in_order[0] != in_order[1]
    for other in (rounds, rounds_of(clients, threads=4), pickle.loads(pickle.dumps(rounds))):
        assert [contents(other[number]) for number in (4, 2, 2, 5)] == [in_order[i] for i in (4, 2, 2, 5)]
    for client, expected in in_order[3].items():
        assert bytes_of(rounds.cohort(3, [client])[client]) == expected
    assert contents(rounds_of(clients, seed=1)[0]) != in_order[0]


def test_clients_can_be_read_side_by_side_and_again():
    rounds = rounds_of(fl.partition.iid(numbered(9000, 32), 3), batch_size=50, transform=None)
    expected = contents(rounds[0])
    steps = list(zip(*rounds[0].values(), strict=True))
    assert [bytes_of(batches) for batches in zip(*steps, strict=True)] == list(expected.values())
    for batch in rounds[0][1]:
        batch.image[:] = 0
    assert contents(rounds[0]) == expected


def test_local_steps_cycle():
    (batches,) = rounds_of(clients_of(6), per_round=1, local_steps=5)[0].values()
    rows = rows_of(batches)
    assert len(batches) == 5 and sorted(rows[:6]) == sorted(rows[6:12]) == list(range(6))


@pytest.mark.parametrize(
    ("last", "expected"),
    [("keep", [[1], [3], [32, 1]]), ("drop", [[1], [3], [32]]), ("pad", [[32], [32], [32, 32]])],
)
def test_tiny_clients_always_train_and_empty_ones_are_never_drawn(last, expected):
    rounds = rounds_of(clients_of(0, 1, 3, 33), per_round=4, batch_size=32, last=last)
    assert list(rounds[0]) == [1, 2, 3]
    assert [[len(batch.image) for batch in batches] for batches in rounds[0].values()] == expected
    with pytest.raises(ValueError, match=r"clients \[0\] are empty"):
        rounds.cohort(0, [0, 1])


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_stacked_holds_each_clients_own_batches(layout):
    cohort = rounds_of(clients_of(9, 2, 5), layout=layout).cohort(7, [2, 0, 1])
    steps = list(cohort.stacked())
    assert len(steps) == len(cohort.stacked()) == 3 and steps[0].image.shape[:2] == (3, 4)
    for place, client in enumerate(cohort.ids):
        own = [step._make(field[place][step.valid[place]] for field in step) for step in steps]
        assert bytes_of(own) == bytes_of(cohort[client])
    assert not any(step.image[~step.valid].any() or step.label[~step.valid].any() for step in steps)


@pytest.mark.parametrize(("sampling", "shares"), [("uniform", [1, 1, 1, 1]), ("size", [1, 2, 3, 14])])
def test_clients_are_drawn_with_the_stated_chances(sampling, shares):
    rounds = rounds_of(clients_of(1, 2, 3, 14), per_round=1, sampling=sampling)
    counts = np.bincount([rounds[number].ids[0] for number in range(2000)])
    assert stats.chisquare(counts, 2000 * np.array(shares) / sum(shares)).pvalue > 1e-3


def test_poisson_cohorts_vary_in_size_as_they_should():
    rounds = rounds_of(fl.partition.iid(numbered(50), 50), per_round=0.04, sampling="poisson")
    sizes = np.array([len(rounds[number]) for number in range(2000)])
    assert abs(sizes.mean() - 2) < 0.12 and abs(sizes.var() - 1.92) < 0.25
    assert list(rounds[int(sizes.argmin())].stacked()) == []


def test_each_client_can_have_transforms_of_its_own():
    dataset = fl.from_arrays(image=np.full((40, 4, 4), 100, np.uint8))
    rounds = fl.Rounds(
        fl.partition.iid(dataset, 4),
        per_round=4,
        batch_size=3,
        dtype="uint8",
        client_transform=lambda client: T.ColorJitter(brightness=(client / 2, client / 2)),
    )
    levels = [np.unique(np.concatenate([images for (images,) in batches])) for batches in rounds[0].values()]
    assert np.concatenate(levels).tolist() == [0, 50, 100, 150]
    assert next(iter(rounds[0].stacked())).image[:, 0, 0, 0, 0].tolist() == [0, 50, 100, 150]


def test_natural_clients_keep_their_ids():
    clients = fl.partition.by_column(numbered(4).with_column("client", ["b", "007", "b", "7"]), "client")
    cohort = rounds_of(clients, shuffle=False).cohort(0, ["b", 7])
    assert {client: rows_of(batches) for client, batches in cohort.items()} == {"b": [0, 2], "7": [3]}


def test_mistakes_are_named():
    clients = clients_of(5, 5)
    with pytest.raises(ValueError, match="only 2 clients"):
        rounds_of(clients)
    with pytest.raises(TypeError, match="takes Clients"):
        rounds_of(numbered(5))
    rounds = rounds_of(clients, per_round=1)
    with pytest.raises(KeyError, match="not in this cohort"):
        rounds.cohort(0, [0])[1]


@pytest.mark.parametrize("length", [{"local_epochs": 1}, {"local_steps": 3}])
def test_each_pass_over_a_client_is_its_next_local_epoch(length):
    clients = clients_of(9, 14)
    thrice = contents(rounds_of(clients, per_round=2, **{name: 3 * n for name, n in length.items()})[4])
    cohort = rounds_of(clients, per_round=2, **length)[4]
    for client in cohort:
        assert [sample for _ in range(3) for sample in bytes_of(cohort[client])] == thrice[client]
        assert cohort[client].dataset.column("label").tolist() == clients[client].column("label").tolist()


def test_a_client_chosen_twice_has_other_batches_the_second_time():
    rounds = rounds_of(clients_of(9, 14), per_round=1)
    cohort = rounds.cohort(0, [1, 0, 1])
    assert list(cohort) == [1, 0, 1] and cohort.sizes.tolist() == [14, 9, 14]
    first, _, second = map(bytes_of, cohort.values())
    twice = rounds_of(clients_of(9, 14), per_round=1, local_epochs=2).cohort(0, [1])
    assert first + second == bytes_of(twice[1])
    stacked = [row for batch in cohort.stacked() for row in batch.label[2][batch.valid[2]].tolist()]
    assert stacked == [row for row, _ in second]


def test_settings_can_depend_on_the_client_and_the_round():
    asked = []

    def epochs(client, round):
        asked.append(round)
        return client + round

    def size(client, round):
        return "full" if client else 4

    cohort = rounds_of(clients_of(6, 5), per_round=2, local_epochs=epochs, batch_size=size)[2]
    assert [[len(batch.label) for batch in batches] for batches in cohort.values()] == [[4, 2] * 2, [5] * 3]
    assert asked == [2, 2]
    assert [batch.valid.sum(axis=1).tolist() for batch in cohort.stacked()] == [
        [4, 5],
        [2, 5],
        [4, 5],
        [2, 0],
    ]


@pytest.mark.parametrize("sampling", [[1, 0, 3, 5], {2: 3, 0: 1}])
def test_clients_are_drawn_by_weight(sampling):
    rounds = rounds_of(clients_of(2, 2, 2, 0), per_round=5, sampling=sampling, replacement=True)
    counts = np.bincount([client for number in range(400) for client in rounds[number]], minlength=4)
    assert counts.sum() == 2000 and counts[1] == counts[3] == 0 and 1420 < counts[2] < 1580
    assert list(rounds_of(clients_of(2, 2, 2, 0), per_round=3, sampling=sampling)[0]) == [0, 2]


@pytest.mark.parametrize("per_round", [10, 0.1])
def test_poisson_keeps_its_rate_among_empty_clients(per_round):
    rounds = rounds_of(clients_of(*[1, 0] * 50), per_round=per_round, sampling="poisson")
    assert 0.09 < np.mean([len(rounds[number]) for number in range(400)]) / 50 < 0.11


def test_stacked_clients_of_one_row_keep_their_boxes_under_mixup():
    boxes = fl.Boxes([np.array([[row, 0, 7, 7]], np.float32) for row in range(3)])
    clients = fl.partition.from_indices(numbered(3).with_column("boxes", boxes), [[0, 1], [2]])
    (batch,) = rounds_of(clients, per_round=2, batch_size=2, transform=T.MixUp(num_classes=3))[0].stacked()
    assert batch.boxes.shape == (2, 2, 2, 4) and batch.boxes[1, 0].tolist() == [[2, 0, 7, 7], [0, 0, 0, 0]]


@pytest.mark.parametrize("edited", ["label", "pixel", "swap", "strided", "function"])
def test_each_client_sees_the_edits_made_before_its_turn(edited):
    images, labels, shift = noise(600, 5, 5, 3), np.arange(600), [0]
    images = images.transpose(0, 2, 1, 3) if edited == "strided" else images
    dataset = fl.from_arrays(image=images, label=labels)
    if edited == "function":
        dataset = dataset.map(lambda row: {"label": row["label"] + shift[0]})
    clients = fl.partition.from_indices(dataset, np.arange(600).reshape(30, 20))
    form = {"columns": ["image", "label", "index"], "dtype": "uint8", "layout": "hwc"}
    for turn, (client, batches) in enumerate(
        fl.Rounds(clients, per_round=30, batch_size=4, **form)[0].items()
    ):
        row = 20 * client + 7
        if turn and edited == "label":
            labels[row] = -1
        elif turn and edited == "swap":
            labels[[row, row + 1]] = labels[[row + 1, row]]
        elif turn and edited == "function":
            shift[0] += 1
        elif turn:
            images[row, -1, -1, -1] ^= 128
        for image, label, index in batches:
            assert np.array_equal(image, images[index]) and np.array_equal(label, labels[index] + shift[0])


@pytest.mark.parametrize("stacked", [False, True])
def test_a_round_that_is_asked_for_again_sees_edits(stacked):
    labels = np.zeros(4000, np.int64)
    rounds = fl.Rounds(fl.partition.iid(fl.from_arrays(label=labels), 4), per_round=4, batch_size=10)
    for value in range(3):
        labels[:], cohort = value, rounds[0]
        batches = cohort.stacked() if stacked else cohort[cohort.ids[value]]
        assert all((batch.label == value).all() for batch in itertools.islice(batches, 1 + 40 * value))
