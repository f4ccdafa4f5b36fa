"""Each feature through Python and through the command, on a small and a large input."""

import warnings
from pathlib import Path

import numpy as np

from benchmarks import simulated
from benchmarks.harness import bayesdecode, cost, job, measure, scaled, table

# Training trials, bins to decode, and units.
SIZES = {"Small": (120, 200, 12), "Large": (800, 20_000, 60)}
MODEL = """import bayesdecode as bd
model = bd.Model(bd.Line(0, 100, grid=100), bd.tuning.Gaussian(), bd.noise.Poisson())
"""
FITTING = "train.csv --stimulus position --duration 0.2 --model model.py --method vi"
COMMANDS = {
    "`fit`": f"fit {FITTING} -o decoder.nc",
    "`decode` to .csv": "decode decoder.nc test.csv -o out.csv",
    "`decode` to .nc": "decode decoder.nc test.csv -o out.nc",
    "`decode` to .zarr": "decode decoder.nc test.csv -o out.zarr",
    "`decode` to .zarr, `--workers 2`": "decode decoder.nc test.csv -o out.zarr --workers 2",
    "`analyze --folds 2`": f"analyze {FITTING} --folds 2 -o analysis",
}


def run():
    Path("model.py").write_text(MODEL)
    python, commands, sizes = {}, {}, []
    for size, (training, bins, units) in SIZES.items():
        training, bins = (training, bins) if size == "Small" else (scaled(training), scaled(bins))
        described = simulated.record("features", bins, units, [100], 0.2, training)
        sizes.append(f"{size}: {training:,} training trials, and {described} to decode.")
        for name, result in job(in_python, "features").items():
            python.setdefault(name, {"Feature": name})[size] = cost(result)
        for name, line in COMMANDS.items():
            commands.setdefault(name, {"Command": name})[size] = cost(bayesdecode(f"{line} --force"))
    note = """One run each, in order and in one process, so that a time includes any import that the feature
    is the first to need. Fits use `method="vi"`, unless marked."""
    table("Features in Python", f"{' '.join(sizes)} {note}", list(python.values()))
    note = (
        "The same inputs as CSV files, with the model named. With workers, memory is the largest process's."
    )
    table("Features from the command line", note, list(commands.values()))


def in_python(name):
    import pandas as pd

    import bayesdecode as bd

    warnings.simplefilter("ignore")
    data, results = simulated.load(name), {}
    training, timing = (data.training, data.shown), {"duration": data.seconds}
    space, fast = simulated.space_of(data), {"method": "vi", "seed": 0, "progressbar": False, **timing}
    for file, counts, position in (("train", *training), ("test", data.counts, data.position)):
        pd.DataFrame(counts).add_prefix("n").assign(position=position).to_csv(f"{file}.csv", index=False)
    middles = (np.arange(len(data.counts)) + 0.5) * data.seconds
    spikes = [np.repeat(middles, column) for column in data.counts.T]

    def timed(feature, work):
        value, results[feature] = measure(work, warm=False, budget=0)
        return value

    def decode(**options):
        return decoder.decode(data.counts, **options)

    timed("`read` a CSV file", lambda: bd.read("test.csv", "position"))
    timed("`bin_spikes`", lambda: bd.bin_spikes(spikes, data.seconds))
    model = bd.Model(space, bd.tuning.Gaussian(), bd.noise.Poisson())
    decoder = timed("`model.fit`", lambda: model.fit(*training, **fast))
    timed("`probability` and `map`", lambda: simulated.decoded(decoder, data))
    timed("`mean`, `width` and `entropy`", lambda: decode().width)
    timed("`credible_set`", lambda: decode().credible_set().contains(data.position))
    timed("`summary`", lambda: decode().summary())
    timed("`to_arviz(draws=100)`", lambda: decode().to_arviz(100))
    walk = {"prior": bd.priors.RandomWalk(simulated.STEP), "calibrate": False}
    timed("`map` under a walk", lambda: decode(**walk).map)
    timed("`path` under a walk", lambda: decode(**walk).path)
    timed("Save and load a decoder", lambda: (decoder.save("saved.nc"), bd.load("saved.nc")))
    timed("Save and load a posterior", lambda: (decode().save("saved.nc"), bd.load("saved.nc")))
    lazy = bd.read("test.csv", "position").drop_vars("unit").chunk(trial=5000)
    timed("`to_zarr` from Dask", lambda: decoder.decode(lazy).to_zarr("saved.zarr"))
    timed("`simulate`", lambda: decoder.simulate(data.position, seed=0))
    timed("`fisher_information`", decoder.fisher_information)
    timed("`check`", decoder.check)
    timed("`plot.posterior`", lambda: bd.plot.posterior(decode(), trial=0).figure.savefig("figure.png"))
    regression = bd.classic.LinearRegression(space)
    timed("`classic.LinearRegression`", lambda: regression.fit(*training).decode(data.counts))
    plain = fast | {"calibrate": False, "folds": 2}
    result = timed("`cross_validate`, 2 folds", lambda: bd.cross_validate(model, *training, **plain))
    timed("`shuffle_test`", result.shuffle_test)
    models = {"Poisson": model, "correlated": bd.Model(space, bd.tuning.Gaussian(), bd.noise.MvNormal())}
    timed("`compare` 2 models, 2 folds", lambda: bd.compare(models, *training, **plain))
    timed("`from_pymc` on the grid", lambda: bd.from_pymc(_written(data), space).decode(data.counts).map)
    timed("`bd.fit`, choosing the model", lambda: bd.fit(*training, space, **fast))
    timed("The same by NUTS, the default", lambda: bd.fit(*training, space, **fast | {"method": "nuts"}))
    timed('`decode(method="nuts")`, 10 rows', lambda: decoder.decode(data.counts[:10], method="nuts").map)
    return results


def _written(data):
    import pymc as pm

    centres = data.grid[data.rates.argmax(1), 0]
    with pm.Model() as model:
        stimulus = pm.Uniform("stimulus", 0, simulated.SIDE)
        rates = 0.6 + 14 * pm.math.exp(-((stimulus - centres) ** 2) / 160)
        pm.Poisson("response", data.seconds * rates, observed=data.counts[0])
    return model
