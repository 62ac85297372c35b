"""`glmmkit bugs`, `glmmkit script` and `glmmkit export`."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from glmmkit.cli.common import AsJson, Seed, finish
from glmmkit.cli.options import Data, Formula, Modelling, Reading, option
from glmmkit.cli.saving import command_line
from glmmkit.errors import InputError

_sampling, _showing = partial(option, "Sampling"), partial(option, "Output")

Encoding = Annotated[str | None, typer.Option(help="The files' encoding, such as shift_jis.")]
Overwrite = Annotated[bool, _showing("Replace files that exist.", "--overwrite")]


class _Dialect(StrEnum):
    WINBUGS = "winbugs"
    JAGS = "jags"


@dataclass
class Sampling:
    chains: Annotated[int | None, _sampling("4, or one for each of several --inits.")] = None
    draws: Annotated[int | None, _sampling("Kept per chain; else until diagnostics pass.")] = None
    burnin: Annotated[int | None, _sampling("Sweeps to discard from each chain.")] = None
    thin: Annotated[int, _sampling("Keep one sweep in this many.")] = 1
    seed: Seed = None
    sampler: Annotated[str, _sampling("auto, or ars or slice for single-site updates.")] = "auto"
    pointwise: Annotated[bool, _showing("Also give WAIC and LOO.", "--loo")] = False
    stream: Annotated[
        Path | None, _sampling("Hold the draws in a new file, not in memory.", metavar="FILE")
    ] = None


@dataclass
class Showing:
    samplers: Annotated[bool, _showing("List each node's sampler, and why.", "--samplers")] = False
    diagnostics: Annotated[
        bool, _showing("Add Gelman-Rubin, Geweke and Raftery-Lewis.", "--diagnostics")
    ] = False
    output: Annotated[
        Path | None, _showing("Write tables, draws, CODA files and figures.", metavar="DIR")
    ] = None
    export: Annotated[Path | None, _showing("Write the draws: .csv, .xlsx.", metavar="FILE")] = None
    graph: Annotated[
        Path | None, _showing("Only draw the graph: .png, .pdf, .svg.", metavar="FILE")
    ] = None
    overwrite: Overwrite = False

    def check_destinations(self) -> None:
        """Before the run, which may be long."""
        from glmmkit.data.output import prepare_folder

        if self.output:
            prepare_folder(self.output, self.overwrite)
        if self.export:
            if self.export.suffix.lower() not in (".csv", ".xlsx"):
                raise InputError(f"{self.export}: draws are written as .csv or .xlsx")
            if self.export.exists() and not self.overwrite:
                raise InputError(f"{self.export} already exists; give --overwrite to replace it")
            prepare_folder(self.export.parent, overwrite=True)


def bugs(
    model: Annotated[str, typer.Argument(help="A BUGS file, or example:NAME.", show_default=False)],
    *,
    data: Annotated[
        list[str] | None, typer.Option(help="A file of data, or 'list(N = 21)'. Repeat for more.")
    ] = None,
    inits: Annotated[
        list[str] | None, typer.Option(help="A chain's initial values. Repeat for more.")
    ] = None,
    monitor: Annotated[
        list[str] | None, typer.Option(help="The nodes to show, as in alpha,sigma.")
    ] = None,
    dialect: Annotated[
        _Dialect, typer.Option(help="Whose reading to take where the two differ.")
    ] = _Dialect.WINBUGS,
    encoding: Encoding = None,
    sampling: Sampling,
    showing: Showing,
    as_json: AsJson = False,
) -> None:
    """Sample a WinBUGS, OpenBUGS or JAGS model."""
    from glmmkit.api import bugs as library
    from glmmkit.report.posterior import diagnostics_table, samplers_table
    from glmmkit.report.text import to_json

    if showing.graph:
        from glmmkit.report.figures import save_figure

        figure = library.plot_model(model, data, dialect=dialect.value, encoding=encoding)
        return finish(str(save_figure(figure, showing.graph, showing.overwrite)))
    showing.check_destinations()
    result = library.bugs(
        model, data, inits, monitor, dialect=dialect.value, encoding=encoding, **asdict(sampling)
    )
    if as_json:
        more = {"diagnostics": result.draws.diagnostics()} if showing.diagnostics else {}
        text = to_json(result.to_dict() | more)
    else:
        sections = [str(result.summary(notes=False))]
        sections += [diagnostics_table(result.draws.diagnostics())] if showing.diagnostics else []
        sections += [samplers_table(result.samplers)] if showing.samplers else []
        text = "\n\n".join(sections)
    try:
        if showing.output:
            result.save(showing.output, showing.overwrite, command_line())
        if showing.export:
            result.draws.write(showing.export, showing.overwrite)
    except InputError:
        finish(text, result.notes)  # a file that cannot be written does not cost the result
        raise
    return finish(text, result.notes, sound=result.status != "not_converged")


def script(
    file: Annotated[Path, typer.Argument(help="A WinBUGS or OpenBUGS script.", show_default=False)],
    output: Annotated[
        Path | None, _showing("Where its files go; else beside it, in NAME-output.", metavar="DIR")
    ] = None,
    overwrite: Overwrite = False,
    seed: Seed = None,
    encoding: Encoding = None,
) -> None:
    """Run a WinBUGS or OpenBUGS batch script."""
    from glmmkit.api.script import script as run_script

    result = run_script(file, output, seed=seed, overwrite=overwrite, encoding=encoding)
    written = [f"Wrote {len(result.files)} file(s) to {path.parent}." for path in result.files[:1]]
    finish(result.log, [*result.notes, *written], sound=result.status != "not_converged")


def export(
    data: Data,
    formula: Formula,
    *,
    output: Annotated[Path, _showing("The folder for the files.", metavar="DIR")],
    overwrite: Overwrite = False,
    prior: Annotated[list[str] | None, typer.Option(help="As for fit --method gibbs.")] = None,
    modelling: Modelling,
    reading: Reading,
) -> None:
    """Write a formula model as model, data and inits files that JAGS runs."""
    from glmmkit.api.export import export_bugs

    frame, options = reading.read(data), modelling.keywords()
    folder = export_bugs(formula, frame, folder=output, prior=prior, overwrite=overwrite, **options)
    finish("\n".join(sorted(map(str, folder.iterdir()))))
