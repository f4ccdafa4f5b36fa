"""Poisson decoding from given curves, a fitted decoder, and correlated noise."""

from functools import partial
from importlib.metadata import version

import numpy as np

from benchmarks import simulated
from benchmarks.harness import cost, figure, job, marked, measure, ratio, scaled, table
from benchmarks.simulated import decoded, load, poisson_error, space_of

# Bins, units, the grid and seconds per bin.
CASES = [(10_000, 100, [180], 0.2), (180_000, 200, [180], 0.02), (10_000, 100, [50, 50], 0.2)]
HIGH_COUNTS = (10_000, 100, [180], 20.0)
NEUROSPATIAL = ["neurospatial==0.6.0"]
PYNAPPLE_VALUES = 30_000_000
FIT = {"method": "vi", "seed": 0, "progressbar": False}


def run():
    known, fitted = [], []
    for number, case in enumerate([*CASES, HIGH_COUNTS]):
        name = f"decoding-{number}"
        size = simulated.record(name, scaled(case[0]), *case[1:])
        ours, fast = job(from_curves, name), job(neurospatial, name, requires=NEUROSPATIAL)
        slow, targeted = job(pynapple, name), case in CASES
        errors = " / ".join(f"{each.get('error', np.nan):.0e}" for each in (ours, fast, slow))
        known.append(
            {
                "Input": size,
                "bayesdecode": cost(ours),
                "neurospatial": cost(fast) + fast.get("note", ""),
                "Ratio (≥ 2)": ratio(fast, ours, at_least=2 * targeted),
                "pynapple": cost(slow) + slow.get("note", ""),
                "Ratio (≥ 30)": ratio(slow, ours, at_least=30 * targeted),
                "Error (≤ 1e-4)": marked(errors, ours["error"] <= 1e-4),
            }
        )
        if targeted:
            own = job(from_fit, name)
            row = {"Input": size, "Fitted": cost(own), "Calibration": own["calibration"]}
            fitted.append(row | {"Given curves": cost(ours), "Ratio (≤ 5)": ratio(own, ours, at_most=5)})
    note = f"""From counts to the whole posterior and the MAP. {NEUROSPATIAL[0]} runs `decode_position`
    without validation, at the fastest `dtype` and `time_chunk`. pynapple {version("pynapple")} builds a
    bin × cell × unit array, so `decode_bayes` is timed on a slice that fits in memory, and scaled to all
    bins. The error is each one's largest total variation from float64 on {simulated.CHECKED} bins. The last
    row has about 100 spikes per unit, where accuracy comes before the ratios."""
    table("Poisson decoding from given tuning curves", note, known)
    note = "Gaussian tuning and Poisson noise, fitted with parameter uncertainty and calibration."
    table("A fitted decoder", note, fitted)

    size, rows = simulated.record("normal", scaled(10_000), 100, [180], 0.2), []
    for varying, name in ((False, "One for all stimuli"), (True, "Depends on the stimulus")):
        ours, peer, error = job(correlated, "normal", varying)
        row = {"Covariance": name, "bayesdecode": cost(ours), "SciPy": cost(peer)}
        rows.append(row | {"Ratio (≥ 10)": ratio(peer, ours, at_least=10), "Difference": f"{error:.0e}"})
    note = f"""{size}, fitted with rank 4. SciPy {version("scipy")} loops `multivariate_normal` over the grid,
    with each covariance factored beforehand and 1,000 rows at a time. The difference is in total
    variation."""
    table("Correlated noise", note, rows)


def from_curves(name):
    data = load(name)
    (probability, _), result = measure(partial(decoded, simulated.known_decoder(data), data))
    return result | {"error": poisson_error(probability, data)}


def from_fit(name):
    import bayesdecode as bd

    data = load(name)
    model = bd.Model(space_of(data), bd.tuning.Gaussian(), bd.noise.Poisson())
    decoder = model.fit(data.training, data.shown, duration=data.seconds, **FIT)
    return measure(partial(decoded, decoder, data))[1] | {"calibration": str(decoder.calibration)}


def correlated(name, varying):
    from scipy.stats import Covariance, multivariate_normal

    import bayesdecode as bd

    data = load(name)
    model = bd.Model(space_of(data), bd.tuning.Gaussian(), bd.noise.MvNormal(4, varying, transform=None))
    decoder = model.fit(data.training, data.shown, duration=data.seconds, calibrate=False, **FIT)
    (probability, _), ours = measure(partial(decoded, decoder, data))

    moments = decoder.members[0].predictive
    loadings, scale = moments["loadings"], data.seconds / moments["reference"]
    matrices = scale * (loadings @ loadings.mT + moments["diagonal"][..., None] * np.eye(loadings.shape[1]))
    factors = [Covariance.from_precision(np.linalg.inv(matrix)) for matrix in matrices]
    normals = [
        multivariate_normal(scale * m, factors[k % len(factors)]) for k, m in enumerate(moments["mean"])
    ]

    def looped():
        parts = np.array_split(data.counts.astype(float), max(len(data.counts) // 1000, 1))
        weights = simulated.softmax(np.hstack([[each.logpdf(x) for each in normals] for x in parts]).T)
        return weights, weights.argmax(1)

    (expected, _), peer = measure(looped, warm=False)
    return ours, peer, simulated.total_variation(probability, simulated.some(expected))


def neurospatial(name):
    from neurospatial import Environment
    from neurospatial.decoding import decode_position

    data = load(name)
    edges = tuple(np.linspace(0, simulated.SIDE, n + 1) for n in data.shape)
    environment = Environment.from_grid_mask(np.ones(data.shape, bool), edges)

    def work(counts, dtype, chunk):
        options = {"validate": False, "dtype": dtype, "time_chunk": chunk}
        result = decode_position(environment, counts, data.rates, data.seconds, **options)
        return result.posterior, result.map_position

    sample = data.counts[: 3_000_000 // len(data.grid)]
    settings = [
        (dtype, chunk) for dtype in ("float32", "float64") for chunk in (None, 16, 64, 256, 1024, 4096)
    ]

    def timed(setting):
        (probability, _), result = measure(partial(work, data.counts, *setting))
        return result | {"error": poisson_error(probability, data), "note": " ({}, {})".format(*setting)}

    # A sample only shortlists them, since its times are noisy.
    settings.sort(key=lambda each: measure(partial(work, sample, *each), budget=0.12)[1]["seconds"])
    return min(map(timed, settings[:4]), key=lambda result: result["seconds"])


def pynapple(name):
    import pynapple as nap
    import xarray as xr

    data = load(name)
    counts, units = data.counts[: PYNAPPLE_VALUES // data.rates.size], np.arange(len(data.rates))
    axes = {f"axis{k}": np.unique(centres) for k, centres in enumerate(data.grid.T)}
    curves = xr.DataArray(data.rates.reshape(-1, *data.shape), {"unit": units, **axes})
    epoch = nap.IntervalSet(0, len(counts) * data.seconds)
    frame = nap.TsdFrame((np.arange(len(counts)) + 0.5) * data.seconds, counts, time_support=epoch)
    (_, probability), result = measure(partial(nap.decode_bayes, curves, frame, epoch, data.seconds))
    note = f" ({len(counts):,} bins took {figure(result['seconds'])} s)"
    result["seconds"] *= len(data.counts) / len(counts)
    return result | {"error": poisson_error(probability.values, data), "note": note}
