"""Laplace's approximation to the marginal likelihood, with its exact score.

l(θ) = h(û) - log|H|/2. The score follows θ through û and through the weights in H, by one backward
pass over the selected inverse. With no random effects l is the likelihood itself, and the
information below is Newton's.
"""

import math
from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.latent import products, variance
from glmmkit.latent.mode import (
    ETA,
    Latent,
    add_random_part,
    find_mode,
    latent_of,
    pull_on_effects,
    restart,
)
from glmmkit.latent.variance import VarianceWork, variance_work
from glmmkit.model.design import Design
from glmmkit.model.families.inflation import Slope
from glmmkit.numerics import dense
from glmmkit.numerics.bound import Bound
from glmmkit.numerics.cholesky import invert_selected, solve_lower, solve_upper
from glmmkit.numerics.jit import kernel

# For the channels η, ζ and φ: the rows of `Slope` with their first and their second derivatives.
FIRST = (int(Slope.ETA), int(Slope.ZETA), int(Slope.PHI))
SECOND = (
    (int(Slope.ETA_ETA), int(Slope.ETA_ZETA), int(Slope.ETA_PHI)),
    (int(Slope.ETA_ZETA), int(Slope.ZETA_ZETA), int(Slope.ZETA_PHI)),
    (int(Slope.ETA_PHI), int(Slope.ZETA_PHI), int(Slope.PHI_PHI)),
)


class ScoreWork(NamedTuple):
    inverse: Floats
    spread: Floats  # twice the derivative of l in each row's l_ηη: the variance of its η
    moved: Floats  # ZΛ shift
    shift: Floats  # H⁻¹ times the derivative of -log|H|/2 in û
    border: Floats  # L⁻¹ times the curvature between u and the parameters before Ψ
    block: Floats
    variance: VarianceWork


class Extra(NamedTuple):
    """The derivatives of a term added to l, such as quadrature's, at fixed û and W."""

    direct: Floats  # (channels, rows), per observation
    spread: Floats
    relative: Floats  # in Δ


_NOTHING = Extra(np.empty((3, 0)), np.empty(0), np.empty(0))


