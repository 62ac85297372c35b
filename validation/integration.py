"""Checks `quadrature="auto"` against the marginal likelihood, integrated on dense grids.

The figures of `trapezoid.py` are stored in `reference/integration.json`; --write regenerates them.
"""

import json
from typing import Any

from glmmkit.model.model import Model
from validation.agreement import command_line, r_name, report, selected
from validation.cases import FOLDER, Case, all_cases, read_json
from validation.trapezoid import Marginal

STORED = "reference/integration.json"
_FIRST_STEPS = {1: 0.05, 2: 0.2, 3: 0.4}  # by the dimension of the integral
_REFINEMENT = 0.75
_GRID_TOLERANCE = 1e-7


def integrate(case: Case) -> dict[str, Any]:
    """The maximum on a grid so dense that a denser one gives the same log-likelihood there."""
    design = Model(case.formula, case.frame, **case.model_options).design
    step = _FIRST_STEPS[sum(len(grouping.effects.names) for grouping in design.groupings)]
    best = None
    while True:
        best = Marginal(design, step).maximum(best.point if best else None)
        change = Marginal(design, step * _REFINEMENT)(best.point)[0] - best.loglik
        if abs(change) < _GRID_TOLERANCE:
            break
        step *= _REFINEMENT
    names = [r_name(parameter.name) for parameter in design.parameters]
    return {
        "peer": f"trapezoid, step {step:.2g}",
        "loglik": best.loglik,
        "change_on_a_finer_grid": change,
        "estimate": dict(zip(names, best.estimate.tolist(), strict=True)),
        "se": dict(zip(names, best.se.tolist(), strict=True)),
    }


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--write", action="store_true", help="integrate afresh and store that")
    arguments = parser.parse_args()
    exact = [name for name, case in all_cases().items() if case.objective == "exact"]
    cases, references = selected(exact, arguments.words), read_json(STORED)
    if arguments.write:
        references |= {case.name: integrate(case) for case in cases}
        lines = [
            f'"{name}": {json.dumps(references[name])}' for name in exact if name in references
        ]
        (FOLDER / STORED).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    return report(cases, references)


if __name__ == "__main__":
    raise SystemExit(main())
