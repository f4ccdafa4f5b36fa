"""Wind direction in the four low-velocity interneurons of the cricket's cercal system.

    f(s) = amplitude · max(cos(s − preferred), 0)
    r ~ Normal(f(s), sigma²), independently for each cell

Running this file sets the population vector and the posterior mean beside the Cramér–Rao bound, after
Salinas and Abbott (1994), Journal of Computational Neuroscience 1, 89–107.
"""

import numpy as np

import bayesdecode as bd

PREFERRED = [45, 135, 225, 315]

model = bd.Model(
    bd.Circle(period=360), tuning=bd.tuning.Cosine(rectified=True, baseline=0), noise=bd.noise.Normal()
)


def population():
    """Four cells at right angles, with noise of an eighth of the peak rate. Rates are in Hz."""
    return model.with_parameters(preferred=PREFERRED, amplitude=40, sigma=5)


if __name__ == "__main__":
    cells, directions = population(), [0, 15, 30]
    vector = bd.classic.PopulationVector(model.space).with_parameters(PREFERRED)
    variances = {
        "population vector": bd.theory.bias_variance(vector, directions, source=cells, seed=0).mse,
        "posterior mean": bd.theory.bias_variance(cells, directions, estimate="mean", seed=0).mse,
        "Cramér–Rao bound": bd.theory.cramer_rao_bound(cells.fisher_information(directions)),
    }
    errors = {name: np.sqrt(variance.mean()).item() for name, variance in variances.items()}
    for name, error in errors.items():
        print(f"{name}: {error:.1f}° root mean square")
