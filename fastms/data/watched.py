"""Reading a memory map whose file may change while a model refers to it."""

from typing import Any

import numpy as np
import xxhash

from fastms._validation import refuse_truncated_map

SEGMENT_VALUES = 2**16


class Watched:
    """An array that refuses to be read once it differs from what was first read.

    Modification times miss writes through another map, so segments of rows have checksums.
    """

    def __init__(self, array: np.ndarray, name: str) -> None:
        self.array, self.name = array, name
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.segment_rows = max(SEGMENT_VALUES * len(array) // (array.size or 1), 1)
        self.checksums: dict[int, int] = {}
        self.verifies = True  # a fit turns this off while it runs, to spare its later passes

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:]

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine may not have the file, so the values travel."""
        return np.asarray, (self[:],)

    def __getitem__(self, rows: slice) -> np.ndarray:
        if not self.is_unchanged(rows):
            raise ValueError(
                f"The file behind {self.name} has changed since the fit, and this model keeps no "
                "copy of it. Restore the file, or fit again."
            )
        return np.asarray(self.array)[rows]

    def is_unchanged(self, rows: slice = slice(None)) -> bool:
        refuse_truncated_map(self.array, self.name)
        array, size = np.asarray(self.array), self.segment_rows
        start, stop, _ = rows.indices(len(array))
        for first in range(start - start % size, stop, size):
            if self.verifies or first not in self.checksums:
                checksum = _checksum(array[first : first + size])
                if self.checksums.setdefault(first, checksum) != checksum:
                    return False
        return True


def _checksum(rows: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(np.ravel(rows, order="K").view(np.uint8).data)
