"""Where kept draws go: memory, or a file that is mapped when they are wanted."""

from os import PathLike
from pathlib import Path

import numpy as np

from glmmkit.arrays import Floats
from glmmkit.errors import InputError


class Store:
    """The file holds raw float64 in the order (draws, chains, columns), so that it can grow."""

    def __init__(self, chains: int, columns: int, path: str | PathLike[str] | None) -> None:
        self.count = 0
        self._pieces = [np.empty((chains, 0, columns))]
        self._path = None if path is None else Path(path)
        self._write(self._pieces[0], "xb")

    def _write(self, rows: Floats, mode: str) -> None:
        if self._path:
            try:
                with self._path.open(mode) as file:
                    file.write(rows.swapaxes(0, 1).tobytes())
            except OSError as error:
                raise InputError(f"cannot write draws to {self._path}: {error.strerror}") from None

    def append(self, rows: Floats) -> None:
        """`rows` is (chains, draws, columns)."""
        self._write(rows, "ab")
        if not self._path:
            self._pieces.append(rows)
        self.count += rows.shape[1]

    def array(self) -> Floats:
        chains, _, columns = self._pieces[0].shape
        if self._path and self.count and columns:
            return np.memmap(self._path, float, "r", shape=(self.count, chains, columns)).swapaxes(
                0, 1
            )
        if len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces, axis=1)]
        return self._pieces[0]
