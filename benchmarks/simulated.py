"""Recordings of place cells, made with NumPy alone, and how their posteriors are compared."""

from types import SimpleNamespace

import numpy as np

SIDE, STEP, JUMP = 100.0, 1.5, 1e-6  # cm, cm per bin, and a probability per bin
CHECKED = 500  # rows of each posterior that are compared


def record(name, bins, units, shape, seconds, training=1000):
    """Save a walk through a track or a box of this many cells, and describe it.

    The Poisson counts are `counts`. The independent trials of `training` also share fluctuations of
    gain, which leave a calibration something to correct.
    """
    rng, ndim = np.random.default_rng([units, *shape]), len(shape)
    centres, widths = rng.uniform(0, SIDE, (units, ndim)), rng.uniform(6, 12, units) * ndim
    baseline, peak = rng.lognormal(-0.5, 0.5, units), rng.lognormal(2.6, 0.4, units)

    def rates(points):
        return baseline + peak * np.exp(-((points[:, None] - centres) ** 2).sum(-1) / (2 * widths**2))

    def fire(points, gain_sd=0.0):
        parts = []
        for part in np.array_split(points, len(points) // 2000 + 1):
            mean = seconds * rates(part)
            if gain_sd:
                gains = rng.normal(0, gain_sd, (len(part), 5))
                mean *= np.exp(gains[:, (centres[:, 0] / SIDE * 5).astype(int)])
            parts.append(rng.poisson(mean))
        return np.concatenate(parts)

    axes = [(np.arange(n) + 0.5) * SIDE / n for n in shape]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, ndim)
    walk = np.abs(np.cumsum(rng.normal(0, STEP, (bins, ndim)), 0) % (2 * SIDE) - SIDE)
    shown = rng.uniform(0, SIDE, (training, ndim))
    arrays = {"counts": fire(walk), "position": walk.squeeze(), "rates": rates(grid).T, "grid": grid}
    arrays |= {"training": fire(shown, 0.7), "shown": shown.squeeze(), "shape": shape, "seconds": seconds}
    np.savez(f"{name}.npz", **arrays)
    return f"{bins:,} bins of {1000 * seconds:g} ms × {units:,} units × {len(grid):,} cells"


def load(name):
    with np.load(f"{name}.npz") as arrays:
        data = SimpleNamespace(**arrays)
    data.shape, data.seconds = tuple(data.shape.tolist()), float(data.seconds)
    return data


def space_of(data):
    import bayesdecode as bd

    if len(data.shape) == 1:
        return bd.Line(0, SIDE, grid=data.shape[0])
    return bd.Plane((0, SIDE), (0, SIDE), grid=data.shape[0])


def known_decoder(data):
    import bayesdecode as bd

    return bd.Decoder.from_tuning_curves(data.rates, space_of(data))


def decoded(decoder, data, **options):
    """The work that is timed: from counts to the whole posterior and the MAP."""
    posterior = decoder.decode(data.counts, duration=data.seconds, **options)
    return posterior.probability.values, posterior.map.values


def some(rows):
    """Evenly spaced rows, flattened, in double precision."""
    chosen = np.asarray(rows)[:: max(len(rows) // CHECKED, 1)]
    return chosen.reshape(len(chosen), -1).astype(float)


def total_variation(probability, reference):
    """The largest over the rows that `some` takes."""
    return float(np.abs(some(probability) - reference).sum(1).max() / 2)


def softmax(table):
    weights = np.exp(table - table.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def poisson_error(probability, data):
    """The total variation from Bayes' rule in double precision."""
    table = some(data.counts[: len(probability)]) @ np.log(data.rates) - data.seconds * data.rates.sum(0)
    return total_variation(probability, softmax(table))
