"""Generalised linear mixed models by scoring, and the record of any fit of one."""

import math
from functools import partial

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.errors import InputError
from glmmkit.likelihood import reporting
from glmmkit.likelihood.ascent import Objective, Search
from glmmkit.likelihood.cone import settle
from glmmkit.likelihood.curvature import Curvature, face_at, observed_curvature
from glmmkit.likelihood.integration import Climber, maximise, starting_point
from glmmkit.likelihood.laplace import Laplace
from glmmkit.likelihood.options import Iteration
from glmmkit.likelihood.separation import Runaway, find_runaway
from glmmkit.model.design import Design
from glmmkit.model.estimates import Deferred, Effects, Estimates, Status
from glmmkit.numerics.cholesky import solve_upper

_CONFIRMED_GAIN = 1e-7  # what a step on the observed information may still promise


def fit_generalised(design: Design, quadrature: int | None, iteration: Iteration) -> Estimates:
    laplace = Laplace(design)
    climber = Climber(laplace, iteration)
    objective, search, converged, notes = maximise(climber, starting_point(laplace), quadrature)
    if not climber.paths:
        raise InputError("the likelihood overflows at the start; is an offset on the wrong scale?")
    # Scoring judged by its own information. The observed one must agree that this is a maximum.
    for attempt in range(4):
        curvature, runaway = examine(laplace, objective, search)
        step = curvature.covariance @ search.score
        at_top = curvature.uphill is None and not 0.5 * step @ search.score > max(
            _CONFIRMED_GAIN, 100 * objective.noise, iteration.tolerance
        )
        if at_top or attempt == 3 or not converged:
            break
        onward = search.trial + (step if curvature.uphill is None else 0.3 * curvature.uphill)
        settle(search.cone, onward, search.information)
        search, converged = climber.run(objective, onward)
    information = "Fisher scoring" if design.groupings else "Newton-Raphson"
    estimates = generalised_estimates(
        laplace, search, curvature, runaway, np.concatenate(climber.paths), converged and at_top
    )
    estimates.description = f"{information}; {objective.description}"
    estimates.notes += notes
    return estimates


def examine(
    laplace: Laplace, objective: Objective, search: Search
) -> tuple[Curvature, Runaway | None]:
    """Settle `search.trial` on its face, and find the observed curvature along that."""
    point, cone = search.trial, search.cone
    runaway = find_runaway(laplace.latent)
    settle(cone, point, search.information)
    face = face_at(cone, point, search.score, search.information, free_directions(search, runaway))
    differenced = objective if laplace.design.groupings else None
    return observed_curvature(differenced, point, search.information, face), runaway


def free_directions(search: Search, runaway: Runaway | None) -> Floats | None:
    if runaway is None:
        return None
    free, count = search.cone.free, runaway.bounded.shape[1]
    return np.concatenate(
        [np.pad(runaway.bounded, ((0, 0), (0, free - count))), np.eye(free)[count:]]
    )


def generalised_estimates(
    laplace: Laplace,
    search: Search,
    curvature: Curvature,
    runaway: Runaway | None,
    path: Floats,
    converged: bool,
) -> Estimates:
    """The record of a fit that has settled at `search.trial`. The caller describes its method."""
    design, theta = laplace.design, search.trial
    layout, log_phi = laplace.latent.layout, laplace.latent.predictors.log_phi
    to_user = reporting.coefficient_map(design)
    count = len(to_user)
    status = Status.BOUNDARY if (search.cone.ranks < search.cone.blocks).any() else Status.CONVERGED
    unbounded = None
    if runaway is not None:
        status = Status.BOUNDARY if runaway.perfect_rows is None else Status.SEPARATED
        reach = np.abs(to_user @ runaway.unbounded.T).max(axis=1)
        unbounded = reach > 1e-7 * np.linalg.norm(to_user, axis=1)

    def scales() -> tuple[Floats, Floats]:
        values, jacobian = reporting.reported(design, layout, theta, log_phi)
        if unbounded is not None:
            values[:count][unbounded] = np.copysign(math.inf, values[:count][unbounded])
            jacobian[:count][unbounded] = np.nan
        return values, jacobian

    both = Deferred(scales)
    covariance = Deferred(lambda: reporting.reported_covariance(both()[1], curvature))
    leading = to_user @ curvature.covariance[:count, :count] @ to_user.T
    return Estimates(
        status=status if converged else Status.NOT_CONVERGED,
        iterations=len(path) - 1,
        description="",
        coefficients=to_user @ theta[:count],
        coefficient_covariance=covariance()[:count, :count] if len(curvature.flat) else leading,
        values=Deferred(lambda: both()[0]),
        covariance=covariance,
        effects=Deferred(partial(_conditional_modes, laplace, theta, curvature.axes)),
        loglik=float(path[-1, 0]),
        history=Deferred(partial(reporting.path_history, design, layout, path, log_phi)),
        unbounded=unbounded,
        perfect_rows=runaway.perfect_rows if runaway else None,
    )


def _conditional_modes(laplace: Laplace, theta: Floats, axes: Floats) -> tuple[Effects, ...]:
    laplace.latent = laplace.latent._replace(mode=laplace.latent.mode._replace(floor=0.0))
    laplace.evaluate(theta, np.empty(len(theta)))
    laplace.inform(np.empty((len(theta), len(theta))))
    layout, mode, sensitivity = laplace.latent.layout, laplace.latent.mode, laplace.work.border
    for row in sensitivity:  # now -dû/dθ
        solve_upper(layout.pattern, mode.factor, row)
    loadings = axes[:, : len(sensitivity)] @ sensitivity
    return reporting.predicted_effects(
        laplace.design, layout, mode.root, laplace.work.inverse, mode.u, loadings
    )
