"""Draw head_direction.png: every time bin of a recording, decoded by a model that never saw it."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import bayesdecode as bd

data = bd.datasets.head_direction(bin_width=0.2)
result = bd.cross_validate(bd.Model(bd.Circle(period=360)), data, np.degrees(data["stimulus"]), method="vi")
print(result)

plt.rcParams.update({"font.size": 8, "axes.spines.top": False, "axes.spines.right": False})
figure = plt.figure(figsize=(8.4, 4.4), layout="constrained")
top, bottom = figure.subfigures(2, 1, height_ratios=[1, 1.15])
left, middle, right = bottom.subplots(1, 3, width_ratios=[1.5, 1, 1])
bd.plot.over_trials(result, trials=slice(450), label="Head direction", ax=top.subplots())
bd.plot.posterior(result, trial=100, label="Head direction", ax=left)
bd.plot.decoded(result, label="Direction", ax=middle)
bd.plot.coverage(result, ax=right)

path = Path(__file__).with_suffix(".png")
figure.savefig(path, dpi=170)
Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(
    path, optimize=True
)
