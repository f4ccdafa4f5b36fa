"""A model in plain PyMC: contrast is a covariate in training, and unknown when decoding.

    f(s, c) = baseline + amplitude · c / (c + half) · exp(concentration · (cos 2(s − preferred) − 1))
    r ~ Poisson(f(s, c)), for an orientation s and a contrast c from 0 to 1

Training responses need a coordinate `contrast`, which `bd.read` makes of a column so named. A decoder from
PyMC cannot be saved, so of the commands use `analyze` and not `fit`.

Running this file decodes orientation and contrast together: the fainter the grating, the wider the posterior.
"""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import bayesdecode as bd


def rate(orientation, contrast, preferred, concentration, amplitude, baseline, half):
    """(trial, unit) expected counts. `preferred` is in radians of the doubled angle."""
    shape = np.exp(concentration * (np.cos(orientation[:, None] * np.pi / 90 - preferred) - 1))
    return baseline + amplitude * (contrast / (contrast + half))[:, None] * shape


class UnknownContrast:
    """Any object with a `space` and a `fit` can stand where a `bd.Model` does."""

    space = bd.Circle(period=180)

    def fit(self, responses, stimulus, *, draws=300, chains=2, seed=None, progressbar=True):
        if "contrast" not in responses.coords:
            raise ValueError("This model needs each training trial's contrast, in a column named contrast.")
        with pm.Model(coords={"trial": range(len(responses)), "unit": responses.unit.values}) as generative:
            orientation = pm.Data("stimulus", np.asarray(stimulus, float), dims="trial")
            contrast = pm.Data("contrast", responses.contrast.values, dims="trial")
            # The direction of a normal vector is uniform, and has no seam for the sampler to stick at.
            x, y = pm.Normal("x", 0, 2, dims="unit"), pm.Normal("y", 0, 2, dims="unit")
            mean = rate(
                orientation,
                contrast,
                preferred=pm.math.arctan2(y, x),
                concentration=np.sqrt(x**2 + y**2),
                amplitude=pm.LogNormal("amplitude", np.log(10), 1, dims="unit"),
                baseline=pm.LogNormal("baseline", 0, 1, dims="unit"),
                half=pm.LogNormal("half", np.log(0.3), 0.5),
            )
            pm.Poisson("response", mean, observed=responses.values, dims=("trial", "unit"))
            trace = pm.sample(draws, tune=300, chains=chains, random_seed=seed, progressbar=progressbar)
        return bd.from_pymc(generative, self.space, trace=trace, unknown={"contrast": pm.Uniform.dist(0, 1)})


model = UnknownContrast()


def simulate(orientation, contrast, seed):
    """Counts of 12 cells with evenly spaced preferred orientations."""
    mean = rate(orientation, contrast, np.arange(12) * np.pi / 6, 2, amplitude=30, baseline=1, half=0.4)
    coords = {"unit": range(12), "contrast": ("trial", contrast)}
    return xr.DataArray(np.random.default_rng(seed).poisson(mean), coords, ("trial", "unit"))


if __name__ == "__main__":
    orientation, contrast = np.repeat(np.arange(12) * 15, 12), np.tile([0.05, 0.15, 0.4, 1], 36)
    decoder = model.fit(simulate(orientation, contrast, seed=0), orientation, seed=0, progressbar=False)

    truth = pd.DataFrame({"true_orientation": 60, "true_contrast": [0.05, 0.2, 0.8]})
    counts = simulate(*truth.to_numpy().T, seed=1).drop_vars("contrast")
    posterior = decoder.decode(counts, method="smc")
    inferred = posterior.to_arviz()["posterior"]["contrast"].mean(("chain", "draw"))
    table = truth.assign(map=posterior.map, width=posterior.width, contrast=inferred)
    print(table.round(2))
