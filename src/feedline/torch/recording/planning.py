"""Many records as few plans, so that Python is paid for each kind of step rather than for each image."""

from collections.abc import Hashable, Sequence

import numpy as np

from feedline.torch.recording.records import Record, Step
from feedline.torch.recording.steps import STEP_KINDS, Role
from feedline.transforms.planner import BYTES, Planner, Shapes

_SHAPING = frozenset(name for name, kind in STEP_KINDS.items() if kind.role is Role.SHAPES)

Waiting = dict[tuple[str, Hashable], list[int]]
"""The places of the records whose next step has each name and setting."""


def outline(record: Record) -> Hashable:
    """Equal for records that can share a plan. Their other steps may differ, in kind, number and order."""
    return record.channels, record.mode, *[step[:2] for step in record.steps if step[0] in _SHAPING]


def planner_for(records: Sequence[Record]) -> Planner:
    """A planner that has taken every step of `records`, which have one outline."""
    sizes = np.array([record.original.size for record in records])[:, ::-1]
    planner = Planner(np.zeros(len(records), np.uint64), Shapes(sizes, records[0].channels, BYTES))
    remaining = [iter(record.steps) for record in records]
    numbers: list[object] = [None] * len(records)
    waiting: Waiting = {}
    places = list(range(len(records)))
    role = Role.FOLDS
    while True:
        for place in places:
            step: Step | None = next(remaining[place], None)
            if step is not None:
                waiting.setdefault(step[:2], []).append(place)
                numbers[place] = step[2]
        if not waiting:
            break
        name, setting = _next_step(waiting, role)
        places, role = sorted(waiting.pop((name, setting))), STEP_KINDS[name].role
        given = np.array([numbers[place] for place in places], np.float64)
        if len(places) == len(records):
            STEP_KINDS[name].plan(planner, setting, given)
            continue
        table, chosen = np.zeros((len(records), given.shape[1])), np.zeros(len(records), bool)
        table[places], chosen[places] = given, True
        with planner.only(chosen):
            STEP_KINDS[name].plan(planner, setting, table)
    planner.set_channels(len(records[0].mode))
    return planner


def _next_step(waiting: Waiting, previous: Role) -> tuple[str, Hashable]:
    """Each change between moving pixels and working in place costs a pass. Shaping waits for every record."""
    if len(waiting) == 1:
        return next(iter(waiting))
    preferred = Role.IN_PLACE if previous is Role.IN_PLACE else Role.FOLDS

    def merit(key: tuple[str, Hashable]) -> tuple[bool, bool, int]:
        role = STEP_KINDS[key[0]].role
        return role is not Role.SHAPES, role is preferred, len(waiting[key])

    return max(waiting, key=merit)
