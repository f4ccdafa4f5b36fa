"""A decoder's model run forwards: simulated responses, their probability, and the model of the stimulus."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdecode.deferred import graphs, pm, pt
from bayesdecode.interpolation import interpolate
from bayesdecode.priors import Prior
from bayesdecode.spaces import Space
from bayesdecode.trials import Trials, as_duration, as_trials

if TYPE_CHECKING:
    from pymc import Model

    from bayesdecode.decoder import Decoder

BLOCK = 200_000  # trials × units evaluated at once


def simulate(decoder: Decoder, stimulus: ArrayLike, duration: ArrayLike | None, seed: Any) -> xr.DataArray:
    space, member, rng = decoder.space, decoder.members[0], np.random.default_rng(seed)
    points = space.to_points(stimulus)
    if np.isnan(points).any():
        raise ValueError("Cannot simulate a response to a missing stimulus. Leave those trials out.")
    trials = timed(decoder, len(points), duration)
    values = np.concatenate(
        [
            graphs.random_draw(member.noise.distribution(moments, trials.exposure[rows]), rng)
            for rows, moments in _by_block(decoder, points)
        ]
    )
    if values.dtype.kind == "f" and decoder.training is not None and decoder.training.are_counts():
        values = values.round().clip(0).astype(int)
    coords = {"unit": decoder.units} if decoder.labelled else {}
    shown = space.to_stimulus(points).reshape(len(points), -1).T
    coords |= {dim: ("trial", column) for dim, column in zip(space.dims, shown, strict=True)}
    if trials.duration is not None:
        coords["duration"] = ("trial", np.array(trials.duration))
    return xr.DataArray(values, coords, ("trial", "unit"), "response")


def log_likelihood(
    decoder: Decoder, responses: Any, stimulus: Any, duration: ArrayLike | None
) -> xr.DataArray:
    trials = decoder.prepare(as_trials(responses, stimulus, decoder.space, duration=duration))
    _check_windows(decoder, trials)
    noise, known = decoder.members[0].noise, ~np.isnan(trials.points).any(1)
    values, exposure = trials.values[known], trials.exposure[known]
    result = np.full(len(trials), np.nan)
    result[known] = np.concatenate(
        [
            graphs.evaluate(
                [noise.log_likelihood(moments, pt.as_tensor(values[rows].astype(float)), exposure[rows])]
            )[0]
            for rows, moments in _by_block(decoder, trials.points[known])
        ]
    )
    return xr.DataArray(
        result, {"trial": trials.index}, "trial", "log_likelihood", {"measure": decoder.measure}
    )


def stimulus_model(decoder: Decoder, trials: Trials, prior: Prior) -> Model:
    if hasattr(prior, "log_marginals"):
        raise ValueError(
            "A random walk is solved exactly on the grid, and has no PyMC form. Pass prior='flat'."
        )
    _check_windows(decoder, trials)
    space = decoder.space
    with pm.Model(coords={"trial": trials.index, "unit": decoder.units}, model=None) as model:
        points = _stimulus(space, len(trials), prior, decoder.excluded)
        for number, (member, weight) in enumerate(zip(decoder.members, decoder.weights, strict=True)):
            moments = member.predictive_graph(points)
            if number == 0:
                member.noise.observe("response", moments, trials)
            if power := weight - (number == 0):
                each = member.noise.log_likelihood(
                    moments, pt.as_tensor(trials.values.astype(float)), trials.exposure
                )
                pm.Potential(f"member_{number}", power * each.sum())
    return model


def _stimulus(space: Space, n: int, prior: Prior, excluded: np.ndarray | None) -> Any:
    """Declare `stimulus` in the user's units (its position on a discrete space), and return it as points."""
    log_prior = prior.values
    if excluded is not None:
        log_prior = np.where(excluded, -np.inf, 0 if log_prior is None else log_prior)[None].reshape(
            -1, space.size
        )
    if not space.continuous:
        weights = np.exp(np.zeros(space.size) if log_prior is None else log_prior.squeeze())
        position = pm.Categorical("stimulus", weights / weights.sum(-1, keepdims=True), dims="trial")
        return pt.as_tensor(space.points)[position]
    if space.ndim > 1:
        pm.modelcontext(None).add_coord("axis", space.dims)
    low, high = space.to_stimulus(space.bounds.T).reshape(2, -1).squeeze()
    stimulus = pm.Uniform("stimulus", low, high, dims=("trial", "axis")[: space.ndim])
    points = stimulus[:, None] if space.ndim == 1 else stimulus
    if log_prior is not None:
        rows = interpolate(space, pt.as_tensor(log_prior.clip(-1e3).T), points, pt)
        pm.Potential("prior", (rows if len(log_prior) == 1 else pt.diagonal(rows)).sum())
    return points


def timed(decoder: Decoder, n: int, duration: ArrayLike | None, member: int = 0) -> Trials:
    """n trials without responses, in windows in which that member holds."""
    trials = Trials(np.empty((n, 0)), None, pd.RangeIndex(n))
    trials = decoder.with_duration(
        trials if duration is None else replace(trials, duration=as_duration(duration, n))
    )
    _check_windows(decoder, trials, member)
    return trials


def _check_windows(decoder: Decoder, trials: Trials, member: int = 0) -> None:
    if (window := decoder.corrector.windows(trials.exposure).max()) and not decoder.corrector.scaling()[
        member
    ]:
        raise ValueError(
            f"{decoder.members[member].name} was fitted on windows of {decoder.corrector.trained_windows()}, and "
            f"cannot scale to {window:.4g} s. Use the trained duration, or fit at this one."
        )


def _by_block(decoder: Decoder, points: np.ndarray) -> Any:
    step = max(BLOCK // len(decoder.units), 1)
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        yield rows, decoder.members[0].predictive_graph(graphs.data(points[rows]))
