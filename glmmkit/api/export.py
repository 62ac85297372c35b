"""`glmmkit.export_bugs`: a formula model as files that JAGS runs."""

from pathlib import Path
from typing import Any

import numpy as np

from glmmkit.api.fit import as_model
from glmmkit.bayes.formula.portable import PARAMETER, portable
from glmmkit.bayes.formula.priors import PriorChoices, chosen_priors
from glmmkit.bayes.formula.translate import Translation
from glmmkit.bayes.language.writing import model_text, values_text
from glmmkit.data.output import prepare_folder, write_text
from glmmkit.data.text import FilePath
from glmmkit.errors import InputError
from glmmkit.model.model import Model
from glmmkit.report.text import printable

_CHAINS, _BURNIN, _DRAWS = 4, 2000, 10_000


def export_bugs(
    model: str | Model,
    data: Any = None,
    *,
    folder: FilePath,
    prior: PriorChoices = None,
    overwrite: bool = False,
    **options: Any,
) -> Path:
    """Write the model and priors that `method="gibbs"` would sample, in JAGS' dialect.

    The folder gets model.bug, data.R, an inits file for each of four chains, and run.jags, a script
    for `jags run.jags`. The node `parameter` holds the rows of the fit's table, in order.
    """
    model = as_model(model, data, options)
    if options:
        raise InputError(f"{next(iter(options))} has no part in an exported model")
    design = model.design
    if design.residual or design.survival:
        raise InputError("a Cox model or a residual structure cannot be exported")
    translation = Translation(design, chosen_priors(design, prior))
    statements, values, names = portable(translation)
    legend = [
        f"{PARAMETER}[{number}] is {parameter.name}, with prior {described}"
        for number, (parameter, described) in enumerate(
            zip(design.parameters, translation.described, strict=True), 1
        )
    ]
    heading = "".join(f"# {printable(line)}\n" for line in [model.formula, *legend])
    files = {"model.bug": heading + model_text(statements), "data.R": values_text(values, "jags")}
    generator = np.random.default_rng(0)
    commands = ['model in "model.bug"', 'data in "data.R"', f"compile, nchains({_CHAINS})"]
    for chain in range(_CHAINS):
        start = {names[k]: np.array(v) for k, v in translation.inits(chain, generator).items()}
        if design.zi:
            start["included"] = np.ones(len(design.y))
        if start:
            files[f"inits{chain + 1}.R"] = values_text(start, "jags")
            commands.append(f'parameters in "inits{chain + 1}.R", chain({chain + 1})')
    commands += [
        "initialize",
        f"update {_BURNIN}",
        f"monitor {PARAMETER}",
        f"update {_DRAWS}",
        "coda *",
    ]
    files["run.jags"] = "\n".join(commands) + "\n"
    place = prepare_folder(folder, overwrite)
    for name, text in files.items():
        write_text(text, place / name, overwrite)
    return place
