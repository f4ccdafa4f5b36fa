"""A pool of like-tuned neurons that share some of their noise, and report the coherence of motion.

    f(s) = baseline + amplitude / (1 + exp(−slope · (s − midpoint))), for a signed coherence s
    r ~ Normal(f(s), Σ), with variances sigma² and the same correlation rho between every pair

Running this file shows information saturating at 1 / rho times that of one neuron, after Zohary, Shadlen
and Newsome (1994), Nature 370, 140–143.
"""

import numpy as np
import pandas as pd

import bayesdecode as bd

RHO = 0.12

model = bd.Model(
    bd.Line(-1, 1),
    tuning=bd.tuning.Sigmoid(),
    noise=bd.noise.MvNormal(correlation="uniform", transform=None),
)


def population(size=20):
    """Identical neurons. Rates are in Hz."""
    return model.with_parameters(
        baseline=10, amplitude=40, midpoint=np.zeros(size), slope=2, sigma=6, rho=RHO
    )


if __name__ == "__main__":
    sizes = pd.Index([1, 10, 100, 1000], name="neurons")
    information = np.array([population(size).fisher_information([0]).item() for size in sizes])
    table = pd.DataFrame(
        {"model": information / information[0], "formula": bd.theory.pooled_snr(sizes, RHO)}, sizes
    )
    print("Information relative to one neuron", table.round(2), sep="\n")
