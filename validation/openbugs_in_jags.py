"""Settle a disagreement with a published OpenBUGS table by a long run of JAGS.

    python -m validation.openbugs_in_jags EXAMPLES_FOLDER RESULTS.json Otrees sigmaC

The figures go to reference/openbugs_in_jags.json, which `openbugs.py` puts in place of that row.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from glmmkit.bayes.diagnostics import summarise
from glmmkit.bayes.language.values import read_data, read_inits
from glmmkit.bayes.language.writing import values_text
from validation.openbugs import SETTLED

BURNIN, SWEEPS, THIN = 20_000, 400_000, 10
_COLUMNS = {"mean": "estimate", "sd": "se", "q025": "lower", "median": "q50", "q975": "upper"}


def run_jags(examples: Path, entry: dict, node: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(examples / entry["model"], folder / "model.bug")
        data = read_data([examples / file for file in entry["data"]]).values
        chains = read_inits([examples / file for file in entry["inits"]])[0]
        (folder / "data.R").write_text(values_text(data, "jags"))
        script = ['model in "model.bug"', 'data in "data.R"', f"compile, nchains({len(chains)})"]
        for number, inits in enumerate(chains, 1):
            (folder / f"{number}.R").write_text(values_text(inits, "jags"))
            script.append(f'parameters in "{number}.R", chain({number})')
        script += ["initialize", f"update {BURNIN}", f"monitor {node}, thin({THIN})"]
        (folder / "run").write_text("\n".join([*script, f"update {SWEEPS}", "coda *", ""]))
        subprocess.run(["jags", "run"], cwd=folder, check=True, capture_output=True)
        return np.array([np.loadtxt(file)[:, 1] for file in folder.glob("CODAchain*.txt")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, kind in (("folder", Path), ("results", Path), ("name", str), ("node", str)):
        parser.add_argument(name, type=kind)
    options = parser.parse_args()
    entry = json.loads(options.results.read_bytes())[options.name]
    table = summarise(run_jags(options.folder, entry, options.node)[:, :, None])
    row = {key: table[column][0] for key, column in (_COLUMNS | {"mc_error": "mc_error"}).items()}
    settled = json.loads(SETTLED.read_bytes()) if SETTLED.exists() else {}
    settled.setdefault(options.name, {})[options.node] = row
    SETTLED.write_text(json.dumps(settled, indent=1) + "\n")


if __name__ == "__main__":
    main()
