"""Special functions for compiled code."""

import math

from glmmkit.numerics.elementary import LOG_2PI
from glmmkit.numerics.jit import subroutine


@subroutine
def digammas(x: float) -> tuple[float, float]:
    """The first two derivatives of log Γ at x > 0, by recurrence up to Stirling's series."""
    first = second = 0.0
    while x < 12.0:
        first -= 1.0 / x
        second += 1.0 / (x * x)
        x += 1.0
    t = 1.0 / (x * x)
    first += math.log(x) - 0.5 / x
    first -= t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t * (1 / 240 - t / 132))))
    second += 0.5 * t
    second += (1.0 + t * (1 / 6 - t * (1 / 30 - t * (1 / 42 - t * (1 / 30 - t * 5 / 66))))) / x
    return first, second


@subroutine
def log_normal_cdf(x: float) -> tuple[float, float]:
    """log Φ(x) and its derivative φ(x)/Φ(x), accurate far into both tails."""
    log_density = -0.5 * (x * x + LOG_2PI)
    if x < -30.0:  # erfc is about to underflow: use the asymptotic series of Mills' ratio
        t = 1.0 / (x * x)
        ratio = -x / (1.0 - t * (1.0 - 3 * t * (1.0 - 5 * t * (1.0 - 7 * t * (1.0 - 9 * t)))))
        return log_density - math.log(ratio), ratio
    tail = 0.5 * math.erfc(abs(x) * math.sqrt(0.5))
    value = math.log(tail) if x < 0.0 else math.log1p(-tail)
    return value, math.exp(log_density - value)
