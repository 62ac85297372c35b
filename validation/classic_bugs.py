"""Run the JAGS-dialect models that ship with the R package nimble, against JAGS' stored results.

    python validation/classic_bugs.py FOLDER [NAME ...]

FOLDER is `system.file("classic-bugs", package = "nimble")`. Each test*.cmd there names a model, its
data, initial values and monitors, and bench-test*.R holds the summary of a run in an old JAGS.
Where that is absent or disagrees, the installed `jags` runs the script afresh.
"""

import math
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import glmmkit as gk
from glmmkit.bayes.diagnostics import summarise

BOUND = 4.2  # on |z|, which 1,000 correct comparisons stay within 97.5% of the time
DRAWS = 10_000


def stored_results(path: Path) -> dict[str, tuple[float, float]]:
    """The mean and Monte Carlo error of each node, from the dump of coda's summary."""
    text = path.read_text()
    cells = re.search(r"structure\(c\(([^)]*)\)", text)[1].replace("NA", "nan").split(",")
    names = [name for name in re.findall(r'"([^"]+)"', text) if name != "benchstats"][:-4]
    mean, _, _, error = np.array(cells, float).reshape(4, -1)
    return dict(zip(names, zip(mean, error, strict=True), strict=bool(names)))


def fresh_results(commands: Path) -> dict[str, tuple[float, float]]:
    """From JAGS' plain samplers, without the initial values if it rejects them."""
    text = commands.read_text().replace("load glm", "")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(commands.parent, Path(scratch) / "run"))
        for script in (text, re.sub(r"(inits|parameters) in .*", "", text)):
            (folder / "plain.cmd").write_text(script)
            if not subprocess.run(
                ["jags", "plain.cmd"], cwd=folder, capture_output=True
            ).returncode:
                break
        chains = np.array([np.loadtxt(file)[:, 1] for file in folder.glob("CODAchain*.txt")])
        index = [line.split() for line in (folder / "CODAindex.txt").read_text().splitlines()]
    found = {
        name: summarise(chains[:, int(first) - 1 : int(last), None]) for name, first, last in index
    }
    return {name: (row["estimate"][0], row["mc_error"][0]) for name, row in found.items()}


def agrees(table, results: dict[str, tuple[float, float]], source: str) -> bool:
    scores = {
        node: (table.estimate[node] - mean) / math.hypot(table.mc_error[node], error)
        for node, (mean, error) in results.items()
        if node in table.index and table.se[node] != 0
    }
    if scores:
        worst = max(scores, key=lambda node: abs(scores[node]))
        print(f"{source}: {len(scores)} nodes, largest z {scores[worst]:.1f} ({worst}). ", end="")
    return bool(scores) and all(abs(z) <= BOUND for z in scores.values())


def check(commands: Path) -> bool:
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
    table = posterior.table
    return agrees(table, stored, "Stored") or agrees(table, fresh_results(commands), "Fresh")


def main() -> int:
    scripts = sorted(Path(sys.argv[1]).glob("*/*/test*.cmd"))
    scripts = [path for path in scripts if path.parent.name in sys.argv[2:] or not sys.argv[2:]]
    if not scripts:
        sys.exit(f"no test*.cmd was found under {sys.argv[1]}")
    agreeing = 0
    for path in scripts:
        print(f"{path.parent.name + '/' + path.stem:17}", end="")
        try:
            agreeing += check(path)
            print(flush=True)
        except gk.InputError as error:
            print(error)
    print(f"{agreeing} of {len(scripts)} run, with every |z| <= {BOUND}.")
    return agreeing < len(scripts)


if __name__ == "__main__":
    sys.exit(main())
