"""Work on a table a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

BLOCK_CELLS = 2**17
BLOCK_ROWS = 2048
MAX_VALUES = 1_000_000_000


def rows_per_block(cells: int) -> int:
    """How many rows of a table fit in the processor's cache."""
    return min(max(BLOCK_CELLS // cells, 1), BLOCK_ROWS)


def split(rows: int, cells: int) -> list[slice]:
    step = rows_per_block(cells)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def run(
    work: Callable[[slice], tuple[np.ndarray, ...]], slices: list[slice], threaded: bool
) -> tuple[np.ndarray, ...]:
    """Each array that `work` returns, joined over the slices."""
    results = [work(rows) for rows in slices]
    return tuple(np.concatenate(parts) for parts in zip(*results, strict=True))


def allocate(rows: int, cells: int, dtype: DTypeLike) -> np.ndarray:
    """An empty table, unless it is past the limit."""
    if rows * cells > MAX_VALUES:
        raise ValueError(
            f"{rows:,} trials × {cells:,} grid points is past the limit of {MAX_VALUES:,} values in memory. "
            "Take some trials at a time, as in posterior[:10_000], or use a coarser grid. "
            "map, width and summary() have no such limit."
        )
    return np.empty((rows, cells), dtype)
