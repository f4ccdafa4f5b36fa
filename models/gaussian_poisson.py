"""Gaussian tuning with Poisson noise: the textbook population code.

    f(s) = baseline + amplitude · exp(−(s − preferred)² / 2 width²)
    r ~ Poisson(duration · f(s)), independently for each cell

Running this file fits the model to a simulated population, and decodes new trials.
"""

import numpy as np

import bayesdecode as bd

model = bd.Model(bd.Line(-60, 60), tuning=bd.tuning.Gaussian(), noise=bd.noise.Poisson())


def population():
    """24 cells that tile the line. Rates are in Hz."""
    return model.with_parameters(preferred=np.linspace(-60, 60, 24), width=12, amplitude=30, baseline=2)


if __name__ == "__main__":
    cells = population()
    stimulus = np.random.default_rng(0).uniform(-60, 60, 400)
    counts = cells.simulate(stimulus, duration=0.25, seed=0)
    decoder = model.fit(counts, stimulus, duration=0.25, method="vi", seed=0)

    truth = [-20, 0, 35]
    posterior = decoder.decode(cells.simulate(truth, duration=0.25, seed=1))
    print(posterior.summary().assign(truth=truth).round(1))
