"""The generator of users' functions gives pinned numbers, through the interface of NumPy's."""

import numpy as np
import pytest

from feedline.order.generators import generator_for

DRAWS = {
    "random": lambda rng: [rng.random(), *rng.random(2, np.float32)],
    "uniform": lambda rng: rng.uniform(-1, 1, 2),
    "integers": lambda rng: [rng.integers(10), *rng.integers(-5, 3_000_000_000, 4, endpoint=True)],
    "choice": lambda rng: [rng.choice([3, 5, 7]), *rng.choice(4, 2, p=[0.1, 0.2, 0.3, 0.4])],
    "permutation": lambda rng: rng.permutation(np.arange(6).reshape(2, 3), axis=1).ravel(),
    "normal": lambda rng: [rng.normal(1, 2), *rng.standard_normal(2, dtype=np.float32)],
}
PINNED = {
    "random": [0.62509547, 0.6841799, 0.89721376],
    "uniform": [0.25019093, 0.7944276],
    "integers": [9, 1875286397, 2052539809, 2691641402, 2327057069],
    "choice": [7, 3, 3],
    "permutation": [0, 2, 1, 3, 5, 4],
    "normal": [2.63144613, 0.25689757, -0.70651287],
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_pinned(name):
    np.testing.assert_allclose(DRAWS[name](generator_for(7)), PINNED[name], rtol=1e-12, atol=1e-7)


def test_it_is_a_generator_with_all_the_forms_of_its_calls():
    rng, out = generator_for(1), np.zeros((2, 3), np.float32)
    assert isinstance(rng, np.random.Generator)
    assert rng.random(dtype=np.float32, out=out) is out and out.all()
    assert rng.integers(0, 256, (2, 2), dtype=np.uint8).dtype == np.uint8
    assert rng.integers(255, size=9, dtype=np.uint8, endpoint=True).shape == (9,)
    assert rng.integers([1, 5], [2, 6]).tolist() == [1, 5]
    assert sorted(rng.choice(5, 5, replace=False)) == [0, 1, 2, 3, 4]
    assert np.sort(rng.permuted(np.arange(6).reshape(2, 3), axis=1)).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert rng.beta(2, 3, size=4).shape == (4,)
