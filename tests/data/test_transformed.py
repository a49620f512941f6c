import pickle

import numpy as np
import torch

import feedline as fl
from feedline import transforms as T

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 12, 12, 3), np.uint8)


def test_rows_are_those_of_a_loader():
    data = fl.from_arrays(image=IMAGES, mask=IMAGES[..., 0] // 64, label=np.arange(8))
    chain = [T.Resize(6), T.Normalize([0.5] * 3, [0.25] * 3)]
    expected = next(iter(fl.Loader(data, 8, transform=chain, columns=data.columns)))
    rows = pickle.loads(pickle.dumps(data.with_transform(chain)))
    batch = next(iter(torch.utils.data.DataLoader(rows, 8)))
    for name in data.columns:
        np.testing.assert_array_equal(batch[name], expected[name])
        np.testing.assert_array_equal(rows[-1][name], expected[name][-1])


def test_pytorchs_workers_draw_anew_each_epoch():
    rows = fl.from_arrays(image=IMAGES).with_transform(T.RandomCrop(4))
    loader = torch.utils.data.DataLoader(rows, 8, num_workers=1)
    assert not torch.equal(next(iter(loader)).image, next(iter(loader)).image)


def test_with_a_seed_draws_depend_on_the_epoch_and_the_row():
    rows = fl.from_arrays(image=IMAGES).with_transform(T.RandomCrop(4), seed=1)
    first = [row.image for row in rows]
    np.testing.assert_array_equal([row.image for row in rows.__getitems__([5, 2])], [first[5], first[2]])
    rows.set_epoch(1)
    assert not np.array_equal([row.image for row in rows], first)
