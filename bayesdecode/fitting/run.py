"""A whole fit: inner folds, the choice among candidates, calibration, then sampling."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from bayesdecode import folds
from bayesdecode.calibrating.corrector import Corrector
from bayesdecode.calibrating.inner import Correction, InnerFolds
from bayesdecode.fitting.nuts import Sampling
from bayesdecode.fitting.problem import Problem
from bayesdecode.fitting.variational import Approximation
from bayesdecode.member import Member
from bayesdecode.noise import Noise
from bayesdecode.priors import Prior
from bayesdecode.spaces import Space
from bayesdecode.trials import Trials
from bayesdecode.tuning import Tuning

Parts = tuple[Tuning, Noise]

INNER_FOLDS = 5
INNER_DRAWS = 60
MIN_TRIALS = 10  # below this, nothing can be learned from held-out trials
MAX_MEMBERS = 3
MIN_WEIGHT = 0.12


def fit_members(
    space: Space,
    candidates: Sequence[Parts],
    trials: Trials,
    prior: Prior,
    *,
    calibrate: bool,
    method: str,
    sampling: Sampling,
    seed: int | None,
) -> tuple[list[Member], Corrector, dict[str, float]]:
    """The members, their corrections, and each candidate's held-out information in bits per trial."""
    inner_seed, start_seed, *seeds = np.random.SeedSequence(seed).spawn(2 + len(candidates))
    kept, base, inner, scores = [0], Correction((1.0,)), None, dict[str, float]()
    with threadpool_limits(1, "blas"):  # threads go to folds and chains instead
        if (calibrate or len(candidates) > 1) and len(trials) >= MIN_TRIALS:
            inner = _inner_folds(space, candidates, trials, inner_seed, sampling.progressbar)
            kept, base, bits = _choose(inner, prior, trials)
            scores = {
                f"{tuning!r} + {noise!r}": b for (tuning, noise), b in zip(candidates, bits, strict=True)
            }
        if len(kept) > 1 and sampling.draws == Sampling.draws:
            sampling = replace(sampling, draws=sampling.draws // 2)
        members = []
        jobs = [(candidates[i], trials) for i in kept]
        for (problem, start), own in zip(
            list(_approximated(space, jobs, start_seed, True)), seeds, strict=False
        ):
            if method == "vi":
                members.append(problem.member_from(start, sampling.draws, own))
            else:
                members.append(problem.sample(start, sampling, own))
            _ = members[-1].predictive
    noises = [member.noise for member in members]
    if not calibrate or inner is None:
        return members, Corrector(noises, trials, Correction(base.weights)), scores
    return members, Corrector(noises, trials, base, inner.keeping(kept)), scores


def _inner_folds(
    space: Space, candidates: Sequence[Parts], trials: Trials, seed: np.random.SeedSequence, progressbar: bool
) -> InnerFolds:
    condition = folds.conditions(space, trials)
    # What matters on a continuum is how well the curves fill the gaps between the trained stimuli.
    between = space.continuous and condition is not None and condition.max() >= 3
    split = folds.split(
        space, trials, INNER_FOLDS, seed=int(seed.generate_state(1)[0]), leave_conditions_out=between
    )
    jobs = [(parts, trials.take(train)) for parts in candidates for train, _ in split]
    console = Console(stderr=True)
    results = track(
        _approximated(space, jobs, seed, False),
        "Held-out folds",
        total=len(jobs),
        console=console,
        transient=True,
        disable=not (progressbar and (console.is_terminal or console.is_jupyter)),
    )
    predictives = [
        {
            name: np.float32(value)
            for name, value in problem.member_from(found, INNER_DRAWS, seed).predictive.items()
        }
        for problem, found in results
    ]
    by_model = [predictives[start : start + len(split)] for start in range(0, len(jobs), len(split))]
    return InnerFolds(
        space, trials, [test for _, test in split], [noise for _, noise in candidates], by_model
    )


def _approximated(
    space: Space, jobs: Sequence[tuple[Parts, Trials]], seed: np.random.SeedSequence, thorough: bool
) -> Iterator[tuple[Problem, Approximation]]:
    """Optimise in threads while this one builds the next graphs, which PyTensor cannot do in parallel."""
    threads = os.cpu_count() or 1
    waiting: deque[tuple[Problem, Future[Approximation]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for (parts, trials), own in zip(jobs, seed.spawn(len(jobs)), strict=True):
            problem = Problem(space, *parts, trials)
            waiting.append((problem, pool.submit(problem.approximate, own, thorough)))
            while len(waiting) > min(threads, 4):
                problem, future = waiting.popleft()
                yield problem, future.result()
        for problem, future in waiting:
            yield problem, future.result()


def _choose(inner: InnerFolds, prior: Prior, trials: Trials) -> tuple[list[int], Correction, list[float]]:
    """The candidates to keep, heaviest first, their correction, and every candidate's score alone."""
    loss, n = inner.loss(prior), len(inner.noises)
    alone = [loss.minimise(np.arange(n) == i) for i in range(n)]
    use = np.ones(n, bool)
    weights, calibration = alone[0] if n == 1 else loss.minimise(use)
    while use.sum() > MAX_MEMBERS or weights[use].min() < MIN_WEIGHT:
        use[np.where(use, weights, np.inf).argmin()] = False
        weights, calibration = loss.minimise(use)
    if trials.duration is not None and trials.are_counts():
        use[0] = True  # even at no weight: it takes over in other windows
    kept = [int(i) for i in np.argsort(-weights, kind="stable") if use[i]]
    return (
        kept,
        Correction(tuple(weights[kept].tolist()), calibration),
        [-loss.of(*best) / np.log(2) for best in alone],
    )
