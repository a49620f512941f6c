"""Makes each measurement once, with an interpreter that can, and judges rows against their targets."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TIME_LIMIT = 900
# A suite may say `import feedline` at its top even though peers import it too: that import loads nothing.
_SOURCES = {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), os.environ.get("PYTHONPATH", ".")])}
_PROBE = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"


@functools.cache
def interpreter_with(modules):
    """This interpreter, or else one of the peers' or the tests'; None if none has all of `modules`."""
    peers = Path(os.environ.get("FEEDLINE_PEERS", ROOT / ".peers")).absolute()
    others = [*sorted(peers.glob("*/bin/python")), *sorted(ROOT.glob(".venv-*/bin/python"))]
    for python in [sys.executable, *map(str, others)]:
        if subprocess.run([python, "-c", _PROBE, *modules], capture_output=True).returncode == 0:
            return python
    return None


def call_in_process(python, request):
    """The child's result, or {"failed": the end of its output}. It starts with an empty Feedline cache."""
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log")
        with log.open("w") as output:
            child = subprocess.Popen(
                [python, "-m", "benchmarks.child", request, result],
                cwd=ROOT,
                env={**os.environ, "FEEDLINE_CACHE": f"{scratch}/cache", "TMPDIR": scratch, **_SOURCES},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            ending = f"exit status {child.wait(TIME_LIMIT)}"
        except subprocess.TimeoutExpired:
            ending = f"no result in {TIME_LIMIT} s"
        finally:
            # Workers left behind would take cores from the next measurement.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        if result.exists():
            return json.loads(result.read_text())
        return {"failed": f"{ending}\n{log.read_text(errors='replace')[-3000:]}".strip()}


class Runner:
    def __init__(self, *, peers="fast", progress=lambda message: None):
        """`peers` is "none", "fast" or "all"."""
        self.peers, self.progress = peers, progress
        self._results = {}

    def judge(self, row):
        """Everything about one row, as plain JSON values."""
        best = max if row.more_is_better else min
        ours = self._measure(row.ours, row, best)
        peers = [self._measure(peer, row, best) for peer in self._chosen(row) if "value" in ours]
        fastest = best((peer for peer in peers if "value" in peer), key=lambda p: p["value"], default=None)
        ratio = met = None
        if fastest:
            pair = ours["value"], fastest["value"]
            ratio = pair[0] / pair[1] if row.more_is_better else pair[1] / pair[0]
            met = None if row.target is None else ratio >= row.target
        elif "value" in ours and not row.peers and row.target is not None:
            met = best(ours["value"], row.target) == ours["value"]
        return {
            "name": row.name,
            "unit": row.unit,
            "note": row.note,
            "feedline": ours,
            "beside": [self._measure(measure, row, best) for measure in row.beside],
            "peers": peers,
            "fastest": fastest,
            "ratio": ratio,
            "target": row.target,
            "target_is": "ratio" if row.peers else "minimum" if row.more_is_better else "maximum",
            "met": met,
        }

    def _chosen(self, row):
        if self.peers == "none":
            return []
        fast = [peer for peer in row.peers if not peer.slow]
        # A slow peer is better than no comparison.
        if self.peers == "all" or not any(interpreter_with(tuple(peer.needs)) for peer in fast):
            return row.peers
        return fast

    def _measure(self, measure, row, best):
        python = interpreter_with(tuple(measure.needs))
        if python is None:
            return {"name": measure.name, "skipped": f"not installed: {', '.join(measure.needs)}"}
        self.progress(f"{row.name}: {measure.name}")
        arguments = [str(value()) if callable(value) else value for value in measure.arguments]
        function = measure.function
        request = json.dumps([function.__module__, function.__name__, arguments, list(measure.needs)])
        results = self._results.setdefault(request, [])
        while len(results) < measure.repeat and all("figures" in result for result in results):
            results.append(call_in_process(python, request))
        if "figures" not in results[-1]:
            return {"name": measure.name, **results[-1]}
        trials = [result["figures"][measure.key] if measure.key else result["figures"] for result in results]
        versions = results[0]["versions"]
        return {"name": measure.name, "value": best(trials), "trials": trials, "versions": versions}
