"""Scoring with a line search: the one optimiser behind every `fisher` fit.

An objective gives its value, its exact score and an information matrix. Convergence is judged by
the log-likelihood that a step is predicted to gain, which no choice of units can change.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from glmmkit import progress
from glmmkit.arrays import Floats, Ints
from glmmkit.likelihood.cone import Cone, cone_of, confine, newton_step
from glmmkit.likelihood.options import TOLERANCE
from glmmkit.numerics import dense
from glmmkit.numerics.bound import Bound
from glmmkit.numerics.jit import kernel, subroutine

_REMEMBERED_STEPS = 8


class Outcome(IntEnum):
    TRY = 0
    CONVERGED = 1
    STALLED = 2  # no step, however short, went uphill
    EXHAUSTED = 3
    OUTSIDE = 4  # the step must be confined to the cone before it is tried


_STATE = np.dtype(
    [
        ("evaluated", np.bool_),
        ("iterations", np.int64),
        ("value", np.float64),  # at `point`
        ("gain", np.float64),  # predicted for the whole step
        ("length", np.float64),  # the share of the step being tried
    ],
    align=True,
)


class Search(NamedTuple):
    trial: Floats
    score: Floats  # at `trial`, written by the objective
    information: Floats  # likewise
    point: Floats  # the best so far
    point_score: Floats
    step: Floats
    curvature: Floats  # the information, corrected by the secants
    lower: Floats  # its Cholesky factor
    # By age: a step s, the fall in the score along it, and s'Is with the information at its start.
    past_steps: Floats
    past_falls: Floats
    past_sizes: Floats
    path: Floats  # (iterations, 1 + parameters): the value and the point
    state: NDArray[Any]
    cone: Cone
    tolerance: float


def begin(
    start: Floats,
    blocks: Ints,
    *,
    secants: bool = True,
    tolerance: float = TOLERANCE,
    max_iterations: int = 0,
) -> Search:
    """A search from `start`. Without `secants` its steps are those of textbook scoring."""
    size, remembered = len(start), _REMEMBERED_STEPS * secants
    trial, score, point, point_score, step = np.zeros((5, size))
    information, curvature, lower = np.zeros((3, size, size))
    past_steps, past_falls = np.zeros((2, remembered, size))
    trial[:] = start
    return Search(
        trial,
        score,
        information,
        point,
        point_score,
        step,
        curvature,
        lower,
        past_steps,
        past_falls,
        np.zeros(remembered),
        np.empty((max_iterations + 1, size + 1)),
        np.zeros(1, _STATE),
        cone_of(size, blocks),
        tolerance,
    )


class Objective(Protocol):
    @property
    def noise(self) -> float:
        """The rounding error in the last value."""

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        """The log-likelihood, or NaN; `nearby` promises that θ is next to the last one."""

    def inform(self, out: Floats) -> None:
        """Write an information matrix for the last θ."""


def climb(objective: Objective, search: Search) -> Outcome:
    """Run the search to its end, leaving the objective at `search.point`."""
    outcome, evaluations, judge = 0, 0, Bound(judge_trial, search)
    while not outcome:
        value = objective.evaluate(search.trial, search.score)
        if not math.isnan(value):
            objective.inform(search.information)
        outcome = judge.run(value, objective.noise)
        if outcome == Outcome.OUTSIDE:
            outcome = launch_step(search, _confine(search))
        evaluations += 1
        progress.report("Fisher scoring", evaluations)
    if outcome == Outcome.STALLED and search.state["evaluated"][0]:
        search.trial[:] = search.point
        objective.evaluate(search.trial, search.score)
        objective.inform(search.information)
    return Outcome(outcome)


@subroutine
def _factorise(search: Search) -> None:
    """Factorise the curvature, first adding to its diagonal what makes it positive definite."""
    size, curvature, lower = len(search.point), search.curvature, search.lower
    ridge = 1e-14
    while ridge < 1e20:
        for i in range(size):
            dense.copy(curvature[i], lower[i])
            lower[i, i] += ridge * abs(curvature[i, i]) + 1e-200
        if dense.cholesky(lower, size):
            break
        ridge *= 8.0
    for i in range(size if ridge > 1e-14 else 0):
        curvature[i, i] += 2.0 * ridge * abs(curvature[i, i])


@subroutine
def _quadratic(matrix: Floats, x: Floats, product: Floats) -> float:
    for i in range(len(x)):
        product[i] = dense.dot(matrix[i], x)
    return dense.dot(product, x)


@subroutine
def _apply_secants(search: Search, iterations: int) -> None:
    """Damped BFGS updates of the information by recent steps, oldest first (Powell 1978).

    They make scoring converge faster than linearly. A step is used only while the information
    along it is much what it was, so that distant points do not mislead.
    """
    remembered, curvature, product = len(search.past_sizes), search.curvature, search.step
    for iteration in range(max(iterations - remembered, 0), iterations):
        age = iteration % remembered
        step, fall = search.past_steps[age], search.past_falls[age]
        if not 0.6 < _quadratic(search.information, step, product) / search.past_sizes[age] < 1.6:
            continue
        assumed, seen = _quadratic(curvature, step, product), dense.dot(step, fall)
        if not assumed > 0.0:
            continue
        trust = 1.0 if seen > 0.2 * assumed else 0.8 * assumed / (assumed - seen)
        seen = trust * seen + (1.0 - trust) * assumed
        for i in range(len(step)):
            mixed = (trust * fall[i] + (1.0 - trust) * product[i]) / seen
            dense.add_multiple(mixed * trust, fall, curvature[i])
            dense.add_multiple(mixed * (1.0 - trust) - product[i] / assumed, product, curvature[i])


@kernel(allocates=False)
def propose(search: Search, secants: int) -> float:
    """Newton's step and its gain, using the steps of so many past iterations: see `newton_step`."""
    for i in range(len(search.point)):
        dense.copy(search.information[i], search.curvature[i])
    _factorise(search)
    if secants:
        _apply_secants(search, secants)
        _factorise(search)
    return newton_step(search.cone, search.lower, search.trial, search.score, search.step)


