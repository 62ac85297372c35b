"""Choosing how to integrate over the random effects, and maximising what results."""

import math
from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats, Ints
from glmmkit.errors import InputError
from glmmkit.latent.layout import identity_entries, is_nested
from glmmkit.latent.mode import link_unit
from glmmkit.likelihood.ascent import (
    MAX_ITERATIONS,
    Objective,
    Outcome,
    Search,
    begin,
    climb,
    predict_gain,
)
from glmmkit.likelihood.laplace import Laplace
from glmmkit.likelihood.options import Iteration
from glmmkit.likelihood.propagation import Propagation
from glmmkit.likelihood.quadrature import Quadrature

_LADDER = (3, 5, 7, 9, 13, 17, 23, 31, 43, 59, 81, 111, 151, 201, 271, 361)
MAX_QUADRATURE_EFFECTS = 4
MAX_POINTS = 40_000  # in the product grid
# More nodes may change the log-likelihood, and move the estimates (in standard errors), this much.
_SETTLED_VALUE, _SETTLED_MOVE = 2e-5, 2e-4
_MATERIAL_MOVE = 0.05  # standard errors, past which Laplace's error is removed


class Maximum(NamedTuple):
    objective: Laplace | Quadrature | Propagation
    search: Search
    converged: bool
    notes: list[str]


class Climber:
    """Runs the successive searches of one fit, and keeps their joint path."""

    def __init__(self, laplace: Laplace, iteration: Iteration) -> None:
        self.laplace, self.iteration = laplace, iteration
        self.blocks = cone_blocks(laplace)
        self.paths: list[Floats] = []
        self.remaining = iteration.max_iterations or 2 * MAX_ITERATIONS

    def run(
        self,
        objective: Objective,
        start: Floats,
        tolerance: float = 0.0,
        most: int = MAX_ITERATIONS,
    ) -> tuple[Search, bool]:
        search = begin(
            start,
            self.blocks,
            secants=self.iteration.accelerate and bool(self.laplace.design.groupings),
            tolerance=max(tolerance, self.iteration.tolerance),
            max_iterations=min(self.remaining, most),
        )
        outcome = climb(objective, search)
        state = search.state[0]
        if not state["evaluated"]:
            return search, False
        self.paths.append(search.path[bool(self.paths) : state["iterations"] + 1])
        self.remaining -= int(state["iterations"])
        return search, outcome == Outcome.CONVERGED or state["gain"] < max(
            100 * objective.noise, 1e-6
        )


def cone_blocks(laplace: Laplace) -> Ints:
    """The sizes of the matrices that must stay positive semi-definite: φ if it may vanish, and Ψ."""
    dispersion, blocks = laplace.design.family.dispersion, laplace.latent.layout.blocks
    return np.append(1, blocks) if dispersion and dispersion.may_vanish else blocks


def starting_point(laplace: Laplace, variance: float = 0.5) -> Floats:
    """Least squares on the link of the data, with moderate inflation, dispersion and variances."""
    design, layout = laplace.design, laplace.latent.layout
    eta = design.family.start(design.y, design.size) - design.offset
    parts = [design.fixed.basis @ eta / len(eta)]
    if design.zi is not None:
        parts.append(design.zi.basis @ (-1.0 - laplace.latent.predictors.zi_offset) / len(eta))
    if laplace.latent.predictors.log_phi:
        squares = design.size @ np.square(eta - parts[0] @ design.fixed.basis) / len(eta)
        parts.append(np.log([max(squares, 1e-20)]))
        variance *= min(squares / design.size.mean(), link_unit(design) ** 2)
    elif design.family.dispersion:
        parts.append(np.array([0.5]))
    return np.concatenate([*parts, variance / max(len(layout.z), 1) * identity_entries(layout)])


