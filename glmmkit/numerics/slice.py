"""Slice sampling of one variable (Neal 2003, Annals of Statistics 31, 705-767)."""

import math
from typing import NamedTuple

from glmmkit.numerics.jit import call, inline, subroutine
from glmmkit.numerics.native import stack
from glmmkit.numerics.random import exponential, uniform

_MOST_SHRINKS = 200


class Target(NamedTuple):
    """A log-density: the C function at `address` is `f(context, x, result pointer)`."""

    address: int
    context: int


@inline
def log_density(target: Target, x: float) -> float:
    result = stack(1)
    call(target.address, (target.context, x, result))
    return result[0]


@subroutine
def slice_step(
    target: Target, rng: int, x: float, height: float, width: float, steps: int
) -> tuple[float, float]:
    """The next point and its log-density, which is the last that the target was asked for.

    `height` is the log-density at `x`. The interval grows to at most `steps` widths, so with
    `steps` = 1 there is no stepping out. NaN counts as a density of zero.
    """
    level = height - exponential(rng) if height > -math.inf else -math.inf
    left = x - width * uniform(rng)
    right = left + width
    if steps > 1:
        leftward = int(steps * uniform(rng))
        for _ in range(leftward):
            if not log_density(target, left) > level:
                break
            left -= width
        for _ in range(steps - 1 - leftward):
            if not log_density(target, right) > level:
                break
            right += width
    for _ in range(_MOST_SHRINKS):
        trial = left + (right - left) * uniform(rng)
        height = log_density(target, trial)
        if level < height < math.inf:
            return trial, height
        if trial < x:
            left = trial
        else:
            right = trial
    return x, log_density(target, x)
