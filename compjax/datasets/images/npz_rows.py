"""Reads an array of an .npz archive in blocks of rows, so that it need not fit in memory."""

import math
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Returns the shape, whether the values are in Fortran's order, and their type."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


class NpzRows:
    """An array in an open archive, of which only the header has been read.

    NumPy itself can only unpack such an array whole.
    """

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive = archive
        self._member = name if name in archive.namelist() else f"{name}.npy"
        with archive.open(self._member) as file:
            self.shape, self._is_fortran, self.dtype = _read_header(file)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        """Yields the array from its start, in blocks of that many rows."""
        with self._archive.open(self._member) as file:
            # In Fortran's order, each row is spread over the whole file, so all of it must be read.
            # An array of objects goes to NumPy too, which refuses to unpickle it.
            if self._is_fortran or self.dtype.hasobject:
                whole = np.lib.format.read_array(file)
                yield from (whole[start : start + rows] for start in range(0, len(whole), rows))
                return
            _read_header(file)
            for start in range(0, self.shape[0], rows):
                shape = min(rows, self.shape[0] - start), *self.shape[1:]
                content = file.read(math.prod(shape) * self.dtype.itemsize)
                yield np.frombuffer(content, self.dtype).reshape(shape)
