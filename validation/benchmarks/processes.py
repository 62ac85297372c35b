"""Start-up and scale: whole processes, with their CPU time and peak memory."""

import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from glmmkit.bayes.language.writing import values_text
from validation.benchmarks import synthetic
from validation.benchmarks.contests import Contests
from validation.benchmarks.peers import ROOT, environment
from validation.benchmarks.table import Row
from validation.benchmarks.workloads import SAMPLED, SLEEP

_FIT = (sys.executable, "-m", "glmmkit", "fit", "example:sleepstudy", SLEEP.formula)
_LARGE = (sys.executable, "-m", "validation.benchmarks.workers.large")
_POISSON = """model {
  for (i in 1:n) {
    log(mu[i]) <- b[1] + b[2] * x1[i] + b[3] * x2[i] + u[g[i]]
    y[i] ~ dpois(mu[i])
  }
  for (j in 1:m) { u[j] ~ dnorm(0, tau) }
  for (k in 1:3) { b[k] ~ dnorm(0, 0.01) }
  tau ~ dgamma(1, 1)
}
"""
# A child's peak memory counts that of its parent at the fork, so a small process launches it.
_LAUNCH = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(status)"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    last_word: str


def usage(*command: str | Path, folder: Path = ROOT, **variables: str) -> Usage:
    launch = [sys.executable, "-c", _LAUNCH, *map(str, command)]
    env = environment(**variables)
    done = subprocess.run(launch, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        print(f"  {command[0]} failed: {done.stderr[-300:]}", file=sys.stderr)
        return Usage(math.nan, math.nan, "nan")
    word, seconds, peak = ["", *done.stdout.split()][-3:]
    return Usage(float(seconds), float(peak) / (1e6 if sys.platform == "darwin" else 1e3), word)


def _least(*command: str) -> float:
    return min(usage(*command).seconds for _ in range(3))


def _warm_start(contests: Contests) -> Iterator[Row]:
    peers = {}
    if lme4 := contests.workers.peers.get("lme4"):
        script = f"library(lme4); summary(lmer({SLEEP.formula}, sleepstudy))"
        peers["lme4"] = _least(lme4.command[0], "-e", script)
    yield Row("start-up: sleepstudy from the shell", "s", *[_least(*_FIT)] * 2, peers, 1)


def _first_run(contests: Contests) -> Iterator[Row]:
    if "nutpie" in contests.workers.peers and not contests.compiling:
        contests.run("", SAMPLED[0]._replace(peers="nutpie", draws=1000))
    peers = {"nutpie": next(iter(contests.compiling.values()))} if contests.compiling else {}
    for method, target in ("fisher", 2), ("gibbs", 1):
        cache = str(contests.workers.scratch / f"empty-{method}")
        seconds = usage(*_FIT, "--method", method, NUMBA_CACHE_DIR=cache).seconds
        yield Row(f"start-up: first run, {method}", "s", seconds, seconds, peers, target)


def _set_up(contests: Contests) -> Iterator[Row]:
    folder = contests.workers.scratch
    for name, rows in ("few.R", 1000), ("data.R", 100_000):
        frame = synthetic.counts(rows)
        values = {**frame, "g": frame.g + 1, "n": len(frame), "m": frame.g.max() + 1}
        (folder / name).write_text(values_text(values, "jags"))
    (folder / "model.bug").write_text(_POISSON)
    commands = 'model in "model.bug"\ndata in "data.R"\ncompile\ninitialize\nupdate 1\n'
    (folder / "set-up.jags").write_text(commands)
    ours = usage(*_LARGE, folder)
    jags = {"JAGS": usage("jags", "set-up.jags", folder=folder)} if shutil.which("jags") else {}
    name = "scale: BUGS set-up, 100,000 rows"
    yield Row(name, "s", *[float(ours.last_word)] * 2, {k: v.seconds for k, v in jags.items()}, 20)
    peaks = {peer: used.megabytes for peer, used in jags.items()}
    yield Row(f"{name}, memory", "MB", ours.megabytes, ours.megabytes, peaks, 2)


def _ten_times(contests: Contests) -> Iterator[Row]:
    small, large = (usage(*_LARGE, str(rows)) for rows in (1_000_000, 10_000_000))
    name, limit = "scale: 10,000,000 rows", {"12 x 1,000,000 rows": 12 * float(small.last_word)}
    yield Row(name, "s", *[float(large.last_word)] * 2, limit, 1)
    limit = {"4 x the data": 4 * 10 * synthetic.slopes(1_000_000).memory_usage().sum() / 1e6}
    yield Row(f"{name}, memory", "MB", large.megabytes, large.megabytes, limit, 1)


# By name: what makes the rows, and whether --quick leaves them out.
PROCESSES: dict[str, tuple[Callable[[Contests], Iterator[Row]], bool]] = {
    "start-up: sleepstudy from the shell": (_warm_start, False),
    "start-up: first run": (_first_run, True),
    "scale: BUGS set-up": (_set_up, True),
    "scale: 10,000,000 rows": (_ten_times, True),
}
AVAILABLE = os.name == "posix"  # Python cannot ask Windows what a child process used
