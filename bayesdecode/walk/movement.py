"""How far the stimulus moves in a bin of any width, given or learned from training."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdecode.spaces import Categories, Space
from bayesdecode.trials import Trials

RARE_JUMP = 1e-6
HORIZON = 0.5  # Seconds: about as long as a decoder pools evidence.
LONGEST_LAG = 256


@dataclass(frozen=True, eq=False)
class Movement:
    """A bin that is n times `per` long has steps of variance n · rate(n).

    Attributes:
        lags: (lag,) the values of n at which the rate is known; it is constant beyond them.
        rates: (lag, axis) in squared units of the stimulus.
        jump: The probability of a jump in `per` seconds.
        per: Seconds, or None if a bin of any width counts as n = 1.
    """

    lags: np.ndarray
    rates: np.ndarray
    jump: float
    per: float | None

    def over(self, duration: float | None) -> tuple[tuple[float, ...], float]:
        """The step's standard deviation along each axis, and the jump's probability."""
        n = duration / self.per if duration and self.per else 1.0
        step = tuple(float(np.sqrt(n * np.interp(n, self.lags, rate))) for rate in self.rates.T)
        # The smallest jump is a way to recover from a lost track, which short bins need no less.
        return step, max(1 - (1 - self.jump) ** n, min(self.jump, RARE_JUMP))


def learn_movement(space: Space, training: Trials, per: float | None) -> Movement:
    """From the changes of the stimulus between consecutive bins, each `per` seconds long."""
    steps = space.difference(training.points[1:], training.points[:-1])
    joined = ~np.isnan(steps).any(1)
    if training.segments is not None:
        joined &= np.diff(training.segments) == 0
    if not joined.any():
        raise ValueError(
            "No two consecutive training bins share a segment and have a known stimulus, so no step can be "
            "learned. `segments` must be equal on consecutive bins; or give the walk its step."
        )
    _check_unsorted(training, steps[joined])
    if isinstance(space, Categories):
        changes = (steps[joined].sum() + 0.5) / (joined.sum() + 1)
        # A jump may land where it began.
        return Movement(np.ones(1), np.zeros((1, 1)), min(changes * space.size / (space.size - 1), 1), per)
    _check_continuity(space, training.points, steps[joined])

    size = np.linalg.norm(steps / space.extent, axis=1)
    jumps = joined & (size > max(5 * np.quantile(size[joined], 0.9), 0.1))
    lags, rates = _spread_per_bin(steps, joined & ~jumps)
    # Real movement persists, so its spread outgrows that of a walk with the same single steps, and
    # such a walk would lag behind it. Match the spread over the horizon instead.
    rates = np.maximum.accumulate(rates)
    kept = np.unique(np.maximum(lags, HORIZON / per if per else 2))
    rates = np.column_stack([np.interp(kept, lags, rate) for rate in rates.T])
    return Movement(kept, rates, max(jumps.sum() / joined.sum(), RARE_JUMP), per)


def _spread_per_bin(steps: np.ndarray, walked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lags, and the mean squared displacement per bin over each, within unbroken stretches."""
    position = np.cumsum(np.where(walked[:, None], steps, 0), axis=0)
    position = np.vstack([np.zeros(steps.shape[1]), position])
    stretch = np.r_[0, np.cumsum(~walked)]
    lags, rates = [], []
    for lag in np.unique(np.geomspace(1, LONGEST_LAG, 17).round().astype(int)):
        within = stretch[lag:] == stretch[:-lag]
        if lag > 1 and within.sum() < 20 * lag:
            break
        lags.append(lag)
        rates.append(((position[lag:] - position[:-lag])[within] ** 2).mean(0) / lag)
    return np.array(lags, float), np.array(rates)


def _check_unsorted(training: Trials, steps: np.ndarray) -> None:
    moved = np.diff(training.points[:, 0])
    moved = moved[np.abs(moved) > 0]
    one_way = len(moved) > 1 and np.ptp(np.sign(moved)) == 0
    if training.segments is None and one_way and (steps == 0).mean() > 0.5:
        raise ValueError(
            "The training rows are sorted by condition, so they do not show how the stimulus moves. Give "
            "the walk its step (for categories, its jump), or pass segments= if they are a time series."
        )


def _check_continuity(space: Space, points: np.ndarray, steps: np.ndarray) -> None:
    known = points[~np.isnan(points).any(1)]
    by_chance = space.difference(known, np.random.default_rng(0).permutation(known))
    if len(steps) >= 50 and (steps**2).sum(1).mean() > 0.8 * (by_chance**2).sum(1).mean() > 0:
        raise ValueError(
            "Consecutive training stimuli are about as far apart as any two, so the rows are not a time "
            "series that a walk can follow. Keep the bins in time order, or give the walk its step."
        )
