import json

import pytest
from PIL import Image

import feedline as fl
from feedline import partition
from tests.support.formats import write_leaf


@pytest.mark.parametrize(
    ("options", "make"),
    [
        ("", lambda data: partition.iid(data, 100)),
        ("-n 5 --alpha 0.3 --seed 2", lambda data: partition.dirichlet(data, 5, 0.3, seed=2)),
        ("-n 9 --alpha 0.01 --min-size 8", lambda data: partition.dirichlet(data, 9, 0.01, 8)),
        ("-n 5 --alpha 1 --set balance=True", lambda data: partition.dirichlet(data, 5, 1, balance=True)),
        ("-n 6 --per-client 2", lambda data: partition.classes(data, 6, 2)),
        ("-n 6 --per-client 2 --scheme shards", lambda data: partition.shards(data, 6, 2)),
        ("-n 4 --sizes linear", lambda data: partition.iid(data, 4, sizes=partition.sizes.linear(4))),
        (
            "-n 4 --alpha 1 --sizes lognormal:0.5 --seed 3",
            lambda data: partition.dirichlet_per_client(
                data, 4, 1, sizes=partition.sizes.lognormal(4, 0.5, seed=3), seed=3
            ),
        ),
        ("--column label", lambda data: partition.by_column(data, "label")),
    ],
)
def test_the_saved_split_is_the_librarys(feedline, digits, options, make):
    dataset = fl.read.detect("digits")
    made = feedline("partition digits --save splits/a.npz --json", options).json
    assert fl.Clients.load("splits/a.npz", dataset) == make(dataset)
    assert made["heterogeneity"] == make(dataset).summary()["heterogeneity"]
    assert feedline("partition digits --load splits/a.npz --json").json == made | {"saved": None}


def test_a_split_of_other_data_is_refused(feedline, digits):
    feedline("partition digits -n 3 --save a.npz")
    result = feedline("partition digits --split test --load a.npz")
    assert result.code == 3 and "another data set" in result.err


def test_natural_clients_are_the_default_and_can_be_plotted(feedline, tmp_path):
    write_leaf(tmp_path / "a.json", {"ann": ([[1], [2]], [0, 1]), "bo": ([[3]], [1])})
    shown = feedline("partition a.json --plot plots/a.png").out
    assert "by_column" in shown and "1 to 2" in shown
    assert len(Image.open(tmp_path / "plots/a.png").getcolors(1 << 20)) > 10


def test_save_writes_the_format_that_the_name_says(feedline, digits, tmp_path):
    feedline("partition digits --clients 3 --per-client 2 --set holders=random --save split.json")
    assert len(json.loads((tmp_path / "split.json").read_text())["indices"]) == 3
    assert "holders='random'" in feedline("partition digits --load split.json").out
    assert "writes .npz or .json" in feedline("partition digits --save split.csv").err
