"""The classical decoders, on the same spaces, data and folds as the Bayesian ones."""

from bayesdecode.classic.base import Estimates
from bayesdecode.classic.binary import OptimalBoundary, ThresholdRule, d_prime, roc, roc_area
from bayesdecode.classic.continuous import (
    GaussianMLE,
    LinearRegression,
    OptimalLinear,
    PopulationVector,
    VonMisesMLE,
)
from bayesdecode.classic.discrete import (
    CodingDirection,
    FisherDiscriminant,
    LinearSVM,
    Logistic,
    MaximumLikelihood,
    NearestNeighbours,
)
from bayesdecode.classic.filters import TemporalFilter
from bayesdecode.temporal import LinearFilter

__all__ = [
    "CodingDirection",
    "Estimates",
    "FisherDiscriminant",
    "GaussianMLE",
    "LinearFilter",
    "LinearRegression",
    "LinearSVM",
    "Logistic",
    "MaximumLikelihood",
    "NearestNeighbours",
    "OptimalBoundary",
    "OptimalLinear",
    "PopulationVector",
    "TemporalFilter",
    "ThresholdRule",
    "VonMisesMLE",
    "d_prime",
    "roc",
    "roc_area",
]
