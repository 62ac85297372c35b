"""Times Cox regression against survival::coxph, and repeated measures against nlme::gls.

Each side goes from a table in memory to estimates and standard errors, in CPU time.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import glmmkit


def patients(rows: int = 1_000_000) -> pd.DataFrame:
    """Five covariates, a third of the times censored, and ties from recording whole days."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, 5))
    death, end = rng.exponential(np.exp(x @ np.linspace(-0.4, 0.4, 5))), rng.exponential(2, rows)
    frame = pd.DataFrame(x.round(4), columns=[f"x{j}" for j in range(1, 6)])
    return frame.assign(time=np.ceil(1000 * np.minimum(death, end)), status=1 * (death < end))


def visits(subjects: int = 1000, count: int = 8) -> pd.DataFrame:
    """Two arms and a baseline covariate, with dropout and missed visits."""
    rng = np.random.default_rng(2)
    subject, visit = np.divmod(np.arange(subjects * count), count)
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    errors = rng.multivariate_normal(np.zeros(count), 0.3 + 0.7**lags, subjects).ravel()
    frame = pd.DataFrame({"id": subject, "visit": visit + 1, "arm": subject % 2})
    frame["base"] = rng.normal(size=subjects)[subject].round(4)
    frame["y"] = (frame.base + 0.1 * visit * frame.arm + errors * (1 + visit / count)).round(4)
    seen = visit < rng.integers(2, 3 * count, subjects)[subject]
    return frame[seen & (rng.random(len(frame)) > 0.05)]


class Workload(NamedTuple):
    name: str
    frame: Callable[[], pd.DataFrame]
    formula: str
    options: dict[str, str]
    peer: str  # R, in the formula f and the table d
    target: float


_COX = "Surv(time, status) ~ x1 + x2 + x3 + x4 + x5"
WORKLOADS = [
    Workload("Cox, 1,000,000 rows", patients, _COX, {}, "coxph(f, d)", 2),
    Workload(
        "1,000 subjects, 8 visits, unstructured",
        visits,
        "y ~ base + arm * factor(visit)",
        {"residual": "us(visit | id)"},
        "gls(f, d, corSymm(form = ~ visit | id), varIdent(form = ~ 1 | visit))",
        10,
    ),
]
_SCRIPT = """suppressMessages({{library(survival); library(nlme)}})
d <- read.csv(commandArgs(TRUE)[1]); f <- {formula}
used <- system.time({{fit <- {peer}; se <- sqrt(diag(vcov(fit)))}})
cat(format(c(sum(used[1:2]), logLik(fit)), digits = 15))"""


def run(workload: Workload, rscript: str) -> tuple[float, float, float]:
    """Our seconds, the peer's, and our log-likelihood less the peer's."""
    frame = workload.frame()
    for _ in range(2):  # the first loads the compiled code
        started = time.process_time()
        fit = glmmkit.fit(workload.formula, frame, **workload.options)
        assert np.isfinite(fit.bse).all()
        ours = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "peer.R")
        frame.to_csv(data, index=False)
        script.write_text(_SCRIPT.format(**workload._asdict()))
        said = subprocess.run([rscript, script, data], capture_output=True, text=True, check=True)
    theirs, loglik = map(float, said.stdout.split())
    return ours, theirs, fit.loglik - loglik


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="one that has survival and nlme")
    rscript = parser.parse_args().rscript
    line = "{:42}{:>10}{:>10}{:>8}{:>8}{:>16}".format
    print(line("workload", "glmmkit s", "peer s", "ratio", "target", "loglik - peer's"))
    for workload in WORKLOADS:
        ours, theirs, gap = run(workload, rscript)
        figures = f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", workload.target
        print(line(workload.name, *figures, f"{gap:+.1e}"), flush=True)


if __name__ == "__main__":
    main()
