"""From the engines' θ = (γ, γ_zi, φ, Ψ) to the parameters that users see, by the delta method."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dtrtri

from glmmkit.arrays import Floats
from glmmkit.latent.layout import Layout, pair, unpack
from glmmkit.likelihood.curvature import Curvature
from glmmkit.model.design import Design, Grouping
from glmmkit.model.estimates import Effects, covariances_of


def _inverse(triangle: Floats) -> Floats:
    return dtrtri(triangle)[0] if len(triangle) else triangle


def coefficient_map(design: Design) -> Floats:
    """The matrix that takes (γ, γ_zi) on the unit-free bases to the user's coefficients."""
    if "coefficient map" not in design.derived:
        triangle = design.fixed.triangle
        if design.zi is not None:
            corner = np.zeros((len(triangle), len(design.zi.triangle)))
            triangle = np.block([[triangle, corner], [corner.T, design.zi.triangle]])
        design.derived["coefficient map"] = _inverse(triangle)
    return design.derived["coefficient map"]


def groupings_of(design: Design, layout: Layout) -> Iterator[tuple[Grouping, range, Floats]]:
    """In the formula's order: each grouping, its effects, and the map to the user's effects."""
    for grouping, place in zip(design.groupings, np.argsort(layout.order), strict=True):
        effects = range(*np.searchsorted(layout.grouping, [place, place + 1]))
        yield grouping, effects, _inverse(grouping.effects.triangle)


def reported(design: Design, layout: Layout, theta: Floats, log_phi: bool) -> tuple[Floats, Floats]:
    """The values of `design.parameters`, and their Jacobian, which is NaN on a boundary."""
    to_user = coefficient_map(design)
    count, before = len(to_user), len(theta) - len(layout.entries)
    values, jacobian = np.empty(len(theta)), np.zeros((len(theta), len(theta)))
    values[:count], jacobian[:count, :count] = to_user @ theta[:count], to_user
    # Ψ itself, then its derivative in each entry.
    stack = np.array([unpack(layout, e) for e in (theta[before:], *np.eye(len(layout.entries)))])
    for _, effects, back in groupings_of(design, layout):
        on_basis = stack[:, effects][:, :, effects]
        own = back @ on_basis @ back.T
        # A covariate far from zero brings its correlation with the intercept near 1 on its own.
        singular = len(effects) > 1 and np.linalg.cond(on_basis[0]) > 1e13
        sd = np.sqrt(np.maximum(own[0].diagonal(), 0.0))
        inverse = 1.0 / np.where(sd > 0, sd, np.nan)
        by_log_sd = 0.5 * own[1:].diagonal(axis1=1, axis2=2).T * inverse[:, None] ** 2
        values[count : count + len(sd)] = sd
        jacobian[count : count + len(sd), before:] = sd[:, None] * by_log_sd
        count += len(sd)
        for a, b in layout.entries.tolist():
            if a in effects and a != b:
                a, b = a - effects.start, b - effects.start
                scaled = own[:, a, b] * inverse[a] * inverse[b]
                perfect = singular and abs(scaled[0]) > 1 - 1e-10
                values[count] = np.sign(scaled[0]) if perfect else scaled[0]
                slope = scaled[1:] - scaled[0] * (by_log_sd[a] + by_log_sd[b])
                jacobian[count, before:] = np.nan if perfect else slope
                count += 1
    if count < len(theta) and (dispersion := design.family.dispersion):
        phi = math.exp(theta[before - 1]) if log_phi else theta[before - 1]
        if phi > 0:
            values[-1] = phi**dispersion.power
            jacobian[-1, before - 1] = dispersion.power * values[-1] / (1.0 if log_phi else phi)
        else:
            values[-1], jacobian[-1] = math.inf if dispersion.power < 0 else 0.0, np.nan
    return values, jacobian


def reported_covariance(jacobian: Floats, curvature: Curvature) -> Floats:
    """NaN for a parameter on a boundary, and for one that moves where the likelihood is flat."""
    covariance = jacobian @ curvature.covariance @ jacobian.T
    if len(curvature.flat):
        flat = curvature.flat / np.linalg.norm(curvature.flat, axis=1, keepdims=True)
        loose = np.abs(jacobian @ flat.T).max(axis=1) > 1e-4 * np.linalg.norm(jacobian, axis=1)
        covariance[loose] = covariance[:, loose] = np.nan
    return covariance


def level_covariances(layout: Layout, inverse: Floats, effects: range) -> Floats:
    """(effects, effects, levels): the blocks of H⁻¹ for one grouping."""
    cells = layout.cell_of[layout.first[effects.start] : layout.first[effects.start + 1]]
    return np.array([[inverse[layout.slots[pair(a, b), cells]] for b in effects] for a in effects])


def predicted_effects(
    design: Design, layout: Layout, root: Floats, inverse: Floats, u: Floats, loadings: Floats
) -> tuple[Effects, ...]:
    """b = root · u, where u has variance H⁻¹ given the parameters, and `loadings`' more without."""
    predictions = []
    for _, effects, back in groupings_of(design, layout):
        to_user = back @ root[effects][:, effects]
        elements = slice(layout.first[effects.start], layout.first[effects.stop])
        shape = (len(effects), (elements.stop - elements.start) // len(effects))
        blocks = level_covariances(layout, inverse, effects)
        given = np.einsum("ea,abl,eb->el", to_user, blocks, to_user)
        added = np.square(to_user @ loadings[:, elements].reshape(len(loadings), *shape)).sum(
            axis=0
        )
        estimate = to_user @ u[elements].reshape(shape)
        predictions.append(Effects(estimate.T, np.sqrt(given + added).T, np.sqrt(given).T))
    return tuple(predictions)


def path_history(design: Design, layout: Layout, path: Floats, log_phi: bool) -> dict[str, Floats]:
    """The log-likelihood and the parameters by iteration, from rows of (value, the end of θ)."""
    missing = len(design.parameters) - (path.shape[1] - 1)
    thetas = np.pad(path[:, 1:], ((0, 0), (missing, 0)))
    values = np.array([reported(design, layout, theta, log_phi)[0] for theta in thetas])
    names = [parameter.name for parameter in design.parameters]
    return {"loglik": path[:, 0], **dict(zip(names[missing:], values.T[missing:], strict=True))}


def theta_of(design: Design, layout: Layout, values: Floats, log_phi: bool) -> Floats:
    """The reverse of `reported`. The correlations of an effect that does not vary may be NaN."""
    count, psi = len(coefficient_map(design)), np.zeros((len(layout.z), len(layout.z)))
    parts = [np.linalg.solve(coefficient_map(design), values[:count])]
    covariances = covariances_of(design, values)
    for (grouping, effects, _), covariance in zip(
        groupings_of(design, layout), covariances, strict=True
    ):
        triangle = grouping.effects.triangle
        psi[np.ix_(effects, effects)] = triangle @ covariance @ triangle.T
    if dispersion := design.family.dispersion:
        phi = values[-1:] ** (1 / dispersion.power)
        parts.append(np.log(phi) if log_phi else phi)
    return np.concatenate([*parts, psi[tuple(layout.entries.T)]])
