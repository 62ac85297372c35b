"""Run the JAGS-dialect models that ship with the R package nimble, against JAGS' stored results.

    python validation/classic_bugs.py FOLDER [NAME ...]

FOLDER is `system.file("classic-bugs", package = "nimble")`. Each test*.cmd there names a model, its
data, initial values and monitors, and bench-test*.R holds the summary of a long JAGS run.
"""

import math
import re
import sys
from pathlib import Path

import numpy as np

import glmmkit as gk

BOUND = 4.2  # on |z|, which 1,000 correct comparisons stay within 97.5% of the time
DRAWS = 10_000


def stored_results(path: Path) -> dict[str, tuple[float, float]]:
    """The mean and Monte Carlo error of each node, from the dump of coda's summary."""
    text = path.read_text()
    cells = re.search(r"structure\(c\(([^)]*)\)", text)[1].replace("NA", "nan").split(",")
    names = [name for name in re.findall(r'"([^"]+)"', text) if name != "benchstats"][:-4]
    mean, _, _, error = np.array(cells, float).reshape(4, -1)
    return dict(zip(names, zip(mean, error, strict=True), strict=bool(names)))


def check(commands: Path) -> list[float]:
    text, folder = commands.read_text(), commands.parent

    def files(keyword: str) -> list[Path]:
        return [folder / name for name in re.findall(rf'(?:{keyword}) in "?([\w.-]+)', text)]

    bench = folder / f"bench-{commands.stem}.R"
    stored = stored_results(bench) if bench.exists() else {}
    monitor = re.findall(r"^monitor +([\w.]+(?:\[[^]]*\])?)", text, re.MULTILINE)
    inputs = files("model")[0], files("data"), files("inits|parameters") * 2, monitor
    posterior = gk.bugs(
        *inputs, dialect="jags", chains=2, burnin=2000, draws=DRAWS, seed=1, workers=1
    )
    table, scores = posterior.table, {}
    for node, (mean, error) in stored.items():
        if node in table.index and table.se[node] > 0:
            scores[node] = (table.estimate[node] - mean) / math.hypot(table.mc_error[node], error)
    worst = max(scores, key=lambda node: abs(scores[node]), default=None)
    found = f"largest z {scores[worst]:5.1f} ({worst})" if worst else "no stored result"
    print(f"{len(scores):4} nodes, {found}; least ESS {table.ess.min():.0f}", flush=True)
    return list(scores.values())


def main() -> int:
    scripts = sorted(Path(sys.argv[1]).glob("*/*/test*.cmd"))
    scripts = [path for path in scripts if path.parent.name in sys.argv[2:] or not sys.argv[2:]]
    if not scripts:
        sys.exit(f"no test*.cmd was found under {sys.argv[1]}")
    agreeing = 0
    for path in scripts:
        print(f"{path.parent.name + '/' + path.stem:17}", end="")
        try:
            agreeing += all(abs(z) <= BOUND for z in check(path))
        except gk.InputError as error:
            print(error)
    print(f"{agreeing} of {len(scripts)} run, with every |z| <= {BOUND}.")
    return agreeing < len(scripts)


if __name__ == "__main__":
    sys.exit(main())
