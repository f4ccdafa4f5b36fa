import numpy as np
import pymc as pm
import pytest

import bayesdecode as bd

STIMULI = np.array([-5.0, 0, 5])


@pytest.fixture(scope="module")
def decoder():
    model = bd.Model(bd.Line(-20, 20), tuning=bd.tuning.Gaussian(), noise=bd.noise.Poisson())
    return model.with_parameters(preferred=np.linspace(-40, 40, 41), width=5, amplitude=20, baseline=1)


def test_the_mle_meets_the_bound_at_high_counts(decoder):
    errors = bd.theory.bias_variance(decoder, STIMULI, estimate="mle", n_trials=10_000, seed=0)
    bound = bd.theory.cramer_rao_bound(decoder.fisher_information(STIMULI))
    np.testing.assert_allclose(errors.variance, bound, rtol=0.05)


def test_a_map_under_a_strong_prior_beats_the_plain_bound_but_not_the_one_with_bias(decoder):
    errors = bd.theory.bias_variance(decoder, STIMULI, n_trials=5000, seed=0, prior=pm.Normal.dist(0, 1))
    information = decoder.fisher_information(STIMULI)
    variance, error = errors.variance[1], errors.variance_se[1]
    assert variance < 0.85 * bd.theory.cramer_rao_bound(information).values[1]
    assert variance > bd.theory.cramer_rao_bound(information, errors.bias_slope).values[1] - 3 * error
