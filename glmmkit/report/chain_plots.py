"""Pictures of Markov chains. Each takes draws of (chains, draws) by name, and gives its figure."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from glmmkit.arrays import Floats
from glmmkit.bayes.classic_diagnostics import gelman_rubin_by_iteration
from glmmkit.bayes.diagnostics import autocovariance
from glmmkit.report.figures import COLOURS, panels

Draws = Mapping[str, Floats]


def plot_trace(draws: Draws, axes: Any = None) -> Figure:
    """Each chain's path."""
    figure, grid = panels(list(draws), axes, ("Draw", ""), (4.5, 1.8))
    for panel, chains in zip(grid, draws.values(), strict=True):
        for chain, colour in zip(chains, cycle(COLOURS)):
            panel.plot(np.arange(1, len(chain) + 1), chain, color=colour, lw=0.4, alpha=0.7)
        panel.margins(x=0)
    return figure


def plot_quantiles(draws: Draws, axes: Any = None) -> Figure:
    """Each chain's running median and 95% interval."""
    figure, grid = panels(list(draws), axes, ("Draw", "Running quantiles"))
    for panel, chains in zip(grid, draws.values(), strict=True):
        lengths = np.linspace(0, chains.shape[1], 41)[1:].astype(int).clip(1)
        running = np.array([np.quantile(chains[:, :n], [0.025, 0.5, 0.975], 1) for n in lengths])
        for chain, colour in zip(running.transpose(2, 0, 1), cycle(COLOURS)):
            panel.plot(lengths, chain[:, 1], color=colour, lw=1.2)
            panel.plot(lengths, chain[:, ::2], color=colour, lw=0.8, ls="--")
    return figure


def plot_density(draws: Draws, axes: Any = None) -> Figure:
    """A histogram under a kernel density estimate or, for a discrete node, its probabilities."""
    figure, grid = panels(list(draws), axes, ("", "Density"))
    for panel, chains in zip(grid, draws.values(), strict=True):
        finite = chains[np.isfinite(chains)]
        values, counts = np.unique(finite, return_counts=True)
        if len(values) <= 2 or (len(values) <= 60 and np.all(values == np.rint(values))):
            panel.vlines(values, 0, counts / chains.size, color=COLOURS[0], lw=3)
            panel.set_ylabel("Probability", fontsize=9)
            panel.locator_params(axis="x", integer=True)
            panel.margins(x=0.15)
        else:
            _smooth_density(panel, finite)
        panel.set_ylim(bottom=0)
    return figure


def _smooth_density(panel: Axes, values: Floats) -> None:
    """Silverman's bandwidth. The kernel reflects at the ends, where a scale's draws pile up."""
    low, lower, upper, high = np.quantile(values, [0.001, 0.25, 0.75, 0.999])
    spread = min(values.std(), (upper - lower) / 1.34) or values.std()
    reach = 8 * (upper - lower) or np.inf  # a long tail would squeeze the rest out of sight
    low, high = max(low, lower - reach), min(high, upper + reach)
    counts, edges = np.histogram(values, 480, (low, high))
    width = edges[1] - edges[0]
    density = counts / (values.size * width)
    bandwidth = np.clip(0.9 * spread * values.size**-0.2 / width, 1, 100)
    panel.stairs(density.reshape(40, -1).mean(axis=1), edges[::12], fill=True, color="0.85")
    panel.plot(edges[1:] - width / 2, gaussian_filter1d(density, bandwidth), color=COLOURS[0])


def plot_autocorrelation(draws: Draws, axes: Any = None, lags: int = 40) -> Figure:
    """Each chain's autocorrelations."""
    figure, grid = panels(list(draws), axes, ("Lag", "Autocorrelation"))
    for panel, chains in zip(grid, draws.values(), strict=True):
        with np.errstate(all="ignore"):
            covariance = autocovariance(chains[:, None, :])[:, : lags + 1]
            correlations = covariance / covariance[:, :1]
        panel.axhline(0, color="0.6", lw=0.6)
        for correlation, colour in zip(correlations, cycle(COLOURS)):
            panel.plot(correlation, color=colour, lw=1, marker=".", markersize=3)
        panel.set_ylim(min(-0.2, panel.get_ylim()[0]), 1.05)
    return figure


def plot_gelman_rubin(draws: Draws, axes: Any = None) -> Figure:
    """The potential scale reduction factor as the run lengthens, which should settle at 1."""
    figure, grid = panels(list(draws), axes, ("Draws", "Shrink factor"))
    for panel, chains in zip(grid, draws.values(), strict=True):
        lengths, factor, limit = gelman_rubin_by_iteration(chains[..., None])
        panel.axhline(1, color="0.6", lw=0.6)
        panel.plot(lengths, factor, color=COLOURS[0], label="Estimate")
        panel.plot(lengths, limit, color=COLOURS[1], ls="--", label="97.5% limit")
        panel.set_ylim(top=max(1.1, panel.get_ylim()[1]))
    grid[0].legend(fontsize=8, frameon=False)
    return figure


CHAIN_PLOTS = {
    "trace": plot_trace,
    "density": plot_density,
    "autocorrelation": plot_autocorrelation,
    "gelman-rubin": plot_gelman_rubin,
    "quantiles": plot_quantiles,
}
