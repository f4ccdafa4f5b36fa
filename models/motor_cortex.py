"""Reach direction in cosine-tuned motor cortex.

    f(s) = baseline + amplitude · cos(s − preferred)
    r ~ Poisson(duration · f(s))

Running this file cross-validates the model beside two linear decoders on a centre-out task. Preferred
directions are unevenly spread, which biases the population vector and not the other two.
"""

import numpy as np

import bayesdecode as bd

model = bd.Model(bd.Circle(period=360), tuning=bd.tuning.Cosine(), noise=bd.noise.Poisson())


def population():
    """30 cells, most of which prefer reaches near 60°. Rates are in Hz."""
    rng = np.random.default_rng(0)
    preferred = np.degrees(rng.vonmises(np.radians(60), 2.5, 30)) % 360
    baseline = rng.uniform(10, 30, 30)
    return model.with_parameters(preferred=preferred, baseline=baseline, amplitude=0.8 * baseline)


if __name__ == "__main__":
    targets = np.repeat(np.arange(8) * 45, 25)
    counts = population().simulate(targets, duration=0.5, seed=0)
    decoders = {
        "Bayesian": model,
        "optimal linear": bd.classic.OptimalLinear(model.space),
        "population vector": bd.classic.PopulationVector(model.space),
    }
    table = bd.compare(decoders, counts, targets, folds=3, rank_by="error", method="vi", seed=0)
    print("Held-out error, in degrees", table[["error", "error_se"]].round(1), sep="\n")
