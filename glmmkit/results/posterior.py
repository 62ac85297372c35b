"""`Posterior`: what a run of a BUGS model gives back."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glmmkit.arrays import Floats
from glmmkit.bayes import criteria
from glmmkit.bayes.run import Run
from glmmkit.bayes.sensitivity import VaguePrior, influence_note
from glmmkit.data.output import prepare_folder, write_table, write_text
from glmmkit.data.text import FilePath
from glmmkit.errors import InputError
from glmmkit.report.graph_layout import MAX_NODES
from glmmkit.report.posterior import summarise_posterior
from glmmkit.report.text import Text, plain, to_json
from glmmkit.results.draws import Draws

FORMAT = 1  # of `to_dict`
_MOST_PLOTTED = 24  # nodes, in the figures that `save` writes
_MOST_SUMMARISED = 210


class Posterior:
    """The draws of the monitored nodes, with their summaries. A pickled copy cannot be extended.

    `dic` and `pd` follow WinBUGS' plug-in rule; `deviance` holds both rules.
    """

    def __init__(
        self,
        title: str,
        run: Run,
        shown: Sequence[str],
        notes: Sequence[str] = (),
        priors: Sequence[VaguePrior] = (),
        pointwise: bool = False,
        seed: int | None = None,
    ) -> None:
        self.title, self.statements, self.burnin = title, run.graph.statements, run.burnin
        graph = run.graph
        self.seed, self._data = seed, {"known": graph.values[graph.known]}
        self.observations = run.observations if pointwise else []
        self._observed = {
            graph.name(plate.value.first[0]).partition("[")[0]
            for plate in graph.plates
            if graph.has_data[plate.nodes].any()
        }
        self._drawable = len(graph.variables) <= MAX_NODES
        self.samplers = pd.DataFrame(run.samplers, columns=["nodes", "sampler", "why"])
        self._run: Run | None = run
        self._shown, self._notes, self._priors = shown, notes, priors
        self._collect(run)

    def _collect(self, run: Run) -> None:
        recorded = dict(zip(run.names, run.draws.transpose(2, 0, 1), strict=True))
        arrays = {name: recorded[name] for name in self._shown}
        if run.graph.has_data.any() or run.deviance.any() or not arrays:
            arrays.setdefault("deviance", run.deviance)  # unless the model has a node of that name
        self.draws = Draws(arrays, run.burnin + run.thin, run.thin)
        self.log_likelihood: Floats | None = run.pointwise if self.observations else None
        self.deviance = criteria.dic(run.deviance, run.plug_in_deviance())
        self.dic, self.pd = self.deviance.dic, self.deviance.pd
        status, verdict = run.verdict()
        self.status = status.value
        influences = (influence_note(prior, recorded[prior.node]) for prior in self._priors)
        self.notes = [*self._notes, *filter(None, influences), *verdict]
        if undefined := [name for name, chains in arrays.items() if not np.isfinite(chains).all()]:
            others = f" and {len(undefined) - 1} more" * (len(undefined) > 1)
            self.notes.append(f"Some draws of {undefined[0]}{others} are infinite or undefined.")
        if self.pd < -0.5:
            self.notes.append("The plug-in pD is negative, so its DIC is not to be trusted.")
        vars(self).pop("table", None)

    def __repr__(self) -> str:
        return self.summary()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None}

    @cached_property
    def table(self) -> Any:
        """A data frame with a row for each monitored scalar, indexed by name."""
        return self.draws.table()

    def extend(self, draws: int | None = None) -> "Posterior":
        """Run on for `draws` more in each chain, or until the diagnostics pass."""
        if self._run is None:
            raise InputError("a pickled posterior has no chains to extend; run the model again")
        self._run.interrupted = False
        self._run.keep(draws)
        self._collect(self._run)
        return self

    def waic(self) -> criteria.Predictive:
        return criteria.waic(self._pointwise())

    def loo(self) -> criteria.Predictive:
        return criteria.loo(self._pointwise())

    def _pointwise(self) -> Floats:
        if self.log_likelihood is None:
            raise InputError("WAIC and LOO need observed nodes, and a run with pointwise=True")
        return self.log_likelihood

    def _predictive(self) -> dict[str, criteria.Predictive]:
        if self.log_likelihood is None or not criteria.enough_draws(self.log_likelihood):
            return {}
        return {"waic": self.waic(), "loo": self.loo()}

    def summary(self, notes: bool = True) -> Text:
        draws = self.draws
        thinning = f", thinned by {draws.iterations.step}" * (draws.iterations.step > 1)
        heading = {
            "Model": self.title,
            "Chains": f"{draws.chains}, each of {len(draws.iterations):,} draws "
            f"after {self.burnin:,} sweeps of burn-in{thinning}",
            "Status": self.status,
        }
        deviance = self.deviance if "deviance" in draws else None
        return summarise_posterior(
            heading, self.table, deviance, self._predictive(), self.notes * notes
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        predictive = {
            name: {key: value for key, value in found._asdict().items() if key != "pointwise"}
            for name, found in self._predictive().items()
        }
        return plain(
            {
                "format": FORMAT,
                "model": self.title,
                "status": self.status,
                "chains": self.draws.chains,
                "draws": len(self.draws.iterations),
                "burnin": self.burnin,
                "thin": self.draws.iterations.step,
                **self.deviance._asdict(),
                **predictive,
                "notes": self.notes,
                "samplers": self.samplers,
                "parameters": self.table,
            }
        )

    def plot_graph(self, axes: Any = None) -> Any:
        """The figure of the model's graph, with plates."""
        from glmmkit.report.graph_plot import plot_graph

        return plot_graph(self.statements, self._observed, axes)

    def to_arviz(self) -> Any:
        """For ArviZ, with the pointwise log-likelihood if it was kept."""
        return self.draws.to_arviz(self.log_likelihood)

    def save(self, folder: FilePath, overwrite: bool = False, call: str | None = None) -> Path:
        """Write the summary, tables, JSON, draws (CSV and CODA), figures and report to a folder."""
        from glmmkit.report.figures import save_figure
        from glmmkit.report.fit_plots import plot_summary
        from glmmkit.report.page import Section, page, provenance

        place = prepare_folder(folder, overwrite)
        write_text(self.summary() + "\n", place / "summary.txt", overwrite)
        write_text(to_json(self.to_dict()) + "\n", place / "result.json", overwrite)
        write_table(self.table, place / "parameters.csv", overwrite)
        write_table(self.draws.diagnostics(), place / "diagnostics.csv", overwrite)
        self.draws.write(place / "draws.csv", overwrite)
        self.draws.write_coda(place / "CODA", overwrite)
        slowest = set(self.table.ess.nsmallest(_MOST_PLOTTED).index)
        plotted = self.draws.only(*(name for name in self.draws if name in slowest))
        figures = {kind: plotted.plot(kind) for kind in ("trace", "density", "autocorrelation")}
        figures |= {"graph": self.plot_graph()} if self._drawable else {}
        for kind, figure in figures.items():
            save_figure(figure, place / f"{kind}.png", overwrite)
        record = provenance(call or f"glmmkit.bugs({self.title!r}, ...)", self._data, self.seed)
        sections = [
            Section("Posterior", [self.notes, self.summary(notes=False)]),
            Section("Intervals", [plot_summary(self.table.head(_MOST_SUMMARISED))]),
            *(Section(kind.capitalize(), [figure]) for kind, figure in figures.items()),
            Section("Samplers", [self.samplers]),
            Section("Record", [record]),
        ]
        write_text(page(self.title, sections), place / "report.html", overwrite)
        return place
