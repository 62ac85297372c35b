"""Linear mixed models: their likelihood as an objective, its maximum by scoring, and the record."""

import math
from functools import cached_property, partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.errors import InputError
from glmmkit.latent.gaussian import (
    cross_products,
    gaussian_work,
    least_squares,
    marginal,
    weighting_of,
)
from glmmkit.latent.layout import identity_entries, layout_of
from glmmkit.likelihood import reporting
from glmmkit.likelihood.ascent import Search
from glmmkit.likelihood.climber import Climber
from glmmkit.likelihood.cone import settle
from glmmkit.likelihood.curvature import Curvature, Face, face_at, observed_curvature
from glmmkit.likelihood.options import Iteration
from glmmkit.likelihood.restarts import other_covariances
from glmmkit.model.design import Design
from glmmkit.model.estimates import Deferred, Effects, Estimates, Status
from glmmkit.numerics.bound import Bound

if TYPE_CHECKING:
    from glmmkit.likelihood.residual.objective import Structured


class Linear:
    """The likelihood of θ = (σ², Σ), with the fixed effects at their best."""

    def __init__(self, design: Design, reml: bool) -> None:
        self.design, self.layout, self.restricted = design, layout_of(design), reml
        self.sums = cross_products(design, self.layout, reml)
        self.work = gaussian_work(self.layout, self.sums, weighting_of(design))
        self.blocks = np.array([1, *self.layout.blocks.tolist()], np.int64)
        state = np.ones((len(self.layout.entries) + 3, len(self.layout.entries) + 1))
        self._theta, self._score, self._information = state[0], state[1], state[2:]
        self._marginal = Bound(
            marginal, self.layout, self.sums, self.work, self._theta, self._score, self._information
        )
        self._first = int(design.known_variance)  # a known σ² stays 1, and is left out of θ
        self._squares = float(self.sums.xx[-1, -1])
        self._explained = float(self.sums.shift @ self.sums.shift) * len(design.y)
        if self._squares <= 1e-28 * self._explained * design.size[0] and design.family.dispersion:
            raise InputError("the fixed effects fit the response exactly, so no variance is left")
        self.noise = 0.0

    def start(self, relative: Floats | None = None) -> Floats:
        """The least-squares variance, shared out so that Σ/σ² has the entries `relative`."""
        diagonal = [a == b for a, b in self.layout.entries.tolist()]
        entries = (
            [on / len(self.layout.z) for on in diagonal] if relative is None else relative.tolist()
        )
        sigma2 = self._squares / self.sums.freedom / (1.0 + sum(compress(entries, diagonal)))
        scale = sigma2 / weighting_of(self.design).mean_weight
        return np.array([sigma2, *[scale * entry for entry in entries]])

    def other_starts(self, search: Search) -> list[Floats]:
        boundary = settle(search.cone, search.trial.copy(), search.information)
        return [*map(self.start, other_covariances(self.design, self.layout, boundary, 1e4))]

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        self._theta[self._first :] = theta
        value = self._marginal.run()
        while self.work.variance.moved[0] and not math.isnan(value):
            value = self._marginal.run()
        score[:] = self._score[self._first :]
        if not math.isnan(value):  # the residual sum of squares is a difference
            self.noise = 1e-14 * (self._squares / self._theta.item(0) + abs(value))
        return value

    @property
    def interpolates(self) -> bool:
        """Whether σ² has collapsed at the last θ.

        If X and Z together span the rows, the likelihood has a spike of unlimited height at σ² = 0.
        That is no estimate; the maximum that users want is the one away from it.
        """
        return bool(self._theta[0] < 1e-11 * self._squares / len(self.design.y))

    def inform(self, out: Floats) -> None:
        out[:] = self._information[self._first :, self._first :]

    def coefficients(self, theta: Floats) -> tuple[Floats, Floats]:
        """γ at the θ last evaluated, and the axes A of its covariance A'A."""
        schur = self.work.schur
        gamma, axes = self.sums.shift.copy(), np.zeros((len(schur) - 1,) * 2)
        least_squares(schur, math.sqrt(self._theta[0]), gamma, axes)
        return gamma, axes

    def settled(self, theta: Floats, on_face: Floats) -> Floats:
        """The likelihood exists only near a zero σ², not at it."""
        return np.append(theta[0], on_face[1:])

    def reported(self, gamma: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """The values of `design.parameters`, and their Jacobian in (γ, θ)."""
        return reporting.reported(self.design, self.layout, np.concatenate([gamma, theta]), False)

    def theta_of(self, values: Floats) -> Floats:
        whole = reporting.theta_of(self.design, self.layout, values, False)
        return whole[len(self.sums.shift) :]

    def effects(self, theta: Floats) -> tuple[Effects, ...]:
        work, count = self.work._replace(floors=np.zeros_like(self.work.floors)), len(theta)
        marginal(self.layout, self.sums, work, theta, np.empty(count), np.empty((count, count)))
        root = math.sqrt(theta[0]) * work.root
        return reporting.predicted_effects(
            self.design, self.layout, root, work.inverse, work.border[-1], work.border[:-1]
        )


class KnownVariance(Linear):
    """The weights are precisions in themselves, so σ² is 1 and θ is Σ alone."""

    def __init__(self, design: Design, reml: bool) -> None:
        super().__init__(design, reml)
        self.blocks = self.layout.blocks

    def start(self, relative: Floats | None = None) -> Floats:
        excess = max(self._squares / max(self.sums.freedom, 1.0), 1.0)
        if relative is None:
            relative = identity_entries(self.layout) * excess / (len(self.layout.z) + 1)
        return relative / weighting_of(self.design).mean_weight

    def other_starts(self, search: Search) -> list[Floats]:
        """Studies of very unequal precision can give maxima both at and far from no variance."""
        sizes, identity = self.design.size, identity_entries(self.layout)
        spread = float(np.var(self.design.y - self.design.offset) + 1 / sizes.min())
        return [identity * v for v in (0.1 / sizes.max(), spread) if len(identity)]

    def settled(self, theta: Floats, on_face: Floats) -> Floats:
        return on_face.copy()

    def effects(self, theta: Floats) -> tuple[Effects, ...]:
        return super().effects(np.append(1.0, theta))


def linear_objective(design: Design, reml: bool) -> "Linear | Structured":
    """The likelihood of any Gaussian design."""
    if design.residual:
        from glmmkit.likelihood.residual.objective import Structured

        return Structured(design, reml)
    return (KnownVariance if design.known_variance else Linear)(design, reml)


def interpolates(objective: "Linear | Structured") -> bool:
    return isinstance(objective, Linear) and objective.interpolates


def fit_linear(design: Design, reml: bool, iteration: Iteration) -> Estimates:
    objective = linear_objective(design, reml)
    climber = Climber(objective.blocks, iteration)
    summit = climber.run(objective, objective.start())
    if iteration.accelerate and (starts := objective.other_starts(summit.search)):
        summit = climber.best_of(objective, summit, starts, lambda: not interpolates(objective))
    information = "expected" if len(design.groupings) < 2 or design.residual else "average"
    description = f"Fisher scoring on the {information} information"
    return linear_estimates(objective, summit.search, climber.path, summit.converged, description)


class _Optimum:
    """A linear model at its estimates, and what is computed there only on demand."""

    def __init__(self, objective: "Linear | Structured", search: Search) -> None:
        self.objective, self.search = objective, search
        self.gamma, self.axes = objective.coefficients(search.trial)
        theta = search.trial.copy()
        self.on_boundary = settle(search.cone, search.trial, search.information)
        self.theta = objective.settled(theta, search.trial) if self.on_boundary else theta

    @cached_property
    def scales(self) -> tuple[Floats, Floats]:
        return self.objective.reported(self.gamma, self.search.trial)

    @cached_property
    def face(self) -> Face:
        return face_at(self.search.cone, self.theta, self.search.score, self.search.information)

    @cached_property
    def curvature(self) -> Curvature:
        return observed_curvature(self.objective, self.theta, self.search.information, self.face)

    def values(self) -> Floats:
        return self.scales[0]

    def covariance(self) -> Floats:
        """Generalised least squares for the coefficients, observed information for the rest."""
        p, (axes, flat, _) = len(self.gamma), self.curvature
        joint = np.zeros((p + len(axes), p + len(self.theta)))
        joint[:p, :p], joint[p:, p:] = self.axes, axes
        curvature = Curvature(joint, np.pad(flat, ((0, 0), (p, 0))), None)
        return reporting.reported_covariance(self.scales[1], curvature)

    def coefficient_covariance_at(self, theta: Floats) -> Floats:
        self.objective.evaluate(theta, np.empty(len(theta)))
        axes = (
            self.objective.coefficients(theta)[1]
            @ reporting.coefficient_map(self.objective.design).T
        )
        return axes.T @ axes

    def covariance_slopes(self) -> Floats:
        at, step = self.coefficient_covariance_at, 5e-5
        changes = [
            at(self.theta + move) - at(self.theta - move) for move in step * self.curvature.axes
        ]
        return np.reshape(changes, (len(changes), *self.axes.shape)) / (2 * step)

    def effects(self) -> tuple[Effects, ...]:
        return self.objective.effects(self.theta)

    def history(self, path: Floats) -> dict[str, Floats]:
        p, names = len(self.gamma), [p.name for p in self.objective.design.parameters]
        values = np.array([self.objective.reported(self.gamma, row[1:])[0] for row in path])
        return {"loglik": path[:, 0], **dict(zip(names[p:], values.T[p:], strict=True))}


def linear_estimates(
    objective: "Linear | Structured",
    search: Search,
    path: Floats,
    converged: bool,
    description: str,
) -> Estimates:
    """The record of a fit that ended at `search.trial`, where the objective was last evaluated."""
    converged &= not interpolates(objective)
    design, optimum = objective.design, _Optimum(objective, search)
    to_user = reporting.coefficient_map(design)
    axes = optimum.axes @ to_user.T
    status = Status.BOUNDARY if optimum.on_boundary else Status.CONVERGED
    return Estimates(
        status=status if converged else Status.NOT_CONVERGED,
        iterations=len(path) - 1,
        description=description,
        coefficients=to_user @ optimum.gamma,
        coefficient_covariance=axes.T @ axes,
        values=Deferred(optimum.values),
        covariance=Deferred(optimum.covariance),
        effects=Deferred(optimum.effects),
        loglik=float(path[-1, 0]),
        reml=objective.restricted,
        history=Deferred(partial(optimum.history, path)),
        covariance_slopes=Deferred(optimum.covariance_slopes),
    )