class Laplace:
    """The objective that the better integrators build on. It keeps the last mode."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.latent = latent = latent_of(design)
        layout, x = latent.layout, latent.predictors.x
        spread, moved = np.empty((2, x.shape[1]))
        self.work = ScoreWork(
            np.empty(layout.pattern.entries),
            spread,
            moved,
            np.empty(layout.pattern.size),
            np.empty((len(x), layout.pattern.size)),
            np.empty((len(x), min(x.shape[1], products.ROW_BLOCK))),
            variance_work(layout, 0),
        )
        state = np.empty((len(x) + len(layout.entries) + 2, len(x) + len(layout.entries)))
        self._theta, self._score, self._information = state[0], state[1], state[2:]
        self._find_mode = Bound(find_mode, latent, self._theta)
        self._fill_score = Bound(_score, latent, self.work, _NOTHING, self._score)
        self._fill_information = Bound(_information, latent, self.work, self._information)

    @property
    def description(self) -> str:
        return "Laplace's approximation" if self.design.groupings else "exact likelihood"

    @property
    def noise(self) -> float:
        """The rounding error in a value: its terms can be far larger than their sum."""
        return 1e-14 * (abs(self.latent.mode.constant.item(0)) + 10 * len(self.design.y))

    def at_mode(self, theta: Floats, nearby: bool = False) -> float:
        self._theta[:] = theta
        value = self._find_mode.run(nearby)
        if math.isnan(value):
            restart(self.latent, self.design.family.start(self.design.y, self.design.size))
        return value

    def score_with(self, extra: Extra, out: Floats) -> None:
        """Fill the score, at the last mode, of l and a term added to it."""
        _score(self.latent, self.work, extra, out)

    def evaluate(self, theta: Floats, score: Floats, nearby: bool = False) -> float:
        value = self.at_mode(theta, nearby)
        if math.isnan(value):
            return value
        value += self._fill_score.run()
        score[:] = self._score
        return self.evaluate(theta, score) if self.work.variance.moved[0] else value

    def inform(self, out: Floats) -> None:
        """Fill the information of the linear model that matches the data at the last mode."""
        self._fill_information.run()
        out[:] = self._information


@kernel(allocates=False)
def _score(latent: Latent, work: ScoreWork, extra: Extra, out: Floats) -> float:
    """Fill the score, and return what the mode's last, untaken step would add to l."""
    layout, rows, predictors, mode = latent
    slopes, by_row, bounds, shift = mode.slopes, mode.spare_rows, predictors.bounds, work.shift
    invert_selected(layout.pattern, mode.factor, work.inverse)
    products.row_variances(layout, mode.root, work.inverse, mode.spare_cells, work.spread)
    dense.add_multiple(1.0, extra.spread, work.spread)
    for i in range(len(by_row)):
        by_row[i] = 0.5 * work.spread[i] * slopes[ETA + 2, i]
    dense.add_multiple(1.0, extra.direct[0], by_row)
    pull_on_effects(latent, by_row, rows.frequency, shift)
    remaining = dense.dot(shift, mode.step)
    dense.add_multiple(1.0, mode.gradient, shift)
    solve_lower(layout.pattern, mode.factor, shift)
    solve_upper(layout.pattern, mode.factor, shift)
    dense.fill(work.moved, 0.0)
    add_random_part(latent, shift, work.moved)

    for channel in range(3):
        if bounds[channel] == bounds[channel + 1]:
            continue
        own = FIRST[channel]
        first, second, third = slopes[own], slopes[own + 1], slopes[own + 2]
        for i in range(len(by_row)):
            by_row[i] = first[i] + work.moved[i] * second[i] + 0.5 * work.spread[i] * third[i]
        dense.add_multiple(1.0, extra.direct[channel], by_row)
        for i in range(len(by_row)):
            by_row[i] *= rows.frequency[i]
        for j in range(bounds[channel], bounds[channel + 1]):
            out[j] = dense.dot(by_row, predictors.x[j])
    for j in range(bounds[2], bounds[3]):
        out[j] = (out[j] + mode.constant[1]) * (mode.phi[0] if predictors.log_phi else 1.0)

    variance.relative_score(layout, work.inverse, work.border[:0], mode.u, shift, work.variance)
    variance.adjust_floors(layout, mode.root, work.variance, mode.floors)
    dense.add_multiple(1.0, extra.relative, work.variance.score[1:])
    variance.set_jacobian(layout, mode.root, 1.0, work.variance)
    variance.absolute_score(work.variance, out[bounds[3] :])
    return remaining


@kernel(allocates=False)
def _information(latent: Latent, work: ScoreWork, out: Floats) -> None:
    """The curvature of h with u profiled out, beside the scoring information for Ψ."""
    layout, rows, predictors, mode = latent
    x, bounds, weight = predictors.x, predictors.bounds, mode.spare_rows
    for j in range(len(out)):
        dense.fill(out[j], 0.0)
    for channel in range(3):
        these = slice(bounds[channel], bounds[channel + 1])
        for other in range(channel + 1):
            if bounds[channel] == bounds[channel + 1] or bounds[other] == bounds[other + 1]:
                continue
            second, those = (
                mode.slopes[SECOND[channel][other]],
                slice(bounds[other], bounds[other + 1]),
            )
            for i in range(len(weight)):
                weight[i] = -rows.frequency[i] * second[i]
            products.add_weighted_products(
                x[these], x[those], weight, work.block, out[these, those]
            )
        for j in range(bounds[channel], bounds[channel + 1]):
            for i in range(len(weight)):
                weight[i] = -rows.frequency[i] * mode.slopes[SECOND[channel][0], i]
            pull_on_effects(latent, x[j], weight, work.border[j])
            solve_lower(layout.pattern, mode.factor, work.border[j])
    border = work.border[:, : layout.pattern.size]
    dense.add_products(-1.0, border, border, out[:, : bounds[3]])
    for j in range(bounds[2], bounds[3]):
        # Far from the optimum the curvature in φ may have either sign: its size sets the step.
        out[j, j] = abs(out[j, j] - mode.constant[2])
        scale = mode.phi[0] if predictors.log_phi else 1.0
        for k in range(j + 1):
            out[j, k] *= scale
        out[j, j] *= scale
    for j in range(bounds[3]):
        for k in range(j):
            out[k, j] = out[j, k]
    variance.relative_information(layout, mode.factor, work.border[:0], mode.u, 0.0, work.variance)
    variance.absolute_information(work.variance, len(layout.entries), out)
