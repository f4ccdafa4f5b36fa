"""One step of the walk on a grid, as a small matrix for each axis."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesdecode.spaces import Categories, Space

NEGLIGIBLE = 1e-12
MAX_CELLS_PER_AXIS = 5000


class Transition(NamedTuple):
    """P(j | i) = x[i₀, j₀] · y[i₁, j₁] + anywhere, which is symmetric in i and j.

    A space with one axis is a plane one cell wide in x. `band` holds the diagonals of `y` that are not
    zero: band[d, i] = y[i, (i + d − len(band) // 2) mod cells].
    """

    x: np.ndarray
    y: np.ndarray
    band: np.ndarray
    anywhere: float


def check_size(space: Space) -> None:
    if max(space.shape) > MAX_CELLS_PER_AXIS:
        raise ValueError(
            f"A random walk takes at most {MAX_CELLS_PER_AXIS:,} cells per axis, but {space!r} has "
            f"{max(space.shape):,}. Use a coarser grid: estimates are finer than the grid."
        )


@lru_cache(maxsize=16)
def transition(space: Space, step: tuple[float, ...], jump: float, dtype: type) -> Transition:
    """Diffuse with standard deviation `step` along each axis, or with probability `jump` land anywhere."""
    *_, x, y = np.ones((1, 1)), *(_diffusion(space, axis, sd) for axis, sd in enumerate(step))
    jump = max(jump, NEGLIGIBLE)  # Every cell stays within reach, so no evidence can zero a message.
    x, y = (np.ascontiguousarray(matrix, dtype) for matrix in ((1 - jump) * x, y))
    return Transition(x, y, _band(y), dtype(jump / space.size))


def _band(matrix: np.ndarray) -> np.ndarray:
    n = len(matrix)
    offset = np.abs(np.subtract(*np.nonzero(matrix)))
    width = min(2 * np.minimum(offset, n - offset).max() + 1, n)
    cells = np.arange(n)
    return matrix[cells, (cells + np.arange(width)[:, None] - width // 2) % n]


def _diffusion(space: Space, axis: int, step: float) -> np.ndarray:
    """The heat kernel of the grid.

    Unlike a sampled Gaussian it has the variance asked for however small the step is beside a cell,
    and it reflects at the edges, so a flat distribution stays flat.
    """
    n = space.shape[axis]
    if step == 0 or isinstance(space, Categories):
        return np.eye(n)
    if space.continuous:
        matrix = _between_cells(n, (step / space.cell[axis]) ** 2, bool(space.period))
    else:
        matrix = _between_listed(space, step)
    matrix[matrix < NEGLIGIBLE] = 0
    matrix[np.diag_indices(n)] += 1 - matrix.sum(1)
    return matrix


def _between_cells(n: int, variance: float, wraps: bool) -> np.ndarray:
    ring = n if wraps else 2 * n  # A line that reflects at both ends is half of a ring.
    spread = np.fft.irfft(np.exp(variance * (np.cos(2 * np.pi * np.fft.rfftfreq(ring)) - 1)), ring)
    direct = sliding_window_view(spread[np.arange(1 - n, n)], n)[::-1]
    return direct + (0 if wraps else sliding_window_view(spread[1:], n))


def _between_listed(space: Space, step: float) -> np.ndarray:
    """Diffusion from each listed stimulus to its neighbours, at a rate that falls as distance squared."""
    values = space.axes[0]
    gaps = np.diff(values, append=values[0] + (space.period or np.inf))
    rates = np.roll(np.diag(0.5 / np.maximum(gaps / step, 1e-3) ** 2), 1, axis=1)
    rates = rates + rates.T
    decay, modes = np.linalg.eigh(rates - np.diag(rates.sum(1)))
    return (modes * np.exp(decay)) @ modes.T
