"""Run the OpenBUGS examples unedited, and compare with their published tables.

    python validation/openbugs.py EXAMPLES_FOLDER RESULTS.json [NAME ...]

The examples are under the GPL, so they are not part of glmmkit: the folder is doc/Examples of
OpenBUGS 3.2.3. RESULTS.json gives, by name, an example's `model`, `data` and `inits` files, its
`burnin` and `samples`, and under `nodes` each row's mean, sd, mc_error, q025, median and q975.

Each node gives one z: the difference of the means over the combined Monte Carlo and rounding error.
Where a tail is so heavy that a mean is unreliable, the medians are compared instead.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path

import numpy as np

import glmmkit as gk

BOUND = 4.0  # 400 correct comparisons all stay within it 97.5% of the time
HEAVY_TAIL = 20.0  # excess kurtosis
# Rows that disagreed, where a long run of JAGS sided with glmmkit: see openbugs_in_jags.py.
SETTLED = Path(__file__).parent / "reference" / "openbugs_in_jags.json"
MOST_SWEEPS = 20_000  # of burn-in, and of draws in each chain


def z_score(draws, ours, published) -> float:
    """`published` is printed to four significant digits."""
    if ours["kurtosis"] > HEAVY_TAIL and len(np.unique(draws)) > 100:
        their_ess = (published["sd"] / published["mc_error"]) ** 2
        below = np.mean(draws < published["median"])
        return (0.5 - below) / math.sqrt(0.25 / their_ess + 0.25 / ours["ess"])
    digit = 10 ** (math.floor(math.log10(abs(published["mean"]) or 1e-9)) - 3)
    error = math.hypot(ours["mc_error"], published["mc_error"], digit / math.sqrt(12))
    return (ours["estimate"] - published["mean"]) / error


def check(name: str, entry: dict, folder: Path, options: argparse.Namespace) -> list[float]:
    began = time.process_time()
    posterior = gk.bugs(
        folder / entry["model"],
        [folder / file for file in entry["data"]],
        [folder / file for file in entry["inits"]],
        list(entry["nodes"]),
        chains=max(len(entry["inits"]), 2),
        burnin=min(entry["burnin"], MOST_SWEEPS),
        draws=options.draws or min(entry["samples"], MOST_SWEEPS),
        sampler=options.sampler,
        seed=1,
        workers=1,
    )
    settled = json.loads(SETTLED.read_bytes()).get(name, {})
    table, nodes = posterior.table, entry["nodes"] | settled
    scores = {node: z_score(posterior.draws[node], table.loc[node], nodes[node]) for node in nodes}
    worst = max(scores, key=lambda node: abs(scores[node]))
    widths = [
        (table.upper[node] - table.lower[node]) / (row["q975"] - row["q025"])
        for node, row in nodes.items()
        if row["q975"] > row["q025"]
    ] or [1.0]
    print(
        f"{name:13}{len(nodes):5}  {worst:18}{scores[worst]:6.1f}"
        f"{min(widths):8.2f}-{max(widths):.2f}{table.ess[list(nodes)].min():9.0f}"
        f"{time.process_time() - began:7.1f}  {posterior.status}",
        flush=True,
    )
    for node, z in scores.items():
        if not abs(z) <= BOUND:
            ours = f"{table.estimate[node]:.5g} ({table.mc_error[node]:.2g})"
            theirs = f"{nodes[node]['mean']:.5g} ({nodes[node]['mc_error']:.2g})"
            print(f"    {node}: z = {z:.1f}; mean {ours}, published {theirs}")
    return list(scores.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--draws", type=int, help="in each chain; else as published")
    parser.add_argument("--sampler", default="auto")
    options = parser.parse_args()
    entries = json.loads(options.results.read_text(encoding="utf-8"))
    names = options.names or [name for name, entry in entries.items() if entry["model"]]
    print(f"{'':13}nodes  {'largest |z|':24}  width ratio  min ESS  CPU s")
    failed, count = [], 0
    for name in names:
        try:
            scores = check(name, entries[name], options.folder, options)
        except gk.InputError as error:
            print(f"{name:13}{error}")
            scores = [math.nan]
        count += len(scores)
        failed += [name] * (not all(abs(z) <= BOUND for z in scores))
    print(f"{len(names) - len(failed)} of {len(names)} agree: {count} comparisons, |z| <= {BOUND}.")
    print(f"Outside it: {', '.join(failed) or 'none'}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
