"""Pictures of a fit. Each draws on the user's `axes`, or on a new figure, and gives the figure."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.errors import InputError
from glmmkit.model.factors import level_label
from glmmkit.report.figures import COLOURS, panels

_MARKERS, _LINES = "osD^vPX", ("-", "--", "-.", ":")
_MOST_NAMED, _LONGEST = 70, 40  # rows of a panel; characters of a label


def _short(label: Any) -> str:
    text = f"{label:.4g}" if isinstance(label, float) else level_label(label)
    return text if len(text) <= _LONGEST else f"{text[:19]}…{text[-19:]}"


def _legend(panel: Axes, labels: Sequence[Any], handles: Sequence[Any], title: str = "") -> None:
    names = [_short(label) for label in labels]
    legend = panel.legend(
        handles, names, title=title or None, fontsize=8, title_fontsize=8, frameon=False
    )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)


def _label(panel: Axes, x: str, y: str = "") -> None:
    panel.set_xlabel(x, fontsize=9, parse_math=False)
    panel.set_ylabel(y, fontsize=9, parse_math=False)


def _forest(panel: Axes, rows: pd.DataFrame, null: float | None, height: int = 0) -> None:
    """A point and an interval on each row. An infinite limit runs to the edge, with an arrow."""
    y, named = np.arange(len(rows)), len(rows) <= _MOST_NAMED
    ends = rows[["lower", "upper"]].to_numpy().T
    seen = np.concatenate([ends.ravel(), rows.estimate, [] if null is None else [null]])
    seen = seen[np.isfinite(seen) & ((seen > 0) | (panel.get_xscale() != "log"))]
    panel.update_datalim(np.column_stack([seen, 0 * seen]))
    panel.autoscale_view()
    left, right = panel.get_xlim()
    panel.hlines(
        y,
        *ends.clip(left, right),
        color=COLOURS[0] if named else COLOURS[4],
        lw=1.3 if named else 0.5,
    )
    panel.plot(rows.estimate, y, "o", color=COLOURS[0], markersize=4 if named else 1)
    for beyond, edge, marker in ((ends[0] < left, left, "<"), (ends[1] > right, right, ">")):
        if beyond.any():
            panel.plot(
                edge + 0 * y[beyond], y[beyond], marker, color=COLOURS[0], ms=4, clip_on=False
            )
    if null is not None:
        panel.axvline(null, color="0.55", lw=0.7, zorder=0)
    panel.set(xlim=(left, right), ylim=(max(len(rows), height) - 0.4, -0.6))
    panel.set_yticks(
        y[: len(y) * named], [*map(_short, rows.index[: len(y) * named])], parse_math=False
    )
    panel.tick_params(axis="y", length=0, labelsize=8 if len(rows) < 30 else 7)


def _columns(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Long tables go in several panels, so that every name can be read."""
    count = -(-len(table) // _MOST_NAMED)
    height = -(-len(table) // count)
    return [table.iloc[start : start + height] for start in range(0, len(table), height)]


def _height(rows: int) -> float:
    return 0.8 + (0.24 if rows < 30 else 0.135) * min(rows, _MOST_NAMED)


def plot_coefficients(table: pd.DataFrame, ratio: str | None, axes: Any = None) -> Figure:
    """The effects with their 95% intervals, as ratios where the link makes them so."""
    rows = table[table.kind == "fixed"]
    slopes = rows[rows.term != "(Intercept)"]
    rows, ratio = (slopes, ratio) if len(slopes) else (rows, None)
    if rows.empty:
        raise InputError("the model has no fixed effects to plot")
    rows = rows[["estimate", "lower", "upper"]]
    with np.errstate(over="ignore"):
        parts = _columns(rows.apply(np.exp) if ratio else rows)
    figure, grid = panels(
        [""] * len(parts), axes, ("", ""), (5.5 if len(parts) < 2 else 4, _height(len(parts[0])))
    )
    for panel, own in zip(grid, parts, strict=True):
        panel.set_xscale("log" if ratio else "linear")
        _forest(panel, own, 1.0 if ratio else 0.0, len(parts[0]))
        if ratio:
            decades = np.ptp(np.log10(panel.get_xlim()))
            logarithmic = LogLocator(subs=[1, 2, 5] if decades < 2.5 else [1], numticks=8)
            panel.xaxis.set_major_locator(logarithmic if decades > 0.9 else MaxNLocator(6))
            panel.xaxis.set_major_formatter("{x:g}")
            panel.minorticks_off()
        _label(panel, f"{(ratio or 'estimate').capitalize()} and 95% interval")
    return figure


def plot_summary(table: pd.DataFrame, axes: Any = None) -> Figure:
    """Each parameter's interval beside its R-hat, on one page."""
    if len(table) > 400:
        raise InputError(f"a page holds 400 parameters, not {len(table):,}; name some")
    parts = _columns(table)
    if axes is None:
        size = (max(6.5, 4.6 * len(parts)), _height(len(parts[0])) + 0.3)
        ratios = [3, 1] * len(parts)
        axes = pyplot.subplots(1, len(ratios), figsize=size, width_ratios=ratios, layout="tight")[1]
    figure, grid = panels(["Mean and 95% interval", "R-hat"] * len(parts), axes, ("", ""))
    top = max(1.02, np.nanmax(np.append(table.rhat[np.isfinite(table.rhat)], 1.0)) * 1.01)
    for left, right, own in zip(grid[::2], grid[1::2], parts, strict=True):
        sizes = own[["lower", "upper"]].abs().max(axis=1)
        if sizes.max() > 15 * (small := sizes[sizes > 0].quantile(0.2)):  # keep small ones in sight
            left.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(small)))
            left.xaxis.set_major_formatter("{x:g}")
        _forest(left, own, 0.0, len(parts[0]))
        for chosen, style in ((own.rhat <= 1.01, "o"), (own.rhat > 1.01, "X")):
            colour = COLOURS[0] if style == "o" else COLOURS[5]
            right.plot(
                own.rhat[chosen].clip(upper=top), np.flatnonzero(chosen), style, color=colour, ms=4
            )
        right.axvline(1.01, color="0.55", lw=0.7, ls="--")
        right.set(xlim=(1 - 0.1 * (top - 1), top), ylim=left.get_ylim(), yticks=[])
        right.locator_params(axis="x", nbins=3)
    return figure


