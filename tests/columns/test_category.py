import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.columns.category import CategoryColumn


@pytest.mark.parametrize("names", [["b", "unused", "007"], [5, 9, 2]])
def test_rows_show_their_ids(names):
    dataset = fl.from_arrays(client=CategoryColumn(np.array([2, 0, 0], np.int32), names))
    for view in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert view.column("client").tolist() == [names[2], names[0], names[0]]
        assert view.subset([1])[0].client == names[0]
        assert view.source("client").column.names.tolist() == names
