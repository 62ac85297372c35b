"""A fit's status in words: what lies on a boundary, what is infinite and what is not known."""

import numpy as np

from glmmkit.inference.rows import spans
from glmmkit.inference.separation import separated_cells
from glmmkit.model.design import Design
from glmmkit.model.estimates import Estimates, Status
from glmmkit.model.model import Model


def status_notes(model: Model, estimates: Estimates) -> list[str]:
    if estimates.draws is not None:
        return []
    notes, explained = [], set()
    parameters, values = model.design.parameters, estimates.values()
    absorbed = absorbed_effects(model.design)
    for (name, kind, term, group), value in zip(parameters, values, strict=True):
        if kind == "sd" and (term, group) in absorbed:
            notes.append(
                f"The data do not determine {name}: the fixed effects already give each level of "
                f"{group} its own. Keep the fixed term or the random one."
            )
            explained |= {p.name for p in parameters if p.kind == "cor" and p.group == group}
        elif value == 0 and kind in ("sd", "sigma"):
            notes.append(f"Boundary: {name} is 0; the data show no such variation.")
            explained |= {p.name for p in parameters if p.kind == "cor" and p.group == group}
        elif kind == "cor" and abs(value) == 1:
            notes.append(
                f"Boundary: {name} is {value:+.0f}; the data support fewer random effects."
            )
        elif kind == "theta" and np.isinf(value):
            notes.append(
                "Boundary: theta is infinite; with no overdispersion, this fit is Poisson."
            )
        else:
            continue
        explained.add(name)
    if estimates.unbounded is not None:
        names = [parameters[j].name for j in np.flatnonzero(estimates.unbounded)]
        explained.update(names)
        if estimates.perfect_rows is None:
            cause = "Boundary: the chance of an excess zero is 0 or 1 for some or all rows"
        else:
            cause = f"Separated: {separated_cells(model, estimates)}"
        notes.append(
            f"{cause}. No finite estimate exists for {', '.join(names)}; "
            "p and the limits there come from the likelihood ratio."
        )
    if estimates.status == Status.BOUNDARY and not notes:
        notes.append(
            "Boundary: a covariance matrix is singular; the data support fewer random effects."
        )
    if estimates.status == Status.NOT_CONVERGED:
        notes.append(
            f"Not converged after {estimates.iterations} iterations: do not report this fit."
        )
    undefined = np.isnan(estimates.covariance().diagonal())
    if names := [
        p.name
        for p, no in zip(parameters, undefined, strict=True)
        if no and p.name not in explained
    ]:
        notes.append(f"The data do not determine {', '.join(names)}: other values fit as well.")
    return notes


def absorbed_effects(design: Design) -> set[tuple[str | None, str | None]]:
    """The random effects, with their groupings, that the fixed effects span level by level."""
    found: set[tuple[str | None, str | None]] = set()
    for grouping in design.groupings:
        if len(grouping.levels) <= len(design.fixed.names):
            arbitrary = np.sin(np.arange(1.0, len(grouping.levels) + 1) ** 2)[grouping.codes]
            for name, z in zip(grouping.effects.names, grouping.effects.matrix, strict=True):
                if spans(design.fixed.basis, (z * arbitrary)[None]):
                    found.add((name, grouping.name))
    return found
