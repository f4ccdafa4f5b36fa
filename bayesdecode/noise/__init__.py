"""Noise models: how responses scatter around the tuning curves."""

from bayesdecode.noise.base import Noise
from bayesdecode.noise.counts import NegativeBinomial, Poisson
from bayesdecode.noise.normal import MvNormal, Normal

__all__ = ["MvNormal", "NegativeBinomial", "Noise", "Normal", "Poisson"]
