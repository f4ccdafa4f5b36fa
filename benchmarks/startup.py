"""How long a user waits for small jobs."""

import numpy as np

from benchmarks import simulated
from benchmarks.harness import QUICK, bayesdecode, clock, command, cost, job, marked, ratio, table


def run():
    simulated.record("small", 200, 30, [180], 0.2)
    job(save_small, "small")
    python, arviz = (job(command, ["-c", code], 4) for code in ("pass", "import arviz"))
    rows = [("`python -c pass`", cost(python), ""), ("`import arviz`", cost(arviz), "")]
    rows.append(("`bayesdecode --help`", cost(bayesdecode("--help", 4)), "instant"))
    for suffix in ("csv", "nc"):
        result = bayesdecode(f"decode small.nc small.csv -o out.{suffix} --force", 3)
        verdict = f"{ratio(result, arviz, at_most=1.5)} `import arviz` (≤ 1.5)"
        rows.append((f"`bayesdecode decode`, 200 trials × 30 units to .{suffix}", cost(result), verdict))
    if not QUICK:
        demo = bayesdecode("demo -o demo")
        rows.append(("`bayesdecode demo`", cost(demo), marked("under a minute", demo["seconds"] < 60)))
    note = "Each in a new process. The demo runs once, so it counts as warm only if it has run here before."
    table("Start-up", note, [dict(zip(("Command", "Cost", "Target"), row, strict=True)) for row in rows])

    rows = []
    for shape in ([180], [50, 50]):
        size = simulated.record("online", 1000, 100, shape, 0.02)
        times = job(filtered, "online")
        cells = {name: marked(f"{a:.2f} / {b:.2f} ms", a < 1) for name, (a, b) in times.items()}
        rows.append({"Input": size, **cells})
    table("One bin of the filter", "The median and the 99th percentile. The target is 1 ms.", rows)


def save_small(name):
    import pandas as pd

    import bayesdecode as bd

    data = simulated.load(name)
    model = bd.Model(simulated.space_of(data), bd.tuning.Gaussian(), bd.noise.Poisson())
    model.fit(data.training, data.shown, method="vi", seed=0, progressbar=False).save(f"{name}.nc")
    pd.DataFrame(data.counts).add_prefix("n").assign(stimulus=data.position).to_csv(
        f"{name}.csv", index=False
    )


def filtered(name):
    import bayesdecode as bd

    data, results = simulated.load(name), {}
    walk = bd.priors.RandomWalk(simulated.STEP)
    online = simulated.known_decoder(data).filter(duration=data.seconds, prior=walk)
    for wanted in (["probability", "map"], ["probability", "map", "width"]):
        times = []
        for counts in data.counts:
            start, belief = clock(), online.update(counts)
            for result in wanted:
                getattr(belief, result)
            times.append(1000 * (clock() - start))
        results[", ".join(wanted)] = np.percentile(times, [50, 99]).tolist()
    return results