def plot_random_effects(effects: pd.DataFrame, axes: Any = None) -> Figure:
    """Each level's predicted effect in order of size, with 1.96 times its prediction error."""
    if effects.empty:
        raise InputError("the model has no random effects to plot")
    parts = {
        f"{term} | {group}": own
        for (group, term), own in effects.groupby(["group", "term"], sort=False)
    }
    most = max(len(own) if len(own) <= _MOST_NAMED else 12 for own in parts.values())
    figure, grid = panels(list(parts), axes, ("Predicted effect", ""), (3.8, _height(most) + 0.3))
    for panel, own in zip(grid, parts.values(), strict=True):
        own = own.set_index("level").sort_values("estimate", ascending=False)
        _forest(
            panel,
            own.assign(lower=own.estimate - 1.96 * own.se, upper=own.estimate + 1.96 * own.se),
            0.0,
        )
        if len(own) > _MOST_NAMED:
            panel.set_ylabel(f"{len(own):,} levels", fontsize=9)
    return figure


def plot_residuals(quantile: Floats, fitted: Floats, axes: Any = None) -> Figure:
    """Quantile residuals as normal scores: against their expected values, and against the fit."""
    figure, (left, right) = panels(
        ["Normal quantile plot", "Against the prediction"], axes, ("", ""), (3.9, 3.1)
    )
    scores, count = special.ndtri(quantile.clip(1e-12, 1 - 1e-12)), len(quantile)
    dots: dict[str, Any] = {
        "ms": 3 if count < 1000 else 1.5,
        "mew": 0,
        "color": COLOURS[0],
        "rasterized": count > 5000,
    }
    ranks = np.unique(np.rint(count * special.ndtr(np.linspace(-5, 5, 400))).clip(1, count))
    band = [special.ndtri(special.betaincinv(ranks, count + 1 - ranks, p)) for p in (0.025, 0.975)]
    left.fill_between(special.ndtri((ranks - 0.5) / count), band[0], band[1], color="0.87", lw=0)
    left.axline((0, 0), slope=1, color="0.45", lw=0.7)
    left.plot(special.ndtri((np.arange(count) + 0.5) / count), np.sort(scores), "o", **dots)
    _label(left, "Expected, with a pointwise 95% band", "Quantile residual")
    right.plot(fitted, scores, "o", alpha=0.6, **dots)
    bins = (
        pd.qcut(fitted, min(max(count // 40, 2), 12), duplicates="drop")
        if np.ptp(fitted)
        else 0 * fitted
    )
    by_bin = pd.DataFrame({"x": fitted, "y": scores}).groupby(np.asarray(bins))
    for p, style in ((0.25, "--"), (0.5, "-"), (0.75, "--")):
        right.axhline(special.ndtri(p), color="0.45", lw=0.7, ls=style)
        right.plot(by_bin.x.median(), by_bin.y.quantile(p), color=COLOURS[5], ls=style, lw=1.4)
    if fitted.min() > 0 and fitted.max() > 100 * fitted.min():
        right.set_xscale("log")
    _label(right, "Mean in a typical group (lines: quartiles)")
    return figure


def plot_rootogram(y: Floats, replicates: Iterable[Floats], name: str, axes: Any = None) -> Figure:
    """Observed frequencies hang from the expected (Tukey 1977): each bar should end near zero."""
    top = int(max(np.quantile(y, 0.99), min(y.max(), 15)))
    width = top // 60 + 1
    edges = np.arange(0, top + width + 1, width) - 0.5
    simulated = np.array([np.histogram(new, edges)[0] for new in replicates])
    seen, expected, x = (
        np.sqrt(np.histogram(y, edges)[0]),
        np.sqrt(simulated.mean(axis=0)),
        edges[1:] - width / 2,
    )
    figure, (panel,) = panels(["Hanging rootogram"], axes, ("", ""), (6, 3.2))
    low, high = expected - np.sqrt(np.quantile(simulated, [0.975, 0.025], axis=0))
    handles = [
        panel.bar(x, seen, 0.85 * width, expected - seen, color=COLOURS[4]),
        panel.plot(x, expected, ".-", color=COLOURS[5])[0],
        panel.vlines(x, low, high, color="0.2", lw=1),
    ]
    panel.axhline(0, color="0.2", lw=0.7)
    panel.use_sticky_edges = False
    panel.autoscale_view()
    panel.locator_params(axis="x", integer=True)
    _legend(panel, ["Observed", "Expected", "95% range of a bar's end"], handles)
    _label(panel, name, "Square root of the frequency")
    return figure


def plot_predictive(y: Floats, replicates: Iterable[Floats], name: str, axes: Any = None) -> Figure:
    """The data's distribution among those of replicates, and their mean and SD likewise."""
    figure, (left, right) = panels(["Distribution", "Mean and SD"], axes, ("", ""), (3.9, 3.1))
    shares, moments = np.linspace(0, 1, min(len(y), 500) + 1), []
    for at, new in enumerate(replicates):
        moments.append((new.mean(), new.std()))
        if at < 50:
            line = left.plot(
                np.quantile(new, shares, method="inverted_cdf"),
                shares,
                color=COLOURS[4],
                lw=0.6,
                alpha=0.6,
            )
    seen = left.plot(np.quantile(y, shares, method="inverted_cdf"), shares, color="black", lw=1.6)
    reach = 0.3 * np.ptp(y)
    left.set_xlim(
        max(left.get_xlim()[0], y.min() - (reach if y.min() else 0.1 * reach)),
        min(left.get_xlim()[1], y.max() + reach),
    )
    _legend(left, ["Data", "Replicates"], [*seen, *line])
    _label(left, name, "Share at or below")
    right.plot(*np.transpose(moments), "o", color=COLOURS[4], ms=3, mew=0)
    right.plot(y.mean(), y.std(), "D", color="black", ms=6)
    _label(right, "Mean", "Standard deviation")
    return figure


def plot_means(table: pd.DataFrame, axes: Any = None) -> Figure:
    """Marginal means. With "arm | visit", visits run along the axis and each arm has its line."""
    labels, focal = (
        list(table.columns[: list(table.columns).index("estimate")]),
        table.attrs["focal"],
    )
    by = labels[: len(labels) - focal]
    across, lines = (by, labels[len(by) :]) if by else (labels[-1:], labels[:-1])

    def joined(names: list[str]) -> pd.Series:
        return pd.Series([" ".join(map(_short, row)) for row in table[names].to_numpy(object)])

    x, ticks = pd.factorize(joined(across))
    numeric = len(across) == 1 and table[across[0]].dtype.kind in "if" and len(ticks) > 1
    x = table[across[0]].to_numpy(float) if numeric else x
    series, names = pd.factorize(joined(lines))
    figure, (panel,) = panels([""], axes, ("", ""), (min(max(5.5, 0.25 * len(ticks)), 16), 3.3))
    gap, handles = (
        np.diff(np.unique(x)).min(initial=np.ptp(x) or 1) * min(0.1, 0.6 / len(names)),
        [],
    )
    for at, colour, marker, line in zip(
        range(len(names)), cycle(COLOURS), cycle(_MARKERS), cycle(_LINES)
    ):
        own, place = table[series == at], x[series == at] + gap * (at - (len(names) - 1) / 2)
        panel.vlines(place, own.lower, own.upper, color=colour, lw=1.2)
        style = line if lines or numeric else ""
        handles += panel.plot(
            place, own.estimate, marker=marker, ls=style, color=colour, ms=5, lw=1.2
        )
    if not numeric:
        slanted: Any = {"rotation": 45, "ha": "right"} if sum(map(len, ticks)) > 55 else {}
        panel.set_xticks(range(len(ticks)), list(ticks), parse_math=False, **slanted)
        panel.set_xlim(-0.5, len(ticks) - 0.5)
    if lines:
        _legend(panel, list(names), handles, ", ".join(lines))
    panel.set_title(table.attrs["title"], fontsize=10, parse_math=False)
    _label(panel, ", ".join(across), table.attrs["axis"])
    return figure


def plot_convergence(histories: Mapping[str, pd.DataFrame], axes: Any = None) -> Figure:
    """By iteration of each method: the log-likelihood still to be gained, and the parameters."""
    histories = {name: history for name, history in histories.items() if len(history)}
    if not histories:
        raise InputError("a Gibbs fit has no path to a maximum; plot its trace")
    names = list(dict.fromkeys(str(name) for history in histories.values() for name in history))
    names = names[:1] + names[1:][-23:]
    titles = ["Log-likelihood below the last" if name == "loglik" else name for name in names]
    figure, grid = panels(titles, axes, ("Iteration", ""))
    for panel, name in zip(grid, names, strict=True):
        handles = []
        for history, colour, marker, line in zip(
            histories.values(), cycle(COLOURS), cycle(_MARKERS), cycle(_LINES)
        ):
            path = history.get(name, pd.Series(dtype=float))
            if name == "loglik":
                path = (path.iloc[-1] - path).iloc[:-1].clip(1e-12) if len(path) else path
                panel.set_yscale("log")
            handles += panel.plot(
                path, color=colour, ls=line, marker=marker if len(path) < 40 else "", ms=3
            )
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if max(map(len, histories.values())) > 60:  # a slow method must not hide the quick ones
            panel.set_xscale("symlog", linthresh=10)
            panel.xaxis.set_major_formatter("{x:g}")
        if panel is grid[-1]:
            _legend(panel, list(histories), handles)
    return figure
