"""The observed information at an optimum, by differences of the exact score.

On the boundary it is taken along the face of the cone that the optimum lies on, so that the other
standard errors stay valid.
"""

from typing import NamedTuple

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.likelihood.ascent import Objective
from glmmkit.likelihood.cone import Cone

_STEP = 1e-5  # as a share of a direction's natural scale
_FLAT = 1e-4  # observed against approximate information: under this, the data say nothing


class Face(NamedTuple):
    """The directions in which θ is free to move, each of about its natural scale."""

    directions: Floats  # (directions, parameters)
    bend: Floats  # the information that each gains because a boundary is curved


class Curvature(NamedTuple):
    axes: Floats  # rows: independent moves of θ, each of one standard error
    flat: Floats  # rows: directions in which the likelihood does not change
    uphill: Floats | None  # a direction in which it curves upward, at a saddle

    @property
    def covariance(self) -> Floats:
        return self.axes.T @ self.axes


def face_at(
    cone: Cone, point: Floats, score: Floats, information: Floats, free: Floats | None = None
) -> Face:
    """The face of a point that `settle` has seen. `free` spans the free parameters that may move."""
    free = np.eye(cone.free) if free is None else free
    directions = np.zeros((len(free) + len(point) - cone.free, len(point)))
    directions[: len(free), : cone.free] = free
    bend = np.zeros(len(directions))
    start, count = cone.free, len(free)
    for size, rank in zip(cone.blocks.tolist(), cone.ranks.tolist(), strict=True):
        block = slice(start, start + size * (size + 1) // 2)
        start = block.stop
        if size == 1:
            if rank:
                error = abs(information[block, block].item()) ** -0.5
                directions[count, block] = point[block] + error
            count += rank
            continue
        rows, columns = np.tril_indices(size)
        values, vectors = np.linalg.eigh(symmetric(point[block], size))
        # Turning the range towards a null direction v raises the variance along v to second order,
        # and the score there, v'Gv, is negative.
        slope = symmetric(score[block] * np.where(rows == columns, 1.0, 0.5), size)
        null = vectors[:, : size - rank]
        pushes, turn = np.linalg.eigh(null.T @ slope @ null)
        null[:] = null @ turn
        alone = vectors[rows] * vectors[columns]
        errors = np.abs(np.einsum("ka,kl,la->a", alone, information[block, block], alone)) ** -0.5
        scales = np.abs(values) + errors
        for a in range(size - rank, size):
            for b in range(a + 1):
                change = np.sqrt(scales[a] * scales[b]) * np.outer(vectors[:, a], vectors[:, b])
                directions[count, block] = (change + change.T)[rows, columns]
                if b < size - rank:
                    bend[count] = -2 * pushes[b] * scales[a] * scales[b] / values[a]
                count += 1
    return Face(directions[:count], bend[:count])


def symmetric(entries: Floats, size: int) -> Floats:
    matrix = np.zeros((size, size))
    matrix[np.tril_indices(size)] = matrix.T[np.tril_indices(size)] = entries
    return matrix


def observed_curvature(
    objective: Objective | None, point: Floats, information: Floats, face: Face
) -> Curvature:
    """Invert the observed information on the face. With no objective, `information` is exact.

    Differences are taken along directions that make the approximate information the identity, so
    that their error is small beside every eigenvalue.
    """
    approximate = face.directions @ information @ face.directions.T + np.diag(face.bend)
    unit = 1.0 / np.sqrt(np.abs(approximate.diagonal()) + 1e-300)
    values, vectors = np.linalg.eigh(approximate * unit * unit[:, None])
    known = np.abs(values) > 1e-12
    unknown = (vectors[:, ~known].T * unit) @ face.directions
    mixture = (vectors[:, known] / np.sqrt(np.abs(values[known]))).T * unit
    directions = mixture @ face.directions
    if objective is None:
        observed = np.diag(np.sign(values[known]))
    else:
        steps = _STEP / np.abs(mixture).max(axis=1, initial=0.0)
        scores = np.full((len(directions) + 1, len(point)), np.nan)
        objective.evaluate(point, scores[0], nearby=True)
        for trial, score in zip(point + steps[:, None] * directions, scores[1:], strict=True):
            objective.evaluate(trial, score, nearby=True)
        scores[~np.isfinite(scores)] = np.nan
        observed = (scores[0] - scores[1:]) @ directions.T / steps[:, None]
        observed = 0.5 * (observed + observed.T) + (mixture * face.bend) @ mixture.T
    return invert_curvature(observed, directions, unknown)


def invert_curvature(observed: Floats, directions: Floats, unknown: Floats) -> Curvature:
    """From the information along `directions`, in which it should be near the identity."""
    if not np.isfinite(observed).all():
        return Curvature(np.full((1, directions.shape[1]), np.nan), unknown, None)
    values, vectors = np.linalg.eigh(observed)
    axes, curved = vectors.T @ directions, values > _FLAT
    uphill = axes[0] if len(values) and values[0] < -10 * _FLAT else None
    flat = np.concatenate([unknown, axes[~curved]])
    return Curvature(axes[curved] / np.sqrt(values[curved, None]), flat, uphill)
