"""Whether a "vague" gamma prior on a precision drives the result.

gamma(ε, ε) has no proper limit as ε falls, so where the data allow a variance near zero the
posterior follows ε (Gelman 2006, Bayesian Analysis 1, 515-534). The draws are reweighted to a flat
prior on the standard deviation, p(τ) ∝ τ^(-3/2), to see how far the posterior would move.
"""

from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.bayes.graph import Graph
from glmmkit.bayes.graph.program import Kind

_VAGUE = 0.1  # the largest shape and rate that users mean as "no information"
_MOST_CHECKED = 20
_NOTABLE_SHIFT = 0.5  # of the median, in posterior standard deviations


class VaguePrior(NamedTuple):
    node: str
    shape: float
    rate: float
    place: str


def vague_precisions(graph: Graph) -> list[VaguePrior]:
    """The nodes with a vague gamma prior that are the precision of a normal or t distribution."""
    network = graph.network
    precisions = np.zeros(network.count, bool)
    for plate in graph.plates:
        if plate.distribution.name in ("dnorm", "dlnorm", "dt"):
            _, precision, *_ = plate.parameters.values()
            precisions |= network.producers(np.unique(precision.first))
    is_precision = network.upstream(precisions, network.kind < Kind.BIRTH)
    found = []
    for plate in graph.plates:
        if plate.distribution.name != "dgamma" or plate.bounds or len(plate.nodes) > _MOST_CHECKED:
            continue
        operands = [operand.first for operand in plate.parameters.values()]
        for node, *cells in zip(*np.broadcast_arrays(plate.nodes, *operands), strict=True):
            is_vague = graph.known[cells].all() and graph.values[cells].max() <= _VAGUE
            if is_vague and graph.live[node] and is_precision[graph.nodes.birth[node]]:
                shape, rate = graph.values[cells]
                name = graph.name(graph.nodes.first[node])
                found.append(VaguePrior(name, shape, rate, plate.frame.place))
    return found[:_MOST_CHECKED]


def influence_note(prior: VaguePrior, precision: Floats) -> str | None:
    """What to tell the user, if the prior matters, given the draws of its node."""
    if precision.size < 400:
        return None
    tau = np.sort(precision, axis=None)[::-1].clip(1e-300)
    sd = tau**-0.5
    log_weights = prior.rate * tau - (prior.shape + 0.5) * np.log(tau)
    weights = np.exp(log_weights - log_weights.max())
    lower, median, upper = np.quantile(sd, [0.25, 0.5, 0.75])
    moved = sd[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
    if abs(moved - median) <= _NOTABLE_SHIFT * (upper - lower) / 1.349:
        return None
    is_reliable = weights.sum() ** 2 > 100 * (weights @ weights)
    other = f"about {moved:.2g}" if is_reliable else "larger" if moved > median else "smaller"
    return (
        f"{prior.place}: the dgamma({prior.shape:g}, {prior.rate:g}) prior drives the result. "
        f"1/sqrt({prior.node}) has median {median:.2g}, and would be {other} under a flat prior on "
        "that SD. Run it again with a uniform or half-normal prior on the SD."
    )
