"""PyMC with nutpie, in an interpreter of their own, under glmmkit's default priors.

Random effects are centred where each group says much about its own, and not for binary data.
"""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from validation.benchmarks.workers.serve import clocked, serve

_TUNE, _MOST_DRAWS = 400, 2000  # nutpie's own warm-up; its draws are nearly independent


def _effects(name: str, levels: int, size: int, scale: float, centred: bool):
    """The effects by level, and the root of their covariance. `size` is 1 or 2."""
    sd = pm.HalfStudentT(f"sd{name}", nu=3, sigma=scale, shape=size)
    root = sd[:, None]
    if size == 2:
        r = pm.Uniform(f"cor{name}", -1, 1)
        root = root * pt.stack([pt.stack([1.0, 0.0]), pt.stack([r, pt.sqrt(1 - r**2)])])
    if not centred:
        return pm.Normal(name, shape=(levels, size)) @ root.T, root
    first = pm.Normal(name, 0, root[0, 0], shape=levels)
    columns = [first]
    if size == 2:
        columns.append(pm.Normal(f"{name}b", first * root[1, 0] / root[0, 0], root[1, 1]))
    return pt.stack(columns, axis=1), root


def _model(job: dict, arrays) -> pm.Model:
    family, unit, basis = job["family"], float(arrays["unit"]), arrays["basis"]
    is_linear = family == "gaussian"
    with pm.Model() as model:
        fixed = pm.Normal(
            "fixed", arrays["centre"] * basis.mean(1), unit * (10 if is_linear else 5)
        )
        eta, table = fixed @ basis, [arrays["back"] @ fixed]
        for k in range(sum(name.startswith("codes") for name in arrays)):
            codes, columns = arrays[f"codes{k}"], arrays[f"basis{k}"]
            scale, centred = unit if is_linear else 2.5, family != "binomial"
            effects, root = _effects(f"b{k}", int(codes.max()) + 1, len(columns), scale, centred)
            eta += sum(effects[:, j][codes] * column for j, column in enumerate(columns))
            root = arrays[f"back{k}"] @ root
            table.append(sd := pt.sqrt((root**2).sum(1)))
            table += [(root[0] @ root[1] / sd.prod())[None]] if len(columns) == 2 else []
        if is_linear:
            table.append((sigma := pm.HalfStudentT("sigma", nu=3, sigma=unit))[None])
            pm.Normal("y", eta, sigma, observed=arrays["y"])
        elif family == "poisson":
            pm.Poisson("y", pt.exp(eta), observed=arrays["y"])
        else:
            pm.Bernoulli("y", logit_p=eta, observed=arrays["y"])
        pm.Deterministic("parameters", pt.concatenate(table))
    return model


def answer(job: dict) -> dict:
    model = _model(job, np.load(job["arrays"]))
    compiling, compiled = clocked(
        lambda: nutpie.compile_pymc_model(model, var_names=["parameters"])
    )
    options = {"chains": job["chains"], "cores": 1, "seed": 1, "progress_bar": False}
    lengths = {"tune": min(_TUNE, job["draws"] // 2), "draws": min(job["draws"], _MOST_DRAWS)}
    seconds, trace = clocked(lambda: nutpie.sample(compiled, **lengths, **options))
    draws = np.ascontiguousarray(trace.posterior["parameters"], float)
    draws.tofile(job["output"])
    return {"seconds": seconds, "shape": draws.shape, "compiling": compiling}


if __name__ == "__main__":
    serve(answer)
