import itertools

import numpy as np
import pytest

from feedline.order.steps import Steps


def batches_of(total, start, size, world, last):
    """For each rank, its positions at each step."""
    ranks = []
    for rank in range(world):
        steps = Steps(total, start, size, rank, world, last)
        positions, counts = steps.positions(0, len(steps))
        ranks.append([part.tolist() for part in np.split(positions, counts.cumsum())[:-1]])
    return ranks


@pytest.mark.parametrize("last", ["keep", "drop", "pad"])
def test_every_position_once_and_equal_steps(last):
    for total, start, size, world in itertools.product(range(3, 34), (0, 3), (1, 2, 3, 5), (1, 2, 3, 4)):
        left, step = total - start, size * world
        try:
            ranks = batches_of(total, start, size, world, last)
        except ValueError as error:
            # It may only refuse what cannot be done.
            assert left < world * -(-left // step) if last == "keep" else left < step
            assert ('last="pad"' if last == "keep" else 'last="drop"') in str(error)
            continue
        assert {len(rank) for rank in ranks} == {left // step if last == "drop" else -(-left // step)}
        in_order = [
            position for batches in zip(*ranks, strict=True) for batch in batches for position in batch
        ]
        assert in_order == list(range(start, total - left % step * (last == "drop")))
        for batches in zip(*ranks, strict=True):
            lengths = [len(batch) for batch in batches]
            assert max(lengths) <= size and max(lengths) - min(lengths) <= 1
            assert last == "pad" or min(lengths) > 0 or (start and left < world * len(ranks[0]))


def test_a_tail_of_single_samples_is_evened_with_the_step_before():
    assert [[len(batch) for batch in rank] for rank in batches_of(21, 0, 5, 2, "keep")] == [
        [5, 3, 3],
        [5, 3, 2],
    ]
    assert [len(batch) for batch in batches_of(21, 0, 5, 1, "keep")[0]] == [5, 5, 5, 5, 1]
