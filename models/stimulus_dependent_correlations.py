"""Noise correlations that change with the stimulus, and so carry information of their own.

    f(s) = baseline + amplitude · cos(s − preferred)
    r ~ Normal(f(s), diag(d(s)) + w(s) w(s)ᵀ), where d and w are smooth in s, and learned

Running this file fits the model, and one with a fixed covariance, to weakly tuned cells that share a
source of noise near their preferred direction.
"""

import numpy as np
import pymc as pm

import bayesdecode as bd

space, tuning = bd.Circle(period=360), bd.tuning.Cosine()
model = bd.Model(space, tuning=tuning, noise=bd.noise.MvNormal(rank=1, stimulus_dependent=True))


def population():
    """16 cells with a known Σ(s). Responses are z-scores, as from imaging."""
    preferred = np.arange(16) * 22.5

    def covariance(s):
        loading = 2 * pm.math.exp(pm.math.cos((s - preferred) * np.pi / 180) - 1)
        return np.eye(16) + loading[:, None] * loading

    known = bd.Model(space, tuning=tuning, noise=bd.noise.MvNormal(covariance=covariance))
    return known.with_parameters(preferred=preferred, amplitude=0.4)


if __name__ == "__main__":
    cells, rng = population(), np.random.default_rng(0)
    training, test = (cells.simulate(rng.uniform(0, 360, 1500), seed=rng) for _ in range(2))
    fixed = bd.Model(space, tuning=tuning, noise=bd.noise.MvNormal(rank=3))
    decoders = {
        "fixed covariance": fixed.fit(training, method="vi", seed=0),
        "stimulus-dependent": model.fit(training, method="vi", seed=0),
        "true model": cells,
    }
    bits = {
        name: decoder.decode(test).log_probability(test.stimulus).mean().item() / np.log(2) + np.log2(360)
        for name, decoder in decoders.items()
    }
    for name, value in bits.items():
        print(f"{name}: {value:.2f} bits per new trial")
