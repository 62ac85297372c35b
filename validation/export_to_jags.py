"""Export formula models, run them in JAGS, and compare with glmmkit's own Gibbs fit.

python validation/export_to_jags.py [NAME ...]       (needs `jags` on the path)
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import glmmkit as gk
from glmmkit.bayes.diagnostics import summarise

BOUND = 3.5  # on |z|, which 50 correct comparisons stay within 97.5% of the time
MODELS = {
    "gaussian": ("dyestuff", "Yield ~ 1 + (1 | Batch)", {}),
    "slopes": ("sleepstudy", "Reaction ~ Days + (Days | Subject)", {}),
    "binomial": ("seeds", "cbind(r, n - r) ~ x1 * x2 + (1 | plate)", {"family": "binomial"}),
    "priors": (
        "cbpp",
        "cbind(incidence, size - incidence) ~ period + (1 | herd)",
        {"family": "binomial", "link": "cloglog", "prior": ["fixed=flat", "sd=exponential(1)"]},
    ),
    "inflated": ("hearts", "count ~ phase + (1 | patient)", {"family": "poisson", "zi": "~ 1"}),
    "negbin": ("hearts", "count ~ phase", {"family": "negbin"}),
    "gamma": ("dyestuff", "Yield ~ 1 + (1 | Batch)", {"family": "gamma"}),
}


def jags_draws(folder: Path, parameters: int) -> np.ndarray:
    done = subprocess.run(["jags", "run.jags"], cwd=folder, capture_output=True, text=True)
    if not (files := sorted(folder.glob("CODAchain*.txt"))) or done.returncode:
        raise RuntimeError(done.stdout[-500:] + done.stderr)
    return np.array([np.loadtxt(file)[:, 1].reshape(parameters, -1).T for file in files])


def main() -> int:
    largest = 0.0
    for name in sys.argv[1:] or MODELS:
        data, formula, options = MODELS[name]
        fit = gk.fit(formula, f"example:{data}", method="gibbs", draws=5000, seed=1, **options)
        with tempfile.TemporaryDirectory() as folder:
            place = gk.export_bugs(formula, f"example:{data}", folder=folder, **options)
            theirs = summarise(jags_draws(place, len(fit.table)))
        ours = fit.table
        z = np.abs(ours.estimate - theirs["estimate"]) / np.hypot(ours.mc_error, theirs["mc_error"])
        ratio = ours.se / theirs["se"]
        largest = max(largest, z.max())
        print(
            f"{name:10} largest |z| {z.max():.1f}; SD ratio {ratio.min():.2f} to {ratio.max():.2f}"
        )
    return int(not largest <= BOUND)


if __name__ == "__main__":
    sys.exit(main())
