"""Linear mixed models: their likelihood as an objective, its maximum by scoring, and the record."""

import math
from functools import partial

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.errors import InputError
from glmmkit.latent.gaussian import cross_products, gaussian_work, marginal, weighting_of
from glmmkit.latent.layout import identity_entries, layout_of
from glmmkit.likelihood import reporting
from glmmkit.likelihood.ascent import MAX_ITERATIONS, Outcome, Search, begin, climb
from glmmkit.likelihood.cone import settle
from glmmkit.likelihood.curvature import Curvature, face_at, observed_curvature
from glmmkit.likelihood.options import Iteration
from glmmkit.model.design import Design
from glmmkit.model.estimates import Deferred, Effects, Estimates, Status


class Linear:
    """The likelihood of θ = (σ², Σ), with the fixed effects at their best."""

    def __init__(self, design: Design, reml: bool) -> None:
        self.design, self.layout = design, layout_of(design)
        self.sums = cross_products(design, self.layout, reml)
        self.work = gaussian_work(self.layout, self.sums)
        self.blocks = np.append(1, self.layout.blocks)
        self._information = np.empty((len(self.layout.entries) + 1,) * 2)
        self._squares = float(self.sums.xx[-1, -1])
        self._explained = float(self.sums.shift @ self.sums.shift) * len(design.y)
        if self._squares <= 1e-28 * self._explained * design.size[0]:
            raise InputError("the fixed effects fit the response exactly, so no variance is left")
        self.noise = 0.0

    def start(self, ratio: float = 1.0) -> Floats:
        """The least-squares variance, shared between the effects and the residual in this ratio."""
        total = self._squares / self.sums.freedom / (1.0 + ratio * bool(len(self.layout.z)))
        weight = weighting_of(self.design).mean_weight
        each = total * ratio / (weight * max(len(self.layout.z), 1))
        return np.append(total, each * identity_entries(self.layout))

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        value = marginal(self.layout, self.sums, self.work, theta, score, self._information)
        if not math.isnan(value):  # the residual sum of squares is a difference
            self.noise = 1e-14 * (self._squares / theta[0] + abs(value))
        return value

    def inform(self, out: Floats) -> None:
        out[:] = self._information


def fit_linear(design: Design, reml: bool, iteration: Iteration) -> Estimates:
    objective = Linear(design, reml)
    search = begin(
        objective.start(),
        objective.blocks,
        secants=iteration.accelerate,
        tolerance=iteration.tolerance,
        max_iterations=iteration.max_iterations or MAX_ITERATIONS,
    )
    outcome = climb(objective, search)
    state = search.state[0]
    converged = outcome == Outcome.CONVERGED or state["gain"] < max(100 * objective.noise, 1e-6)
    information = "expected" if len(design.groupings) < 2 else "average"
    description = f"Fisher scoring on the {information} information"
    return linear_estimates(
        objective, search, search.path[: state["iterations"] + 1], converged, description
    )


def linear_estimates(
    objective: Linear, search: Search, path: Floats, converged: bool, description: str
) -> Estimates:
    """The record of a fit that ended at `search.trial`, where the objective was last evaluated."""
    design, layout, schur = objective.design, objective.layout, objective.work.schur
    theta, p = search.trial, len(schur) - 1
    sigma2 = float(theta[0])
    to_user = reporting.coefficient_map(design)
    root_inverse = np.linalg.inv(np.tril(schur[:p, :p]))
    gamma = objective.sums.shift + schur[p, :p] @ root_inverse
    spread = root_inverse @ to_user.T
    settle(search.cone, theta, search.information)
    boundary = bool((search.cone.ranks < objective.blocks).any())
    whole = np.concatenate([gamma, theta])
    theta[0] = sigma2  # the likelihood can be evaluated only near a zero residual variance
    scales = Deferred(partial(reporting.reported, design, layout, whole, False))

    def covariance() -> Floats:
        face = face_at(search.cone, theta, search.score, search.information)
        variances = observed_curvature(objective, theta, search.information, face)
        joint = np.zeros((len(whole), len(whole)))
        joint[:p, :p], joint[p:, p:] = sigma2 * root_inverse.T @ root_inverse, variances.covariance
        flat = np.pad(variances.flat, ((0, 0), (p, 0)))
        return reporting.reported_covariance(scales()[1], Curvature(joint, flat, None))

    def effects() -> tuple[Effects, ...]:
        sums, work, k = objective.sums._replace(floor=0.0), objective.work, len(theta)
        marginal(layout, sums, work, theta, np.empty(k), np.empty((k, k)))
        root = math.sqrt(sigma2) * work.root
        return reporting.predicted_effects(
            design, layout, root, work.inverse, work.border[p], work.border[:p]
        )

    status = Status.BOUNDARY if boundary else Status.CONVERGED
    return Estimates(
        status=status if converged else Status.NOT_CONVERGED,
        iterations=len(path) - 1,
        description=description,
        coefficients=to_user @ gamma,
        coefficient_covariance=sigma2 * spread.T @ spread,
        values=Deferred(lambda: scales()[0]),
        covariance=Deferred(covariance),
        effects=Deferred(effects),
        loglik=float(path[-1, 0]),
        reml=objective.sums.restricted,
        history=Deferred(partial(reporting.path_history, design, layout, path, False)),
    )
