"""JPEG folders: the first pass, later passes with the seek index alone, and with the pixel cache."""

import feedline as fl
from benchmarks import ours
from benchmarks.inputs import few_photographs, photographs
from benchmarks.peers import peer, peers_for
from benchmarks.rows import Measure, Row
from benchmarks.workloads import read_once

_TARGETS = {"imagenet": (1.5, 2.5, 10), "imagenet-plain": (1.2, 2, 4), "imagenet-eval": (1.2, 1.5, 8)}


def first_pass(workload, folder, rehearsal):
    read_once(folder)
    return ours.first_pass_rate(
        lambda root: ours.loader(fl.read.image_folder(root), workload), folder, rehearsal
    )


def _rows(workload, first_target, indexed_target, cached_target):
    first = Measure(first_pass, [workload, photographs, few_photographs], repeat=2)
    indexed = Measure(ours.steady, [workload, photographs, {"cache": False}])
    cached = Measure(ours.steady, [workload, photographs])
    from_jpegs = peers_for(workload, photographs)
    return [
        Row(f"{workload}-first", first, from_jpegs, first_target),
        Row(f"{workload}-indexed", indexed, from_jpegs, indexed_target),
        Row(f"{workload}-cached", cached, [peer("ffcv-raw", workload, photographs)], cached_target),
    ]


ROWS = [row for workload, targets in _TARGETS.items() for row in _rows(workload, *targets)]
