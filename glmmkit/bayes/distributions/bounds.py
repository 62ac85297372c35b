"""What any distribution gains from bounds: the mass between them, and a draw or a start there.

The record of each of these lists the bounds, then the limits of the support, then the parameters.
"""

import math
from typing import Any

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.bayes.distributions.distribution import Tails, log_complement
from glmmkit.bayes.operations import arguments
from glmmkit.numerics import random
from glmmkit.numerics.jit import inline
from glmmkit.numerics.native import Pointer, shift

_MOST_REJECTIONS = 8
_MOST_BISECTIONS = 2200  # enough to cross the whole range of floats

# Filled in for each distribution.
function: Any = None
draw: Any = None
tails: Any = None
RANKS = ""
DISCRETE = False


def supported_tails(x: float, lowest: float, highest: float, parameters: Any) -> Tails:
    """A distribution's tails, anywhere on the line."""
    x = np.floor(x) if DISCRETE else x
    if x < lowest or (x == lowest and not DISCRETE) or x == -math.inf:
        return -math.inf, 0.0
    if x >= highest:
        return 0.0, -math.inf
    return tails(x, *parameters)


def mass_loop(
    n: int, at: Pointer, weight: Pointer, code: Pointer, values: Pointer, out: Pointer, rng: int
) -> None:
    """As `term_loop`, for ± the log of the mass between the bounds. The sign comes first."""
    total = out[0]
    for i in range(n):
        given = arguments(shift(code, at[i]), values, RANKS)
        sign, lower, upper, lowest, highest = given[:5]
        lower = np.ceil(lower) - 1.0 if DISCRETE else lower
        left = function(lower, lowest, highest, given[5:])
        right = function(upper, lowest, highest, given[5:])
        # Subtract in the tail where the probabilities are small.
        larger, smaller = (left[1], right[1]) if left[1] < right[0] else (right[0], left[0])
        mass = larger + log_complement(smaller - larger)
        out[1 + i] = sign * mass if mass > -math.inf else -math.inf
        total += weight[i] * out[1 + i]
    out[0] = total


def confined_loop(
    n: int, at: Pointer, weight: Pointer, code: Pointer, values: Pointer, out: Pointer, rng: int
) -> None:
    """Draw between the bounds: by rejection if that is quick, else by inverting a tail."""
    for i in range(n):
        given = arguments(shift(code, at[i] + 1), values, RANKS)
        lower, upper, lowest, highest = given[:4]
        x = math.nan
        for _ in range(_MOST_REJECTIONS):
            x = draw(rng, *given[4:])
            if lower <= x <= upper:
                break
        if x < lower or x > upper:
            low = np.ceil(lower) - 1.0 if DISCRETE else lower
            left = function(low, lowest, highest, given[4:])
            right = function(upper, lowest, highest, given[4:])
            above = left[1] < right[0]
            larger, smaller = (left[1], right[1]) if above else (right[0], left[0])
            level = larger + math.log1p(random.uniform(rng) * math.expm1(smaller - larger))
            low, x = max(low, lowest - 1.0), min(upper, highest)
            for _ in range(_MOST_BISECTIONS):
                middle = _between(low, x)
                if not x - low > 1e-12 * abs(middle) or (DISCRETE and x - low < 0.5):
                    break
                found = function(middle, lowest, highest, given[4:])
                if found[1] <= level if above else found[0] >= level:
                    x = middle
                else:
                    low = middle
            x = np.floor(x) if DISCRETE else x
        values[code[at[i]]] = x


@inline
def _between(low: float, high: float) -> float:
    if high == math.inf:
        return low + 1.0 + abs(low)
    return high - 1.0 - abs(high) if low == -math.inf else 0.5 * (low + high)


@inline
def start_within(
    rng: int,
    out: Floats,
    centre: Floats,
    lower: float,
    upper: float,
    spread: float,
    whole: float,
    bounded: float,
) -> None:
    """A dispersed value inside the limits, that owes nothing to how vague a prior is."""
    lower, upper = min(lower, upper), max(lower, upper)  # a constraint that is not yet met
    width = upper - lower
    for k in range(len(out)):
        z = random.normal(rng)
        x = centre[k] + spread * z
        # A far bound, as in dflat() T(-1000, b), says nothing of where the node is likely to be.
        gap = min(abs(centre[k] - lower), abs(centre[k] - upper))
        vague = bounded != 0.0 and width > 50.0 * (gap + max(spread, 1.0))
        if width < math.inf and not (vague or lower < centre[k] < upper):
            x = lower + width / (1.0 + math.exp(-z * min(spread, 3.0)))
        elif not lower < x < upper or gap == 0.0:
            distance = math.exp(z * min(spread, 1.0)) * max(spread, 1.0)
            distance = min(distance, width * random.uniform(rng))
            x = lower + distance if x - lower < upper - x else upper - distance
        out[k] = np.floor(x + 0.5) if whole else x
