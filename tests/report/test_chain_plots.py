import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import signal, stats

from glmmkit.report.chain_plots import CHAIN_PLOTS, plot_autocorrelation, plot_density

NOISE = np.random.default_rng(1).normal(size=(4, 20_000))


@pytest.mark.parametrize("plot", CHAIN_PLOTS.values())
def test_any_node_is_drawn_under_its_own_name(plot):
    draws = {r"$\nonsense$": NOISE[:, :99], "k": NOISE[:, :99].round(), "flat": np.ones((1, 5))}
    figure = Figure()
    assert plot(draws, figure.subplots(3)) is figure
    figure.savefig(io.BytesIO(), dpi=20)
    assert [axes.get_title() for axes in figure.axes] == list(draws)


def test_the_density_is_right_up_to_a_bound():
    axes = Figure().subplots()
    plot_density({"sd": np.abs(NOISE)}, axes)
    x, height = axes.lines[0].get_data()
    np.testing.assert_allclose(height, stats.halfnorm.pdf(x), atol=0.025)


def test_autocorrelations_of_an_autoregression():
    axes = Figure().subplots()
    plot_autocorrelation({"x": signal.lfilter([1], [1, -0.6], NOISE)}, axes, lags=5)
    np.testing.assert_allclose(axes.lines[-1].get_ydata(), 0.6 ** np.arange(6), atol=0.03)
