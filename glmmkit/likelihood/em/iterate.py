"""Running an EM map to the optimum, plainly or with extrapolation.

EM's steps get small long before it arrives, so it is not stopped by their size. It stops when a
scoring step, which is measured but never taken, would gain nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glmmkit import progress
from glmmkit.arrays import Floats
from glmmkit.likelihood.options import STUCK_GAIN, Iteration

MAX_ITERATIONS = 10_000
_SLOW = 30  # iterations


class Step(NamedTuple):
    """What is learnt at one point x of the iteration."""

    record: Floats  # the log-likelihood, then θ
    gain: float  # what scoring would still gain
    noise: float  # the rounding error in the log-likelihood
    onward: Floats  # the next x


class _Finished(Exception):
    pass


def iterate(
    update: Callable[[Floats], Step], start: Floats, iteration: Iteration, roots: Sequence[int] = ()
) -> tuple[Floats, bool]:
    """The path of records, the last being the point last updated, and whether that is the optimum.

    Extrapolation is SQUAREM (Varadhan and Roland 2008). Every use of the map is an iteration.
    It fails on a variance that creeps to zero, so a slow run also tries a bold cut in those of the
    coordinates `roots` that are falling.
    """
    steps: list[Step] = []
    most = iteration.max_iterations or MAX_ITERATIONS

    def arrived(step: Step) -> bool:
        stuck = len(steps) > _SLOW and step.record[0] <= steps[-_SLOW].record[0] + step.noise
        return step.gain < (max(step.noise, STUCK_GAIN) if stuck else iteration.tolerance)

    def take(x: Floats, fallback: Step | None = None) -> Step:
        """One step from x. An extrapolated x that is worse than `fallback` counts as that."""
        step = update(x)
        if fallback and not step.record[0] >= fallback.record[0] - fallback.noise:
            steps.append(fallback)
            return fallback
        steps.append(step)
        progress.report("EM", len(steps))
        if arrived(step) or len(steps) > most or math.isnan(step.record[0]):
            raise _Finished
        return step

    x, reach = start, 4.0
    try:
        while True:
            first = take(x)
            second = take(first.onward)
            change, bend = first.onward - x, second.onward - 2 * first.onward + x
            length = min(math.sqrt((change @ change) / (bend @ bend + 1e-300)), reach)
            if iteration.accelerate and length > 1:
                third = take(x + 2 * length * change + length**2 * bend, fallback=second)
                reach = max(length / 4, 2.0) if third is second else max(reach, 4 * length)
                second = third
            for root in roots if iteration.accelerate and len(steps) > _SLOW else ():
                if abs(first.onward[root]) < abs(x[root]):
                    cut = second.onward * np.where(np.arange(len(x)) == root, 0.25, 1.0)
                    second = take(cut, fallback=second)
            x = second.onward
    except _Finished:
        return np.array([step.record for step in steps]), arrived(steps[-1])
