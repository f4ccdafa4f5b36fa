"""Orientation in V1, under a prior that favours the cardinal orientations, 0° and 90°.

    s ~ ½ VonMises(0°) + ½ VonMises(90°), on a circle of 180°
    f(s) = baseline + amplitude · exp(concentration · (cos(2π (s − preferred) / 180°) − 1))
    r ~ Poisson(duration · f(s))

Running this file shows the prior pulling the MAP toward the nearer cardinal, most in a brief glimpse.
"""

import numpy as np
import pandas as pd
import pymc as pm

import bayesdecode as bd

# For pm.VonMises, 2π stands for one period, so π is 90°.
cardinal = pm.Mixture.dist([0.5, 0.5], pm.VonMises.dist(mu=[0, np.pi], kappa=3))
model = bd.Model(bd.Circle(period=180), tuning=bd.tuning.VonMises(), noise=bd.noise.Poisson(), prior=cardinal)


def population():
    """24 cells with evenly spaced preferred orientations. Rates are in Hz."""
    return model.with_parameters(preferred=np.arange(24) * 7.5, concentration=2, amplitude=20, baseline=2)


if __name__ == "__main__":
    cells, orientations = population(), [0, 20, 70, 90, 110, 160]
    bias = pd.DataFrame(
        {
            seconds: bd.theory.bias_variance(cells, orientations, duration=seconds, seed=0).bias.to_pandas()
            for seconds in (0.05, 0.5)
        }
    )
    print("Bias of the MAP, in degrees", bias.rename_axis(columns="seconds").round(1), sep="\n")
