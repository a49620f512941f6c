import sys

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import partition
from tests.support.splits import counts_of, labelled, statistics


def test_bars_and_heat_map_show_the_counts(tmp_path):
    clients = partition.dirichlet(labelled(), 10, 0.3)
    bars, heat_map = clients.plot(tmp_path / "split.png").axes
    counts = counts_of(clients).T
    layers = [layer.get_data() for layer in bars.patches]
    assert np.array_equal([(layer.values - layer.baseline)[::2] for layer in layers], counts)
    assert np.allclose(heat_map.images[0].get_array(), 100 * counts / clients.sizes)
    with Image.open(tmp_path / "split.png") as picture:
        assert picture.width > 1000


@pytest.mark.parametrize(("count", "classes", "shape"), [(1000, 10, (10, 1000)), (2500, 100, (100, 1000))])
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


def test_thousands_of_skewed_classes_do_not_look_iid(tmp_path):
    def distance_as_drawn(clients):
        bars, heat_map = clients.plot(tmp_path / "split.png").axes
        layers = [layer.get_data() for layer in bars.patches]
        bands = np.array([(layer.values - layer.baseline)[::2] for layer in layers]).T
        return statistics(bands)[0], statistics(np.asarray(heat_map.images[0].get_array()).T)[0]

    clients = partition.dirichlet(labelled(100_000, 2025), 20, 0.02)
    in_bars, in_map = distance_as_drawn(clients)
    assert in_bars > 0.7 and in_map == pytest.approx(
        clients.summary()["heterogeneity"]["total_variation"], abs=0.05
    )
    assert max(distance_as_drawn(partition.iid(clients.dataset, 20))) < 0.3


def test_it_draws_on_the_caller_s_axes():
    from matplotlib.figure import Figure

    figure, clients = Figure(), partition.dirichlet(labelled(), 4, 0.3)
    first, second, third = figure.subplots(1, 3)
    assert clients.plot(ax=first) is figure and len(first.patches) == 10 and not second.patches
    clients.plot(ax=[second, third])
    assert len(second.patches) == 10 and third.images[0].get_array().shape == (10, 4)
    assert "dirichlet" in first.get_title() and figure.get_suptitle() == ""
    with pytest.raises(ValueError, match="needs 2 axes"):
        clients.plot(ax=first, kind="both")
