"""Place cells in a box one metre square, with a prior that links consecutive positions.

    s[t] ~ Normal(s[t − 1], step²), in centimetres
    f(s) = baseline + amplitude · exp(−|s − preferred|² / 2 width²)
    r[t] ~ Poisson(duration · f(s[t]))

Rows must be consecutive time bins. Running this file learns the fields and the step from five minutes of
foraging, then decodes the next minute with and without the random walk.
"""

import numpy as np

import bayesdecode as bd

model = bd.Model(
    bd.Plane((0, 100), (0, 100), grid=30),
    tuning=bd.tuning.Gaussian(),
    noise=bd.noise.Poisson(),
    prior=bd.priors.RandomWalk(),
)


def population():
    """25 cells whose fields tile the box. Rates are in Hz."""
    centres = [(x, y) for x in range(10, 100, 20) for y in range(10, 100, 20)]
    cells = bd.Model(model.space, model.tuning, model.noise)  # a walk's step is learned, from data
    return cells.with_parameters(preferred=centres, width=12, amplitude=10, baseline=0.2)


def forage(n_bins, seed):
    """(bin, 2) positions: steps of 3 cm along a wandering heading, reflected at the walls."""
    heading = np.random.default_rng(seed).normal(0, 0.4, n_bins).cumsum()
    unbounded = 50 + 3 * np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(0)
    return 100 - abs(unbounded % 200 - 100)


if __name__ == "__main__":
    path = forage(1800, seed=0)
    counts = population().simulate(path, duration=0.2, seed=0)
    decoder = model.fit(counts[:1500], path[:1500], duration=0.2, method="vi", seed=0)
    posteriors = {
        "each bin alone": decoder.decode(counts[1500:], prior="flat"),
        "random walk": decoder.decode(counts[1500:]),
    }
    errors = {name: np.linalg.norm(p.map - path[1500:], axis=1).mean() for name, p in posteriors.items()}
    for name, error in errors.items():
        print(f"{name}: mean error {error:.1f} cm")
