"""The mean and covariance of a few coordinates over a window of burn-in, pooled over the chains."""

from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.numerics.jit import subroutine
from glmmkit.numerics.native import Pointer


class Moments(NamedTuple):
    """`sums` is the square matrix of sums of products of (x - centre, 1)."""

    length: int
    centre: Pointer
    sums: Pointer


class Observed(NamedTuple):
    draws: float
    covariance: Floats


@subroutine
def observe(moments: Moments, x: Pointer) -> None:
    count, centre, sums = moments
    for i in range(count + 1):
        distance = x[i] - centre[i] if i < count else 1.0
        for j in range(count):
            sums[i * (count + 1) + j] += distance * (x[j] - centre[j])
        sums[i * (count + 1) + count] += distance


class MomentKeeper:
    def __init__(self, count: int) -> None:
        self.centre = np.zeros(count)
        self._sums: list[Floats] = []

    def add_chain(self) -> Moments:
        self._sums.append(np.zeros((len(self.centre) + 1,) * 2))
        return Moments(len(self.centre), self.centre, self._sums[-1])

    def take(self) -> Observed:
        """End the window, and move `centre` to its mean."""
        total = np.sum(self._sums, axis=0)
        means = total[:-1] / max(total[-1, -1], 1.0)
        self.centre += means[:, -1]
        for sums in self._sums:
            sums[:] = 0.0
        return Observed(total[-1, -1], means[:, :-1] - np.outer(means[:, -1], means[:, -1]))
