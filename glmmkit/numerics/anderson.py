"""Anderson's (1965) acceleration of a fixed-point iteration."""

from collections import deque

import numpy as np

from glmmkit.arrays import Floats

_MEMORY = 8


class Anderson:
    def __init__(self) -> None:
        self._results: deque[Floats] = deque(maxlen=_MEMORY)
        self._residuals: deque[Floats] = deque(maxlen=_MEMORY)

    def extrapolate(self, result: Floats, residual: Floats) -> Floats:
        """The affine mixture of the recent results whose residuals most nearly cancel."""
        self._results.append(result.ravel())
        self._residuals.append(residual.ravel())
        residuals = np.array(self._residuals)
        products = residuals @ residuals.T
        products.flat[:: len(products) + 1] *= 1 + 1e-10
        weights = np.linalg.solve(products, np.ones(len(products)))
        return (weights @ np.array(self._results) / weights.sum()).reshape(result.shape)
