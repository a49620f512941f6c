"""The prefetcher alone, over jobs that only note when they are started."""

import itertools
import random

import pytest

from feedline.engine import prefetch, threads
from feedline.engine.prefetch import Prefetcher
from feedline.engine.sizing import JobSize
from feedline.order.schedule import Schedule


class Numbered(Schedule):
    batch_shape = (1,)

    def __init__(self, identity, steps, is_read_in_order=True):
        self.identity, self.steps, self.is_read_in_order = identity, steps, is_read_in_order

    def picks(self, first, stop):
        raise AssertionError("only a job asks")

    def following(self):
        return Numbered(self.identity + 1, self.steps)


class Noted:
    has_ended = True

    def __init__(self, log, schedule, steps):
        self.log, self.name = log, (schedule.identity, steps.start, steps.stop)

    def start(self, submit, buffers, is_wanted):
        self.is_wanted, self.ran_here = is_wanted, submit is threads.run_here
        self.log.append(self)


def make(batches=lambda: 4, ahead=2, runs_ahead=True, thread_count=1):
    log = []
    prefetcher = Prefetcher(
        threads.workers(thread_count),
        lambda schedule, steps, size: Noted(log, schedule, steps),
        lambda schedule, readers: JobSize(batches(), 1, ahead, 1 << 30),
        runs_ahead,
    )
    return prefetcher, log


def read(prefetcher, schedule, first, stop):
    """(job, batch) for each batch."""
    reader, got = object(), []
    while first < stop:
        ticket, part = prefetcher.claim(reader, schedule, first, stop)
        got += [(ticket.job, step) for step in ticket.steps[part]]
        first += part.stop - part.start
    prefetcher.leave(reader)
    return got


def wanted(log):
    return [job.name for job in log if job.is_wanted() is not None]


def test_it_keeps_jobs_ahead_and_runs_on_into_the_next_schedule():
    prefetcher, log = make()
    read(prefetcher, Numbered(0, 10), 0, 10)
    assert [job.name for job in log] == [(0, 0, 4), (0, 4, 8), (0, 8, 10), (1, 0, 4), (1, 4, 8)]
    assert read(prefetcher, Numbered(1, 10), 0, 1) == [(log[3], 0)]


def test_data_that_can_change_is_not_read_before_its_epoch():
    prefetcher, log = make(runs_ahead=False)
    read(prefetcher, Numbered(0, 10), 0, 10)
    assert {job.name[0] for job in log} == {0}


def test_an_abandoned_schedule_loses_its_jobs():
    prefetcher, log = make()
    read(prefetcher, Numbered(0, 100), 0, 1)
    read(prefetcher, Numbered(5, 100), 0, 1)
    assert wanted(log) == [(5, 0, 4), (5, 4, 8), (5, 8, 12)]


def test_clients_in_any_order_are_made_once():
    prefetcher, log = make(runs_ahead=False, ahead=4)
    schedule = Numbered(0, 18, is_read_in_order=False)
    for first in (0, 9, 3, 15, 6, 12):
        read(prefetcher, schedule, first, first + 3)
    assert sorted(step for job in log for step in range(*job.name[1:])) == list(range(18))


@pytest.mark.parametrize("seed", range(20))
def test_no_batch_is_handed_out_twice_however_jobs_are_sized(seed):
    chance = random.Random(seed)
    prefetcher, _ = make(lambda: chance.randint(1, 7), ahead=chance.randint(1, 4))
    schedules, handed = [Numbered(identity, 30, seed % 2) for identity in range(2)], []
    for _ in range(40):
        schedule, (first, stop) = chance.choice(schedules), sorted(chance.sample(range(31), 2))
        got = read(prefetcher, schedule, first, stop)
        assert [(job.name[0], step) for job, step in got] == [
            (schedule.identity, s) for s in range(first, stop)
        ]
        handed += got
    assert len(set(handed)) == len(handed)


def test_a_schedule_of_any_length_takes_constant_memory():
    prefetcher, _ = make()
    schedule = Numbered(0, 10**12)
    read(prefetcher, schedule, 10**11, 10**11 + 4000)
    (progress,) = prefetcher._progress.values()
    assert len(progress.edges) == 2 and len(progress.tickets) == 2


def test_without_threads_nothing_is_made_ahead():
    prefetcher, log = make(thread_count=0)
    read(prefetcher, Numbered(0, 10), 0, 5)
    assert [(job.name, job.ran_here) for job in log] == [((0, 0, 4), True), ((0, 4, 8), True)]


def test_only_the_last_idle_loader_keeps_what_it_prefetched_and_not_for_ever(monkeypatch):
    made = [make() for _ in range(4)]
    for prefetcher, _ in made:
        read(prefetcher, Numbered(0, 4), 0, 4)
    assert [bool(wanted(log)) for _, log in made] == [False, False, True, True]
    monkeypatch.setattr(prefetch, "_IDLE_SECONDS", 0)
    prefetch._clear_idle()
    assert not any(itertools.chain.from_iterable(wanted(log) for _, log in made))
