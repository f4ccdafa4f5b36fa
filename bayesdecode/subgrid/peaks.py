"""The highest point of an interpolated likelihood or posterior."""

from __future__ import annotations

import numpy as np

from bayesdecode.subgrid.patches import PATCH_SIZE, calibrate, evaluate, fill_ceiling, fit_patch, kernel


@kernel
def _best_step(slope: float, curvature: float, low: float, high: float) -> float:
    """The x in [low, high] that maximises slope · x + curvature · x² / 2, or 0 if all are equal."""
    if curvature < 0:
        return min(max(-slope / curvature, low), high)
    if slope == 0 and curvature == 0:
        return 0.0
    return high if slope + curvature * (low + high) / 2 > 0 else low


@kernel
def _box_step(gu: float, gv: float, uu: float, uv: float, vv: float, box: tuple) -> tuple[float, float]:
    """The maximum of a quadratic over a box: inside it, or else on one of its sides."""
    u0, u1, v0, v1 = box
    if uv == 0:
        return _best_step(gu, uu, u0, u1), _best_step(gv, vv, v0, v1)
    det = uu * vv - uv * uv
    if uu < 0 < det:
        u, v = (uv * gv - vv * gu) / det, (uv * gu - uu * gv) / det
        if u0 <= u <= u1 and v0 <= v <= v1:
            return u, v
    best = best_u = best_v = 0.0
    for side in range(4):
        if side < 2:
            u = box[side]
            v = _best_step(gv + uv * u, vv, v0, v1)
        else:
            v = box[side]
            u = _best_step(gu + uv * v, uu, u0, u1)
        gain = u * (gu + uu * u / 2 + uv * v) + v * (gv + vv * v / 2)
        if gain > best:
            best, best_u, best_v = gain, u, v
    return best_u, best_v


@kernel
def _climb(like: np.ndarray, prior: np.ndarray, shaping: tuple, u: float, v: float, box: tuple) -> tuple:
    """Newton's method inside a box; the highest (value, u, v) it meets.

    The calibration is replaced by its tangent at each step, which lies below it and so keeps the climb going.
    """
    best = (-np.inf, u, v)
    for _ in range(60):
        a, b = evaluate(like, u, v), evaluate(prior, u, v)
        value, w = calibrate(a[0], shaping)
        if value + b[0] >= best[0]:
            best = (value + b[0], u, v)
        room = (box[0] - u, box[1] - u, box[2] - v, box[3] - v)
        du, dv = _box_step(
            w * a[1] + b[1], w * a[2] + b[2], w * a[3] + b[3], w * a[4] + b[4], w * a[5] + b[5], room
        )
        if abs(du) + abs(dv) < 1e-7:
            break
        u, v = u + du, v + dv
    return best


@kernel
def _reach(table: np.ndarray, prior: np.ndarray, i: int, j: int, periodic: bool) -> float:
    """How far a peak may lie from a cell's centre toward its neighbour (i, j)."""
    j = j % table.shape[1] if periodic else j
    if not (0 <= i < table.shape[0] and 0 <= j < table.shape[1]):
        return 0.5
    return 0.75 if table[i, j] > -np.inf and (prior.size == 0 or prior[i, j] > -np.inf) else 0.5


@kernel
def find_peaks(
    tables: np.ndarray,
    priors: np.ndarray,
    shapings: np.ndarray,
    periodic: bool,
    start: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each row's highest (value, x, y) of calibrated table + prior to `out`.

    The search begins in the cell `start`, and visits every other whose ceiling is above the best so far.
    """
    _, nx, ny = tables.shape
    like, belief = np.empty(PATCH_SIZE), np.empty(PATCH_SIZE)
    ceiling, prior_ceiling = np.empty((nx, ny), tables.dtype), np.empty((nx, ny), tables.dtype)
    bounds, prior_bounds = ceiling.reshape(nx * ny), prior_ceiling.reshape(nx * ny)
    cell = (-0.5, 0.5, -0.5, 0.5)
    for row in range(len(tables)):
        table, prior = tables[row], priors[min(row, len(priors) - 1)]
        shaping = (shapings[row, 0], shapings[row, 1], shapings[row, 2])
        fill_ceiling(table, periodic, ceiling)
        if prior.size:
            if row < len(priors):
                fill_ceiling(prior, periodic, prior_ceiling)
            for k in range(nx * ny):
                bounds[k] = calibrate(np.float64(bounds[k]), shaping)[0] + prior_bounds[k]
        best, x, y = -np.inf, 0.0, 0.0
        k, following = start[row], 0
        while k < nx * ny:
            i, j = k // ny, k % ny
            if table[i, j] > -np.inf and (prior.size == 0 or prior[i, j] > -np.inf):
                fit_patch(table, i, j, periodic, like)
                fit_patch(prior, i, j, periodic, belief)
                value, u, v = _climb(like, belief, shaping, 0.0, 0.0, cell)
                if shaping[2] > 0:
                    # Under a heavy tail, the likelihood's own peak may be a second one in the same cell.
                    _, u2, v2 = _climb(like, belief, (shaping[0], shaping[1], 0.0), u, v, cell)
                    other = _climb(like, belief, shaping, u2, v2, cell)
                    if other[0] > value:
                        value, u, v = other
                if value > best:
                    best, x, y = value, i + u, j + v
                    if max(abs(u), abs(v)) > 0.4999:
                        # Neighbouring patches differ a little where they meet: follow this one to its top.
                        box = (
                            -_reach(table, prior, i - 1, j, periodic),
                            _reach(table, prior, i + 1, j, periodic),
                            -_reach(table, prior, i, j - 1, periodic),
                            _reach(table, prior, i, j + 1, periodic),
                        )
                        _, u, v = _climb(like, belief, shaping, u, v, box)
                        if max(abs(u), abs(v)) < 0.7499:
                            x, y = i + u, j + v
            k = following
            while k < nx * ny and (bounds[k] <= best or k == start[row]):
                k += 1
            following = k + 1
        out[row, 0], out[row, 1], out[row, 2] = best, x, y