def _confine(search: Search) -> float:
    """Apart from `propose`, so that a fit that never meets a boundary need not compile it."""
    return confine(search.cone, search.lower, search.trial, search.score, search.step)


def predict_gain(search: Search) -> float:
    """Set `step` from `trial` and its score and information, and return what it should gain."""
    gain = propose(search, 0)
    return _confine(search) if gain < 0 else gain


@kernel(allocates=False)
def launch_step(search: Search, gain: float) -> int:
    """End the search, or set the first trial along a new step that should gain this much."""
    state, point, step = search.state[0], search.point, search.step
    state.gain = gain
    if gain < search.tolerance:
        return Outcome.CONVERGED.value
    if state.iterations == len(search.path) - 1:
        return Outcome.EXHAUSTED.value
    if len(search.past_sizes):
        size = _quadratic(search.information, step, search.trial)
        search.past_sizes[state.iterations % len(search.past_sizes)] = size
    # Free parameters are on the scale of a link, where a quadratic holds for a few units only.
    state.length = 1.0
    for i in range(search.cone.free):
        state.length = min(state.length, (3.0 + abs(point[i])) / abs(step[i]))
    for i in range(len(point)):
        search.trial[i] = point[i] + state.length * step[i]
    return Outcome.TRY.value


@kernel(allocates=False)
def judge_trial(search: Search, value: float, noise: float) -> int:
    """Take the objective's `value` at `trial`, good to within `noise`: accept it, or go back."""
    state, point, step = search.state[0], search.point, search.step
    remembered = len(search.past_sizes)
    usable = math.isfinite(value + dense.dot(search.score, search.score))
    if not state.evaluated and not usable:
        return Outcome.STALLED.value
    promised = state.length * dense.dot(search.point_score, step)
    if state.evaluated and not (usable and value >= state.value + 0.01 * promised - noise):
        # Go to the top of the parabola through both values and the slope, within limits.
        top = 0.5 * promised / (promised + state.value - value) if usable else 0.5
        state.length *= min(max(top, 0.1), 0.5)
        if not (state.length > 1e-12 and promised > 1e-3 * noise):
            return Outcome.STALLED.value
        for i in range(len(point)):
            search.trial[i] = point[i] + state.length * step[i]
        return Outcome.TRY.value
    if state.evaluated and remembered:
        age = state.iterations % remembered
        for i in range(len(point)):
            search.past_steps[age, i] = search.trial[i] - point[i]
            search.past_falls[age, i] = search.point_score[i] - search.score[i]
        search.past_sizes[age] *= state.length**2
    state.iterations += state.evaluated
    state.evaluated, state.value = True, value
    dense.copy(search.trial, point)
    dense.copy(search.score, search.point_score)
    search.path[state.iterations, 0] = value
    dense.copy(point, search.path[state.iterations][1:])
    gain = propose(search, state.iterations if remembered else 0)
    return Outcome.OUTSIDE.value if gain < 0 else launch_step(search, gain)
