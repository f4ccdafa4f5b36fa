"""Time and memory at ten times the trials, units and cells."""

from functools import partial

from benchmarks import simulated
from benchmarks.harness import cost, job, measure, ratio, scaled, table

USUAL = {"trials": 10_000, "units": 100, "cells": 180}


def run():
    results = {}
    for larger in ("", *USUAL):
        trials, units, cells = (n * (10 if name == larger else 1) for name, n in USUAL.items())
        simulated.record("scaling", scaled(trials), units, [cells], 0.1, training=scaled(trials) // 25)
        results[f"10× the {larger}" if larger else "Usual"] = job(steps, "scaling")
    rows = []
    for step, usual in results.pop("Usual").items():
        cells = {name: f"{cost(each[step])} ({ratio(each[step], usual)})" for name, each in results.items()}
        rows.append({"Step": step, "Usual": cost(usual), **cells})
    note = f"""The usual input is {scaled(10_000):,} trials × 100 units × 180 cells. The fit (`method="vi"`,
    `calibrate=False`) takes a 25th as many trials, and the summary a 50th. In brackets is the growth in
    time. Memory includes the libraries and the input."""
    table("Ten times the size", note, rows)


def steps(name):
    import bayesdecode as bd

    data = simulated.load(name)
    decoder, walk = simulated.known_decoder(data), bd.priors.RandomWalk(simulated.STEP)
    model = bd.Model(decoder.space, bd.tuning.Gaussian(), bd.noise.Poisson())
    decode = partial(decoder.decode, duration=data.seconds)
    fit = partial(model.fit, method="vi", calibrate=False, seed=0, progressbar=False)
    works = {
        "`map`": lambda x: decode(x).map,
        "`width`": lambda x: decode(x).width,
        "`summary()`": lambda x: decode(x[: len(x) // 50 + 1]).summary(),
        "`map` under a walk": lambda x: decode(x, prior=walk).map,
        "`probability`": lambda x: decode(x).probability,
        "`fit`": lambda x: fit(data.training[: len(x)], data.shown[: len(x)]),
    }
    results = {}
    for step, work in works.items():
        work(data.counts[:50])  # loads the compiled code
        results[step] = measure(partial(work, data.counts), warm=False, budget=0.3)[1]
    return results
