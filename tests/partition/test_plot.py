import sys

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import partition
from tests.support.splits import counts_of, labelled


def test_bars_and_heat_map_show_the_counts(tmp_path):
    clients = partition.dirichlet(labelled(), 10, 0.3)
    bars, heat_map = clients.plot(tmp_path / "split.png").axes
    counts = counts_of(clients).T
    layers = [layer.get_data() for layer in bars.patches]
    assert np.array_equal([(layer.values - layer.baseline)[::2] for layer in layers], counts)
    assert np.allclose(heat_map.images[0].get_array(), 100 * counts / clients.sizes)
    with Image.open(tmp_path / "split.png") as picture:
        assert picture.width > 1000


@pytest.mark.parametrize(("count", "classes", "shape"), [(1000, 10, (10, 1000)), (2500, 250, (84, 1000))])
def test_many_clients_are_ordered_by_their_main_class(tmp_path, count, classes, shape):
    clients = partition.dirichlet(labelled(20_000, classes), count, 0.1)
    (heat_map,) = clients.plot(tmp_path / "split.png", kind="heatmap").axes
    shares = heat_map.images[0].get_array()
    assert shares.shape == shape and (np.diff(shares.argmax(axis=0)) >= 0).all()
    assert f"{count:,} clients" in heat_map.get_xlabel()


def test_names_are_not_read_as_mathematics(tmp_path):
    names = [r"$\nothing{$", "_b"]
    figure = partition.by_column(fl.from_arrays(client=names, label=names)).plot(tmp_path / "split.png")
    figure.savefig(tmp_path / "again.png")
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == names[::-1]


def test_without_labels_it_shows_sizes(tmp_path):
    (bars,) = partition.iid(fl.from_arrays(x=range(9)), 2).plot(tmp_path / "split.png").axes
    assert bars.patches[0].get_data().values[::2].tolist() == [5, 4]


def test_without_matplotlib_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"feedline\[plot\]"):
        partition.iid(labelled(), 2).plot()
