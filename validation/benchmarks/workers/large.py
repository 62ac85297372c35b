"""Large jobs that get a process to themselves, so that its peak memory is theirs."""

import sys
from pathlib import Path

import glmmkit as gk
from validation.benchmarks.synthetic import slopes
from validation.benchmarks.workers.serve import clocked


def fit_rows(rows: int) -> float:
    frame = slopes(rows)

    def fit(table):
        return gk.fit("y ~ x1 + x2 + x3 + (1 + x1 | g)", table).bse

    fit(slopes(100_000))
    return min(clocked(lambda: fit(frame))[0] for _ in range(2))


def set_up(folder: Path) -> float:
    """From the files to the end of the first sweep."""

    def start(data):
        gk.bugs(folder / "model.bug", folder / data, monitor="b", chains=1, burnin=0, draws=1)

    start("few.R")
    return clocked(lambda: start("data.R"))[0]


if __name__ == "__main__":
    print(fit_rows(int(sys.argv[1])) if sys.argv[1].isdecimal() else set_up(Path(sys.argv[1])))
