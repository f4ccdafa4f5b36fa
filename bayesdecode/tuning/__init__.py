"""Tuning curves: each unit's mean response f(s), in Hz where durations are given."""

from bayesdecode.tuning.base import Tuning
from bayesdecode.tuning.custom import Custom
from bayesdecode.tuning.flexible import PerCondition, Smooth, Tabulated
from bayesdecode.tuning.parametric import Cosine, Gaussian, Sigmoid, VonMises

__all__ = [
    "Cosine",
    "Custom",
    "Gaussian",
    "PerCondition",
    "Sigmoid",
    "Smooth",
    "Tabulated",
    "Tuning",
    "VonMises",
]
