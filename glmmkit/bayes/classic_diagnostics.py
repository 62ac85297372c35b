"""The convergence diagnostics that BUGS users know: Gelman-Rubin, Geweke and Raftery-Lewis.

Each takes draws of shape (chains, draws, nodes), and gives NaN where it is undefined.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, ndtri, xlogy

from glmmkit.arrays import Floats, Ints
from glmmkit.bayes.diagnostics import autocovariance


def gelman_rubin(draws: Floats) -> tuple[Floats, Floats]:
    """The potential scale reduction factor of each node, and its upper 97.5% limit.

    Gelman and Rubin (1992), with Brooks and Gelman's (1998) correction (d + 3) / (d + 1).
    """
    m, n, nodes = draws.shape
    if m < 2 or n < 2:
        return np.full(nodes, np.nan), np.full(nodes, np.nan)
    with np.errstate(all="ignore"):
        means, variances = draws.mean(axis=1), draws.var(axis=1, ddof=1)
        squares = (means - means.mean(axis=0)) ** 2
        within, between = variances.mean(axis=0), squares.sum(axis=0) / (m - 1)
        within_variance = variances.var(axis=0, ddof=1) / m
        covariance = ((variances - within) * squares).sum(axis=0) / (m * (m - 1))
        a, b = (n - 1) / n, 1 + 1 / m
        pooled = a * within + b * between
        pooled_variance = (
            a**2 * within_variance + 2 * (b * between) ** 2 / (m - 1) + 2 * a * b * covariance
        )
        correction = 1 + 2 / (2 * pooled**2 / pooled_variance + 1)
        f_quantile = fdtri(m - 1, np.minimum(2 * within**2 / within_variance, 1e12), 0.975)
        ratio = np.where(np.ptp(draws, axis=(0, 1)) > 0, b * between / within, np.nan)
        return np.sqrt(correction * (a + ratio)), np.sqrt(correction * (a + f_quantile * ratio))


def gelman_rubin_by_iteration(draws: Floats, points: int = 50) -> tuple[Ints, Floats, Floats]:
    """Run lengths, and the factor and its limit (lengths, nodes) from the later half of each."""
    total = draws.shape[1]
    lengths = np.unique(np.linspace(min(50, total), total, points).astype(np.int64))
    factors = np.array([gelman_rubin(draws[:, (length + 1) // 2 : length]) for length in lengths])
    return lengths, factors[:, 0], factors[:, 1]


def geweke(draws: Floats, first: float = 0.1, last: float = 0.5) -> Floats:
    """Geweke's (1992) z for equal means in the first and last parts of a chain: (chains, nodes)."""
    chains, length, nodes = draws.shape
    if first * length < 5:
        return np.full((chains, nodes), np.nan)
    series = draws.transpose(0, 2, 1)
    early = series[..., : int(np.ceil(first * (length - 1))) + 1]
    late = series[..., int((1 - last) * (length - 1)) :]
    with np.errstate(all="ignore"):
        variance = sum(_spectrum_at_zero(part) / part.shape[-1] for part in (early, late))
        z = (early.mean(axis=-1) - late.mean(axis=-1)) / np.sqrt(variance)
    return np.where(np.ptp(series, axis=-1) > 0, z, np.nan)


def _spectrum_at_zero(series: Floats) -> Floats:
    """From the autoregression with the least AIC, fitted by the Durbin-Levinson recursion."""
    n = series.shape[-1]
    covariance = autocovariance(series[..., None, :])
    noise = covariance[..., 0]
    coefficients = np.empty((*noise.shape, 0))
    least_aic, spectrum = n * np.log(noise), noise * n / (n - 1)
    for order in range(1, min(n - 2, int(10 * np.log10(n))) + 1):
        predicted = np.vecdot(coefficients, covariance[..., order - 1 : 0 : -1])
        partial = ((covariance[..., order] - predicted) / noise)[..., None]
        coefficients = np.concatenate(
            [coefficients - partial * coefficients[..., ::-1], partial], axis=-1
        )
        noise = noise * (1 - partial[..., 0] ** 2)
        aic = n * np.log(noise) + 2 * order
        candidate = noise * n / (n - order - 1) / (1 - coefficients.sum(axis=-1)) ** 2
        spectrum, least_aic = (
            np.where(aic < least_aic, candidate, spectrum),
            np.fmin(aic, least_aic),
        )
    return spectrum


class RunLength(NamedTuple):
    """What Raftery and Lewis' method asks of each chain and node, in kept draws."""

    burnin: Floats
    total: Floats
    independent: int  # the total if draws were independent; a shorter chain gives NaN
    dependence: Floats  # total / independent


def raftery_lewis(
    draws: Floats, quantile: float = 0.025, accuracy: float = 0.005, probability: float = 0.95
) -> RunLength:
    """The run that finds P(node <= its `quantile`) to within `accuracy`, with that `probability`.

    Raftery and Lewis (1992) thin the indicator of that event until it is a two-state Markov chain.
    """
    chains, length, nodes = draws.shape
    scale = (ndtri((1 + probability) / 2) / accuracy) ** 2
    independent = int(np.ceil(quantile * (1 - quantile) * scale))
    thin, up, down = np.full((3, chains, nodes), np.nan)
    with np.errstate(all="ignore"):
        if length >= independent:
            below = draws <= np.quantile(draws, quantile, axis=1, keepdims=True)
            for at in np.ndindex(chains, nodes):
                thin[at], up[at], down[at] = _as_markov(below[at[0], :, at[1]].astype(np.int64))
        # Burn-in ends when the chain is within 0.001 of its stationary distribution.
        steps = np.log(0.001 * (up + down) / np.maximum(up, down)) / np.log(np.abs(1 - up - down))
        burnin = thin * np.ceil(steps)
        total = burnin + thin * np.ceil((2 - up - down) * up * down * scale / (up + down) ** 3)
    return RunLength(burnin, total, independent, total / independent)


def _as_markov(states: Ints) -> tuple[float, float, float]:
    """The least thinning at which BIC prefers first order to second, and the two switch rates."""
    for thin in range(1, len(states) // 4):
        kept = states[::thin]
        triples = np.bincount(4 * kept[:-2] + 2 * kept[1:-1] + kept[2:], minlength=8)
        triples = triples.reshape(2, 2, 2)
        tables = (triples, triples.sum(axis=(0, 2)), triples.sum(axis=0), triples.sum(axis=2))
        full, middle, later, earlier = (xlogy(counts, counts).sum() for counts in tables)
        if full + middle - later - earlier < np.log(len(kept) - 2):
            pairs = np.bincount(2 * kept[:-1] + kept[1:], minlength=4)
            return thin, pairs[1] / pairs[:2].sum(), pairs[2] / pairs[2:].sum()
    return np.nan, np.nan, np.nan
