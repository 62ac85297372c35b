"""Adaptive rejection sampling without derivatives (Gilks 1992, Bayesian Statistics 4, 641-649).

A concave function lies above each chord between its ends, and below the chord's line outside them.
So the chords of the points seen so far give a squeeze and an envelope, both piecewise linear.
"""

import math
from typing import NamedTuple

from glmmkit.numerics.jit import inline, subroutine
from glmmkit.numerics.native import Pointer, shift, stack
from glmmkit.numerics.random import exponential, uniform
from glmmkit.numerics.slice import Target, log_density

_POINTS = 48
_ROOM = 12 * _POINTS
_MOST_TRIALS = 200


class _Hull(NamedTuple):
    """Points in rising order, and the pieces of the envelope, each described from its high end."""

    x: Pointer
    height: Pointer
    origin: Pointer
    reach: Pointer  # signed distance to the low end
    peak: Pointer
    decay: Pointer  # the size of the slope
    mass: Pointer  # cumulative


@inline
def _slope(hull: _Hull, i: int) -> float:
    return (hull.height[i + 1] - hull.height[i]) / (hull.x[i + 1] - hull.x[i])


@subroutine
def _insert(hull: _Hull, count: int, x: float, height: float) -> int:
    at = count
    while at > 0 and hull.x[at - 1] > x:
        hull.x[at], hull.height[at] = hull.x[at - 1], hull.height[at - 1]
        at -= 1
    hull.x[at], hull.height[at] = x, height
    return count + 1


@subroutine
def _piece(hull: _Hull, piece: int, point: int, slope: float, far: float) -> None:
    """The line of this slope through `point`, from there to `far`."""
    reach = far - hull.x[point]
    rises = slope * reach > 0.0
    hull.origin[piece] = far if rises else hull.x[point]
    hull.reach[piece] = -reach if rises else reach
    hull.peak[piece] = hull.height[point] + (slope * reach if rises else 0.0)
    hull.decay[piece] = max(abs(slope), 1e-200)


@subroutine
def _envelope(hull: _Hull, count: int, lower: float, upper: float) -> int:
    """Build the envelope, and return the number of its pieces."""
    x, last = hull.x, count - 1
    _piece(hull, 0, 0, _slope(hull, 0), lower)
    _piece(hull, 1, 1, _slope(hull, 1), x[0])
    _piece(hull, 2, last - 1, _slope(hull, last - 2), x[last])
    _piece(hull, 3, last, _slope(hull, last - 1), upper)
    for i in range(1, last - 1):
        before, chord, after = _slope(hull, i - 1), _slope(hull, i), _slope(hull, i + 1)
        share = min(max((chord - after) / (before - after), 0.0), 1.0) if before > after else 0.5
        crossing = x[i] + share * (x[i + 1] - x[i])
        _piece(hull, 2 * i + 2, i, before, crossing)
        _piece(hull, 2 * i + 3, i + 1, after, crossing)
    top, total = -math.inf, 0.0
    for piece in range(2 * last):
        top = max(top, hull.peak[piece])
    for piece in range(2 * last):
        decay = hull.decay[piece]
        width = -math.expm1(-decay * abs(hull.reach[piece])) / decay
        total += math.exp(hull.peak[piece] - top) * width
        hull.mass[piece] = total
    return 2 * last


@subroutine
def _bracket(
    target: Target, hull: _Hull, count: int, step: float, bound: float
) -> tuple[int, float]:
    """Add points towards `bound` until the density falls or the bound is near, and tighten it."""
    added = 0
    for _ in range(_MOST_TRIALS):
        end = 0 if step < 0.0 else count - 1
        x, height = hull.x[end], hull.height[end]
        if abs(step) >= abs(bound - x):
            if added:
                return count, bound
            step = 0.5 * (bound - x)
        if x + step == x or count > _POINTS // 2:
            break
        found = log_density(target, x + step)
        if found > -math.inf:
            count, added = _insert(hull, count, x + step, found), added + 1
            if found < height:
                return count, bound
            step *= 2.0
        else:  # a concave function is finite on one interval
            bound, step = x + step, 2.0 * step
    return 0, bound


@subroutine
def draw(target: Target, rng: int, x: float, width: float, lower: float, upper: float) -> float:
    """An exact draw from a log-concave density, or NaN if no envelope could be found.

    `x` is any point of positive density, and `width` a guess at the standard deviation.
    """
    room = stack(_ROOM)
    hull = _Hull(
        room,
        shift(room, _POINTS),
        shift(room, 2 * _POINTS),
        shift(room, 4 * _POINTS),
        shift(room, 6 * _POINTS),
        shift(room, 8 * _POINTS),
        shift(room, 10 * _POINTS),
    )
    hull.x[0], hull.height[0] = x, log_density(target, x)
    count = int(hull.height[0] > -math.inf)
    if count:
        count, lower = _bracket(target, hull, count, -width, lower)
    if count:
        count, upper = _bracket(target, hull, count, width, upper)
    for _ in range(_MOST_TRIALS if count else 0):
        pieces = _envelope(hull, count, lower, upper)
        chosen, piece = uniform(rng) * hull.mass[pieces - 1], 0
        while piece < pieces - 1 and hull.mass[piece] <= chosen:
            piece += 1
        decay, reach = hull.decay[piece], hull.reach[piece]
        fall = -math.log1p(uniform(rng) * math.expm1(-decay * abs(reach)))
        trial = hull.origin[piece] + math.copysign(fall / decay, reach)
        level = hull.peak[piece] - fall - exponential(rng)
        if not (math.isfinite(trial) and math.isfinite(level)):
            break
        i = 0
        while i < count - 2 and hull.x[i + 1] < trial:
            i += 1
        left, right = hull.x[i], hull.x[i + 1]
        if left <= trial <= right and level < hull.height[i] + _slope(hull, i) * (trial - left):
            return trial
        height = log_density(target, trial)
        if level < height:
            return trial
        if min(abs(trial - left), abs(trial - right)) < 1e-4 * (right - left):
            trial = 0.5 * (left + right)  # a chord so short would be mostly rounding error
            height = log_density(target, trial)
        if height > -math.inf:
            count = _insert(hull, count, trial, height) if count < _POINTS else count
        elif trial < hull.x[0]:
            lower = trial
        elif trial > hull.x[count - 1]:
            upper = trial
    return math.nan
