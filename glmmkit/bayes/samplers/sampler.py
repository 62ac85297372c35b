"""What a run may ask of a sampler, and what several of them share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from glmmkit.arrays import Ints
from glmmkit.bayes.tape import BURNIN, SWEEP, Chain, Tape, run
from glmmkit.numerics.jit import inline
from glmmkit.numerics.native import Packed, Pointer

_EARLY_SWEEPS = 30
_MOST_STEPS = 20


class Step(NamedTuple):
    """One chain's part of a sampler: the compiled `function(pointer to state)`."""

    function: Callable[..., None]
    state: Packed[Any]


class Claim(NamedTuple):
    cells: Ints
    sampler: str
    reason: str


class Sampler(ABC):
    @abstractmethod
    def steps(self, chains: list[Chain]) -> list[list[Step]]:
        """For each chain, at its initial values, what to run in a sweep."""

    def adapt(self, sweeps: int) -> None:  # noqa: B027
        """Learn from all chains' last `sweeps` sweeps. It is called only during burn-in."""


class _Rerun(NamedTuple):
    chain: Chain
    tape: Tape


def _rerun(address: Pointer) -> None:
    run(address[0].tape, 0, address[0].chain)


class Recompute(Sampler):
    """Brings logical nodes up to date."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape

    def steps(self, chains: list[Chain]) -> list[list[Step]]:
        return [[Step(_rerun, Packed(_Rerun(chain, self.tape)))] for chain in chains]


@inline
def tuning(chain: Chain) -> bool:
    return chain.clock[SWEEP] < chain.clock[BURNIN]


@inline
def is_early(chain: Chain) -> bool:
    """Whether the chain may still be far from the posterior, with nothing tuned."""
    return chain.clock[SWEEP] < _EARLY_SWEEPS or chain.clock[BURNIN] < _EARLY_SWEEPS


@inline
def is_settling(chain: Chain) -> bool:
    """Precisions wait while what they govern finds the data. Otherwise they would shrink to excuse
    a poor start, and leave nothing to pull the chain away from it."""
    return chain.clock[SWEEP] < min(_EARLY_SWEEPS, chain.clock[BURNIN] // 20)


@inline
def steps_out(chain: Chain) -> int:
    """A tuned slice is wide enough without stepping out, except now and then for the tails."""
    return _MOST_STEPS if is_early(chain) or chain.clock[SWEEP] % 5 == 0 else 1


@inline
def tuned(chain: Chain, width: float, wanted: float) -> float:
    """A running mean of `wanted`, which stops changing when burn-in ends."""
    if not (tuning(chain) and 0.0 < wanted < math.inf):
        return width
    return width + (0.3 if is_early(chain) else 0.03) * (wanted - width)


@inline
def freed(x: float, lower: float, upper: float) -> float:
    """The log of x's distance from its one limit, or the logit of its place between two."""
    if lower == -math.inf and upper == math.inf:
        return x
    below = 1.0 if lower == -math.inf else max(x - lower, 1e-300)
    above = 1.0 if upper == math.inf else max(upper - x, 1e-300)
    return math.log(below) - math.log(above)


@inline
def placed(free: float, lower: float, upper: float) -> tuple[float, float]:
    """The inverse of `freed`, and the log of its derivative up to a constant."""
    if upper == math.inf:
        return (free, 0.0) if lower == -math.inf else (lower + math.exp(free), free)
    if lower == -math.inf:
        return upper - math.exp(-free), -free
    odds = math.exp(-abs(free))
    margin = (upper - lower) * odds / (1.0 + odds)
    return upper - margin if free > 0.0 else lower + margin, -abs(free) - 2.0 * math.log(1.0 + odds)
