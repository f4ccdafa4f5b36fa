"""The models that are tried for whatever a Model leaves open."""

from __future__ import annotations

import numpy as np

from bayesdecode.noise import MvNormal, NegativeBinomial, Noise, Normal
from bayesdecode.spaces import Space
from bayesdecode.trials import Trials
from bayesdecode.tuning import PerCondition, Smooth, Tuning

SPARSE = 0.4  # mean count per bin below which no transform makes counts normal


def candidates(
    space: Space, tuning: Tuning | None, noise: Noise | None, trials: Trials
) -> list[tuple[Tuning, Noise]]:
    """Pairs of parts, the soundest first. For counts that one can scale to any window."""
    tuning = tuning or (Smooth() if space.metric else PerCondition())
    return [(tuning, each.settled(trials)) for each in ([noise] if noise else _noises(trials))]


def _noises(trials: Trials) -> list[Noise]:
    counts = trials.are_counts()
    first: Noise = NegativeBinomial() if counts else Normal()
    if trials.n_units < 2 or (counts and np.nanmean(trials.values) < SPARSE):
        return [first]
    return [
        first,
        MvNormal(),
        MvNormal(stimulus_dependent=True),
        MvNormal(transform="asinh"),
        MvNormal(rank=2),
    ]
