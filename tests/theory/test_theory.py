from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesdecode as bd

LINE = bd.Line(-10, 10)


def correlated(rng, n, rho, n_units=4):
    return rng.multivariate_normal(np.zeros(n_units), rho + (1 - rho) * np.eye(n_units), n)


def test_linear_information_is_unbiased_and_knows_its_error():
    rng, slope = np.random.default_rng(0), np.linspace(-0.5, 0.8, 12)
    truth = slope @ np.linalg.solve(0.3 + 0.7 * np.eye(12), slope)
    stimulus = np.repeat([1.0, 3.0], [20, 30])
    samples = [stimulus[:, None] * slope + correlated(rng, 50, 0.3, 12) for _ in range(400)]
    found = [bd.theory.linear_fisher_information(one, stimulus, LINE) for one in samples]
    values = np.ravel(found)
    assert abs(values.mean() - truth) < 3 * values.std() / 20
    assert np.mean([one.se for one in found]) == pytest.approx(values.std(), rel=0.15)
    plain = [bd.theory.linear_fisher_information(x, stimulus, LINE, corrected=False) for x in samples[:50]]
    assert np.mean(plain) > 1.3 * truth


def test_linear_information_ignores_constant_and_duplicated_units_and_the_seam():
    stimulus = np.repeat([-5.0, 5.0], 40)
    responses = stimulus[:, None] / 10 + correlated(np.random.default_rng(0), 80, 0.1)
    expected = bd.theory.linear_fisher_information(responses, stimulus, LINE)
    padded = np.column_stack([responses, responses[:, 0], np.full(80, 0.1)])
    xr.testing.assert_allclose(
        bd.theory.linear_fisher_information(padded, stimulus, bd.Circle(360)), expected
    )


def test_linear_information_goes_round_a_full_circle_and_refuses_too_few_trials():
    stimulus, rng = np.tile([0, 90, 180, 270], 10), np.random.default_rng(0)
    found = bd.theory.linear_fisher_information(rng.normal(size=(40, 3)), stimulus, bd.Circle(360))
    assert found.stimulus.values.tolist() == [45, 135, 225, 315]
    with pytest.raises(ValueError, match="at least 36 trials"):
        bd.theory.linear_fisher_information(rng.normal(size=(40, 30)), stimulus, bd.Circle(360))


class Shrinker:
    """Sees s plus unit normal noise and reports 0.6 of it, which meets the bound with bias."""

    space = LINE

    def simulate(self, stimulus, duration, seed):
        return np.random.default_rng(seed).normal(stimulus)[:, None]

    def decode(self, responses, duration):
        return SimpleNamespace(map=0.6 * responses[:, 0])


def test_a_shrunken_estimate_meets_the_bound_with_bias():
    found = bd.theory.bias_variance(Shrinker(), [2, -2, 0], n_trials=20_000, seed=0)
    assert (abs(found.bias + 0.4 * found.stimulus) < 3 * found.bias_se).all()
    np.testing.assert_allclose(found.variance, bd.theory.cramer_rao_bound(1.0, found.bias_slope), rtol=0.04)
    np.testing.assert_allclose(found.mse, found.bias**2 + found.variance, rtol=1e-3)


def test_the_bound_on_a_plane_is_the_covariance_of_least_squares():
    rng = np.random.default_rng(0)
    design, slope = rng.normal(size=(6, 2)), np.array([[-0.3, 0.2], [0, -0.1]])
    estimates = (np.eye(2) + slope) @ np.linalg.lstsq(design, rng.normal(size=(6, 200_000)))[0]
    bound = bd.theory.cramer_rao_bound(design.T @ design, slope)
    np.testing.assert_allclose(bound, np.cov(estimates), atol=0.02 * bound.max())


@pytest.fixture
def tuned():
    """Two units of opposite tuning, whose noise correlation is 0.6 at "a" and 0.2 at "b"."""
    rng = np.random.default_rng(0)
    values = np.vstack([correlated(rng, 4000, 0.6, 2) + [3, 0], correlated(rng, 4000, 0.2, 2) + [0, 3]])
    return pd.DataFrame(values, columns=["u", "v"]), np.repeat(["a", "b"], 4000)


def test_the_three_correlations(tuned):
    responses, stimulus = tuned
    pair = {"unit": "u", "other_unit": "v"}
    np.testing.assert_allclose(bd.theory.spike_count_correlation(responses), np.corrcoef(responses.T))
    assert bd.theory.signal_correlation(responses, stimulus).sel(pair).item() == pytest.approx(-1)
    assert bd.theory.noise_correlation(responses, stimulus).sel(pair).item() == pytest.approx(0.4, abs=0.03)
    each = bd.theory.noise_correlation(responses, stimulus, average=False).sel(pair)
    np.testing.assert_allclose(each.sel(stimulus=["a", "b"]), [0.6, 0.2], atol=0.04)


def test_a_silent_condition_or_missing_value_does_not_spoil_the_average(tuned):
    responses, stimulus = tuned
    responses.loc[4000:, "u"], responses.loc[0, "v"] = 0, np.nan
    assert bd.theory.noise_correlation(responses, stimulus)[0, 1].item() == pytest.approx(0.6, abs=0.04)


def test_a_shuffle_keeps_tuning_and_removes_noise_correlation(tuned):
    responses, stimulus = tuned
    stimulus = np.where(np.arange(8000) == 5, None, stimulus)
    shuffled = bd.theory.shuffle_trials(responses, stimulus, seed=0)
    pd.testing.assert_frame_equal(shuffled.groupby(stimulus).mean(), responses.groupby(stimulus).mean())
    assert shuffled.loc[5].equals(responses.loc[5])
    assert abs(bd.theory.noise_correlation(shuffled, stimulus)[0, 1]) < 0.04


def test_a_stimulus_that_never_repeats_is_binned():
    rng, plane = np.random.default_rng(0), bd.Plane((0, 1), (0, 1))
    position = rng.random((5000, 2))
    responses = 3 * position[:, :1] * [1, -1] + correlated(rng, 5000, 0.5, 2)
    each = bd.theory.noise_correlation(responses, position, plane, average=False)
    assert each[:, 0, 1].mean().item() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(ValueError, match="space"):
        bd.theory.noise_correlation(responses, position[:, 0])


def test_pooled_snr_matches_simulation_and_saturates():
    pooled = correlated(np.random.default_rng(0), 50_000, 0.2, 20).mean(1)
    assert bd.theory.pooled_snr(20, 0.2) == pytest.approx(1 / pooled.var(), rel=0.03)
    np.testing.assert_allclose(bd.theory.pooled_snr([1, 1e9], 0.2), [1, 5])
    with pytest.raises(ValueError, match="correlation"):
        bd.theory.pooled_snr(10, -0.5)