def maximise(climber: Climber, start: Floats, quadrature: int | None) -> Maximum:
    """`quadrature` is the number of nodes for each effect, or None to choose."""
    laplace = climber.laplace
    layout = laplace.latent.layout
    effects = len(layout.z)
    if quadrature == 1 or effects == 0:
        return Maximum(laplace, *climber.run(laplace, start), [])
    feasible = effects <= MAX_QUADRATURE_EFFECTS and is_nested(layout)
    if quadrature is None:
        return _by_enough_nodes(climber, start) if feasible else _by_refining(climber, start)
    if not feasible:
        raise InputError(
            f"quadrature needs one grouping factor, or nested ones, with at most "
            f"{MAX_QUADRATURE_EFFECTS} effects in all; use quadrature auto or 1"
        )
    if quadrature > _LADDER[-1] or quadrature**effects > 10 * MAX_POINTS:
        raise InputError(
            f"{quadrature} nodes for each of {effects} effect(s) is past the limit of "
            f"{_LADDER[-1]} each and {10 * MAX_POINTS:,} in all; use fewer, or quadrature auto"
        )
    objective = Quadrature(laplace, [quadrature] * effects)
    return Maximum(objective, *climber.run(objective, start), [])


def _movement(search: Search, score: Floats) -> float:
    """How far a change to this score would move the optimum, in standard errors."""
    probe = begin(search.point, search.cone.blocks, secants=False, max_iterations=0)
    probe.information[:] = search.curvature
    steps = []
    for probe.score[:] in (search.point_score, score):
        predict_gain(probe, 0)
        steps.append(probe.step.copy())
    change = steps[1] - steps[0]
    return math.sqrt(abs(change @ search.curvature @ change))


def _by_enough_nodes(climber: Climber, start: Floats) -> Maximum:
    """Add nodes, effect by effect, until neither the likelihood nor the estimates move."""
    effects = len(climber.laplace.latent.layout.z)
    objective = Quadrature(climber.laplace, [5 if effects < 3 else 3] * effects)
    search, converged = climber.run(objective, start, tolerance=0.01, most=12)
    final = False
    while True:
        before = objective.counts
        error = _add_nodes(objective, search)
        if final and objective.counts == before:
            break
        search, converged = climber.run(
            objective, search.point, most=MAX_ITERATIONS if final else 12
        )
        final = final or converged or objective.counts == before
        if not converged and climber.remaining <= 0:
            break
    if error <= 1.0:
        return Maximum(objective, search, converged, [])
    note = (
        f"Quadrature stopped at its limit of nodes; the last ones added still moved the "
        f"log-likelihood by up to {error * _SETTLED_VALUE:.1g}."
    )
    return Maximum(objective, search, converged and error * _SETTLED_VALUE < 1e-3, [note])


def _add_nodes(objective: Quadrature, search: Search) -> float:
    """Climb the ladder at `search.point`. Returns the last change, as a multiple of the allowed."""
    counts, value = objective.counts, float(search.state["value"][0])
    base, score = (
        search._replace(point_score=search.point_score.copy()),
        np.empty(len(search.point)),
    )
    worst = 0.0
    for effect in range(len(counts)):
        change = math.inf
        for more in _LADDER[_LADDER.index(counts[effect]) + 1 :]:
            finer = [*counts[:effect], more, *counts[effect + 1 :]]
            if math.prod(finer) > MAX_POINTS:
                break
            objective.use(finer)
            finer_value = objective.evaluate(search.point, score, nearby=True)
            change = abs(finer_value - value) / (_SETTLED_VALUE + objective.noise)
            change = max(change, _movement(base, score) / _SETTLED_MOVE)
            if not change > 1.0:
                break
            counts, value, base.point_score[:] = finer, finer_value, score
        worst = max(worst, change)
    objective.use(counts)
    return worst


def _by_refining(climber: Climber, start: Floats) -> Maximum:
    """Laplace's method, replaced by expectation propagation where that would move an estimate."""
    laplace = climber.laplace
    search, converged = climber.run(laplace, start)
    refined, score = Propagation(laplace), np.empty(len(start))
    if math.isnan(refined.evaluate(search.point, score)):
        note = "The error of Laplace's approximation could not be estimated here: check it by mcem."
        return Maximum(laplace, search, converged, [note])
    movement = _movement(search, score)
    if movement < _MATERIAL_MOVE:
        note = (
            f"Expectation propagation puts the error of Laplace's approximation at under "
            f"{max(movement, 0.001):.1g} standard errors."
        )
        return Maximum(laplace, search, converged, [note])
    note = f"Laplace's approximation was refined: it is about {movement:.2g} standard errors off."
    return Maximum(refined, *climber.run(refined, search.point), [note])
