"""Accuracy and coverage on simulated and published data: python benchmarks/accuracy.py [CHECK ...]"""

import argparse
import resource
import time

import numpy as np
from scipy.special import log_softmax
from scipy.stats import multivariate_normal

import bayesdecode as bd
from bayesdecode.noise import MvNormal, NegativeBinomial, Poisson
from bayesdecode.tuning import Smooth, VonMises

OPTIONS = {"seed": 0, "progressbar": False}


def population(space, rng, n, noise=None, **values):
    """Known parameters of n varied von Mises units, and their decoder."""
    values |= {
        "baseline": rng.lognormal(0.7, 0.5, n),
        "amplitude": rng.lognormal(2.3, 0.5, n),
        "preferred": rng.uniform(0, 360, n),
        "concentration": rng.lognormal(0.7, 0.4, n),
    }
    return values, bd.Model(space, VonMises(), noise).with_parameters(**values)


def covered(posterior, stimulus):
    return float((posterior.rank(stimulus) < 0.95).mean())


def recovery():
    """Coverage of 95% sets and of the parameters' 95% intervals, over 20 fits of 20 units."""
    shown = np.arange(12) * 30.0
    for repeats in (5, 100):
        sets, parameters = {"continuous": [], "discrete": []}, []
        for seed in range(20):
            rng, space = np.random.default_rng(seed), bd.Circle(360, 180 if seed % 2 else shown)
            values, truth = population(space, rng, 20)
            model, training = bd.Model(space, VonMises(), Poisson()), np.tile(shown, repeats)
            decoder = model.fit(truth.simulate(training, duration=0.5, seed=rng), calibrate=False, **OPTIONS)
            test = rng.uniform(0, 360, 1000) if space.continuous else rng.choice(shown, 1000)
            posterior = decoder.decode(truth.simulate(test, duration=0.5, seed=rng))
            sets["continuous" if space.continuous else "discrete"].append(covered(posterior, test))
            for name, value in values.items():
                miss = decoder.trace.posterior[name].values - value
                below = (space.difference(miss, 0) if name == "preferred" else miss) < 0
                parameters.append(np.abs(below.mean((0, 1)) - 0.5) < 0.475)
        shares = ", ".join(f"{name} {np.mean(each):.1%}" for name, each in sets.items())
        print(f"{repeats} trials per condition: sets {shares}; parameters {np.mean(parameters):.1%}")


def _factor_losses(seed, fixed, models):
    """Held-out log loss of the true model, of its mean covariance, and of each fitted model."""
    rng, shown = np.random.default_rng(seed), np.arange(16) * np.pi / 8
    mean = 0.25 * np.cos(shown[:, None] - rng.uniform(0, 2 * np.pi, 30))
    bumps = np.exp(1.5 * (np.cos(shown[:, None, None] - rng.uniform(0, 2 * np.pi, (30, 2))) - 1))
    loadings = 0.6 * rng.choice([-1, 1], (30, 2)) * bumps
    sigma = np.eye(30) + loadings @ loadings.mT
    average = np.broadcast_to(sigma.mean(0), sigma.shape)
    sigma, cell = average if fixed else sigma, np.arange(3200 + 8000) % 16
    noise = np.linalg.cholesky(sigma)[cell] @ rng.normal(size=(len(cell), 30, 1))
    train, test = np.split(mean[cell] + noise[..., 0], [3200])
    tables = [
        np.stack([multivariate_normal(m, c).logpdf(test) for m, c in zip(mean, each, strict=True)], 1)
        for each in (sigma, average)
    ]
    for noise in models:
        decoder = bd.Model(bd.Circle(2 * np.pi, shown), Smooth(), noise).fit(
            train, shown[cell[:3200]], **OPTIONS
        )
        tables.append(np.log(decoder.decode(test).probability.values))
    return [-log_softmax(table, 1)[np.arange(8000), cell[3200:]].mean() for table in tables]


def dependence():
    """The share closed of the gap to a true stimulus-dependent covariance, and the cost if there is none."""
    dependent = MvNormal(stimulus_dependent=True)
    true, average, ours = np.transpose([_factor_losses(seed, False, [dependent]) for seed in range(5)])
    *_, plain, needless = _factor_losses(0, True, [MvNormal(), dependent])
    print(f"gap closed {np.mean((average - ours) / (average - true)):.1%}; cost {needless / plain - 1:+.2%}")


