"""Checks `fisher` and `em` against lme4, glmmTMB, MASS, pscl and glm, each on its own objective.

The peers' figures are stored; `reference/likelihood.R` regenerates them.
"""

from validation.agreement import command_line, report, selected
from validation.cases import read_json


def main() -> int:
    references = read_json("reference/likelihood.json")
    return report(selected(references, command_line(__doc__).parse_args().words), references)


if __name__ == "__main__":
    raise SystemExit(main())
