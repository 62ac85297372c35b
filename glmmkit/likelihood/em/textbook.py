"""Laird and Ware's M-step, and the plain iteration of it, compiled because it takes many steps."""

import math

import numpy as np

from glmmkit import progress
from glmmkit.arrays import Floats
from glmmkit.latent.gaussian import CrossProducts, GaussianWork, marginal, weighting_of
from glmmkit.latent.layout import Layout
from glmmkit.likelihood.ascent import Search, propose
from glmmkit.likelihood.cone import confine
from glmmkit.likelihood.em.iterate import MAX_ITERATIONS
from glmmkit.likelihood.linear import Linear
from glmmkit.likelihood.options import Iteration
from glmmkit.numerics import dense
from glmmkit.numerics.jit import kernel

_ENTRIES_PER_CALL = 2_000_000  # of the factor, between returns to Python


@kernel(allocates=False)
def average(layout: Layout, score: Floats, root: Floats, out: Floats) -> None:
    """The entries of Λ mean E(uu') Λ'. The relative score is half of Σ (E(uu') - I) over levels."""
    entries = layout.entries
    for k in range(len(entries)):
        a, b = entries[k, 0], entries[k, 1]
        out[k] = dense.dot(root[a], root[b])
        for other in range(len(entries)):
            c, d = entries[other, 0], entries[other, 1]
            excess = score[other + 1] / (layout.first[c + 1] - layout.first[c])
            out[k] += excess * (root[a, c] * root[b, d] + root[a, d] * root[b, c])


@kernel(allocates=False)
def _iterate(
    layout: Layout,
    sums: CrossProducts,
    work: GaussianWork,
    search: Search,
    state: Floats,
    rows: float,
    path: Floats,
) -> int:
    """Fill `path` from θ = state[0], and return the step that arrives or fails, or -1 for none.

    The other rows of `state` take the score and the information. The search leaves out a known σ².
    """
    theta, score, information = state[0], state[1], state[2:]
    held = len(theta) - len(search.trial)
    for step in range(len(path)):
        value = marginal(layout, sums, work, theta, score, information)
        for k in range(len(search.trial)):
            search.trial[k] = path[step, k + 1] = theta[k + held]
            search.score[k] = score[k + held]
            dense.copy(information[k + held][held:], search.information[k])
        path[step, 0] = value
        if math.isnan(value):
            return step
        gain = propose(search, 0)
        if gain < 0:
            gain = confine(search.cone, search.lower, search.trial, search.score, search.step)
        if gain < search.tolerance:
            return step
        sigma2 = theta[0]
        average(layout, work.variance.score, work.root, theta[1:])
        for k in range(len(layout.entries)):
            a, b = layout.entries[k, 0], layout.entries[k, 1]
            theta[k + 1] = sigma2 * (theta[k + 1] - (work.floors[a] if a == b else 0.0))
        theta[0] += 0.0 if held else 2.0 * sigma2 * sigma2 * score[0] / rows
    return -1


def iterate_plainly(objective: Linear, search: Search, iteration: Iteration) -> tuple[Floats, bool]:
    """From `search.trial`: the path of (value, θ), and whether it ends at the optimum."""
    layout, size = objective.layout, len(objective.layout.entries) + 1
    state, rows = np.ones((size + 2, size)), weighting_of(objective.design).rows
    state[0, size - len(search.trial) :] = search.trial
    path = np.empty(((iteration.max_iterations or MAX_ITERATIONS) + 1, len(search.trial) + 1))
    batch = max(_ENTRIES_PER_CALL // (layout.pattern.entries + objective.sums.zx.size + 100), 1)
    for first in range(0, len(path), batch):
        part = path[first : first + batch]
        last = _iterate(layout, objective.sums, objective.work, search, state, rows, part)
        if last >= 0:
            return path[: first + last + 1].copy(), not math.isnan(part[last, 0])
        progress.report("EM", first + len(part))
    return path, False