def identification():
    """Which of four models `compare` ranks first, on data from each."""
    space, stimulus = bd.Circle(360, np.arange(8) * 45), np.tile(np.arange(8) * 45, 100)
    rng = np.random.default_rng(0)
    loadings, phase = rng.normal(0, 2.5, 12), rng.uniform(0, 2 * np.pi, 12)

    def varying(s):
        column = loadings * np.cos(s * np.pi / 180 - phase)
        return 4 * np.eye(12) + column[:, None] * column

    sources = {
        "Poisson": (Poisson(), Poisson(), {}),
        "negative binomial": (NegativeBinomial(), NegativeBinomial(), {"dispersion": 0.3}),
        "fixed": (MvNormal(transform=None), MvNormal(), {"sigma": 2, "loadings": loadings}),
        "dependent": (MvNormal(None, True, transform=None), MvNormal(covariance=varying), {}),
    }
    models = {name: bd.Model(space, VonMises(), noise) for name, (noise, *_) in sources.items()}
    for name, (_, noise, values) in sources.items():
        responses = population(space, rng, 12, noise, **values)[1].simulate(stimulus, seed=0)
        counts = responses if responses.dtype.kind == "i" else (responses + 20).round()
        table = bd.compare(models, counts, stimulus, folds=3, method="vi", calibrate=False)
        alike = table[table["measure"] == table.loc[name, "measure"]]
        print(
            f"{name}: by P(s|r) {table.index[0]}; by p(r|s), within its measure, {alike['encoding'].idxmax()}"
        )


def shuffled():
    """V1 with shuffled directions: the posterior's distance from the prior, and the test against chance."""
    data = bd.datasets.v1_gratings()[::7]
    stimulus = np.random.default_rng(0).permutation(data["stimulus"].values)
    model = bd.Model(bd.Circle(360, np.unique(stimulus)))
    result = bd.cross_validate(model, data.values, stimulus, folds=3, method="vi")
    distance = abs(result.posterior.probability - 1 / 12).sum("stimulus").mean() / 2
    print(f"total variation from the prior {distance:.3f}; p = {result.shuffle_test().p_value:.2f}")


def between():
    """V1 on a continuous circle, tested on directions that training never showed."""
    data, space = bd.datasets.v1_gratings(), bd.Circle(360)
    errors, ranks = [], []
    for pair in ([0, 150], [90, 300], [60, 210]):
        test = np.isin(data["stimulus"], pair)
        posterior = bd.fit(data[~test], "stimulus", space, **OPTIONS).decode(data[test])
        errors += list(np.abs(space.difference(posterior.map.values, data["stimulus"].values[test])))
        ranks += list(posterior.rank(data["stimulus"][test]).values)
    print(f"median error {np.median(errors):.1f}°; 95% sets cover {np.mean(np.less(ranks, 0.95)):.1%}")


def windows():
    """Head direction, trained in one window and decoded in another; every fourth minute is held out."""
    data = {width: bd.datasets.head_direction(bin_width=width) for width in (0.2, 0.02)}
    held = {width: (each["time"].values // 60) % 4 == 0 for width, each in data.items()}
    for trained, decoded in ((0.2, 0.02), (0.02, 0.2)):
        decoder = bd.fit(data[trained][~held[trained]], "stimulus", bd.Circle(2 * np.pi), **OPTIONS)
        test = data[decoded][held[decoded]]
        print(
            f"{trained} s → {decoded} s: 95% sets cover {covered(decoder.decode(test), test['stimulus']):.1%}"
        )


def large():
    """2,000 correlated units × 2,000 trials. Run it alone, since the memory is the process's peak."""
    rng, space, stimulus = np.random.default_rng(0), bd.Circle(360), np.tile(np.arange(16) * 22.5, 125)
    loadings = rng.normal(0, 3, (2000, 4))
    truth = population(space, rng, 2000, MvNormal(), sigma=20, loadings=loadings)[1]
    decoder = bd.Model(space, Smooth(), MvNormal()).fit(truth.simulate(stimulus, seed=0), **OPTIONS)
    share = covered(decoder.decode(truth.simulate(stimulus, seed=1)), stimulus)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"95% sets cover {share:.1%}; {decoder.members[0].diagnostics}; peak {peak:.2f} GB")


if __name__ == "__main__":
    checks = {
        f.__name__: f for f in (large, recovery, dependence, identification, shuffled, between, windows)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", choices=checks)
    parser.add_argument("--method", choices=["nuts", "vi"], default="nuts")
    arguments = parser.parse_args()
    OPTIONS["method"] = arguments.method
    for name in arguments.checks or checks:
        start = time.perf_counter()
        print(f"## {name}: {checks[name].__doc__}", flush=True)
        checks[name]()
        print(f"({time.perf_counter() - start:.0f} s)\n", flush=True)
