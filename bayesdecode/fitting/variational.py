"""A normal approximation of the posterior: the fast fit for inner folds, and the start for NUTS."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdecode.fitting.density import Density


@dataclass(frozen=True)
class Approximation:
    """Independent normals over the flat parameter vector; `bound` is the evidence lower bound in nats."""

    mean: np.ndarray
    sd: np.ndarray
    bound: float

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """(n, parameter) draws in mirrored pairs, whose mean is exact."""
        noise = rng.standard_normal(((n + 1) // 2, 1, len(self.mean)), np.float32) * np.array(
            [[1], [-1]], np.float32
        )
        return (
            self.mean.astype(np.float32) + self.sd.astype(np.float32) * noise.reshape(-1, len(self.mean))[:n]
        )


def approximate(density: Density, rng: np.random.Generator, steps: int) -> Approximation:
    """Maximise the bound by Adam, with mirrored draws, and average the last third of the path."""
    size = len(density.start)
    state = np.stack([density.start, np.full(size, -1.0)])  # mean, log sd
    momentum, power, total = np.zeros((3, 2, size))
    bounds, taken = [], 0
    for step in range(steps):
        sd = np.exp(state[1])
        shift = sd * rng.standard_normal(size)
        (ahead, up), (behind, down) = density(state[0] + shift), density(state[0] - shift)
        gradient = np.stack([(up + down) / 2, (up - down) / 2 * shift + 1])
        if not (np.isfinite(ahead + behind) and np.isfinite(gradient).all()):
            state[1] -= 0.3
            continue
        taken += 1
        momentum += 0.25 * (gradient - momentum)
        power += max(0.05, 1 / taken) * (gradient**2 - power)
        move = momentum / (np.sqrt(power) + 1e-12) * 0.3 * min(1, 1.15 - step / steps)
        # A mean moves in its own standard deviations, but not so slowly that a narrow one is stranded.
        move[0] *= np.maximum(sd, 0.3 * (1 - 1.5 * step / steps))
        move[1] *= 0.4
        state += move
        if 3 * step >= 2 * steps:
            total += state
            bounds.append((ahead + behind) / 2 + state[1].sum())
    if not bounds:
        raise ValueError(
            "The model gives the training data no finite probability at its starting point. Check that your "
            "own priors, tuning or covariance are valid there, and that rates are positive for counts."
        )
    mean, log_sd = total / len(bounds)
    return Approximation(mean, np.exp(log_sd), float(np.mean(bounds)))
