import numpy as np
import pymc as pm
import pytest

import bayesdecode as bd

LINE, PLANE = bd.Line(-40, 40), bd.Plane((-40, 40), (-40, 40), grid=8)
PREFERRED, AT = np.linspace(-60, 60, 9), np.array([-13.0, 2, 21])
LOADINGS = np.random.default_rng(0).normal(size=(9, 2))
FIELDS = np.random.default_rng(1).uniform(-30, 30, (9, 2))


def population(noise=None, space=LINE, amplitude=30, **values):
    return bd.Model(space, bd.tuning.Gaussian(), noise).with_parameters(
        baseline=2, amplitude=amplitude, preferred=FIELDS if space.ndim > 1 else PREFERRED, width=15, **values
    )


def test_poisson_information_is_the_closed_form():
    bump = 30 * np.exp(-((AT[:, None] - PREFERRED) ** 2) / 450)
    each = 0.5 * (bump * (PREFERRED - AT[:, None]) / 225) ** 2 / (2 + bump)
    decoder = population()
    np.testing.assert_allclose(decoder.fisher_information(AT, duration=0.5), each.sum(1))
    np.testing.assert_allclose(bd.theory.fisher_information(decoder, AT, duration=0.5, per_unit=True), each)
    assert float(decoder.fisher_information(2, duration=0.5)) == pytest.approx(each[1].sum())


@pytest.mark.parametrize(
    ("space", "noise", "values"),
    [
        (LINE, bd.noise.MvNormal(variance="proportional", correlation="uniform"), {"fano": 9, "rho": 0.3}),
        (LINE, bd.noise.MvNormal(shared="differential"), {"sigma": 3, "epsilon": 20}),
        (LINE, bd.noise.MvNormal(covariance=lambda s: np.eye(9) + pm.math.exp(s / 9) * np.ones((9, 9))), {}),
        (PLANE, bd.noise.MvNormal(2, shared="gain"), {"sigma": 3, "gain_sd": 0.5, "loadings": LOADINGS}),
    ],
)
def test_normal_information_is_that_of_dense_matrices(space, noise, values):
    decoder, point = population(noise, space, **values), np.array([3.0, -7])[: space.ndim]
    steps = 1e-4 * np.vstack([np.zeros(space.ndim), np.eye(space.ndim), -np.eye(space.ndim)])
    mean = 0.5 * decoder.tuning(point + steps).values[0, 0]
    sigma = decoder.covariance(point + steps, duration=0.5).values[0, 0]
    slope, change = (np.subtract(*np.split(x[1:], 2)) / 2e-4 for x in (mean, sigma))
    ratio = np.linalg.solve(sigma[0], change)
    expected = slope @ np.linalg.solve(sigma[0], slope.T) + np.einsum("aij,bji", ratio, ratio) / 2
    found = decoder.fisher_information(point[None], duration=0.5)
    np.testing.assert_allclose(found.values.ravel(), expected.ravel(), rtol=1e-5)
    variance = np.diag(sigma[0])
    alone = slope[0] ** 2 / variance + (np.diag(change[0]) / variance) ** 2 / 2
    found = decoder.fisher_information(point[None], duration=0.5, per_unit=True)
    np.testing.assert_allclose(found.values.reshape(9, -1)[:, 0], alone, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    ("noise", "values"),
    [
        (bd.noise.NegativeBinomial(), {"dispersion": 0.3}),
        (bd.noise.MvNormal(transform="sqrt"), {"sigma": 0.15, "loadings": 0.05 * LOADINGS}),
        (bd.noise.Normal(heavy_tails=True, variance="proportional"), {"fano": 200, "tails": 3}),
    ],
)
def test_information_is_the_variance_of_the_score(noise, values):
    decoder, stimulus = population(noise, **values), np.full(40_000, 5.0)
    responses = decoder.simulate(stimulus, duration=2, seed=0)
    above, below = (decoder.log_likelihood(responses, stimulus + step) for step in (1e-4, -1e-4))
    score = (above - below) / 2e-4
    assert float(decoder.fisher_information(5, duration=2)) == pytest.approx(float(score.var()), rel=0.03)


def test_the_mle_meets_the_bound_at_high_counts():
    decoder = population(amplitude=200)
    found = bd.theory.bias_variance(decoder, AT, estimate="mle", n_trials=15_000, seed=0)
    np.testing.assert_allclose(found.variance, 1 / decoder.fisher_information(AT), rtol=0.05)


def test_a_map_under_a_strong_prior_beats_the_plain_bound_and_meets_that_with_bias():
    decoder, at = population(), [-3, 0, 3]
    found = bd.theory.bias_variance(decoder, at, n_trials=15_000, seed=0, prior=pm.Normal.dist(0, 1.5))
    information = decoder.fisher_information(at)
    assert (found.variance < 0.5 / information).all()
    np.testing.assert_allclose(
        found.variance, bd.theory.cramer_rao_bound(information, found.bias_slope), 0.05
    )


def test_a_fitted_decoder_has_a_band_around_the_truth():
    truth, stimulus = population(), np.linspace(-40, 40, 600)
    decoder = bd.Model(LINE, bd.tuning.Smooth(), bd.noise.Poisson()).fit(
        truth.simulate(stimulus, seed=0), method="vi", calibrate=False, draws=100, seed=0
    )
    draws = decoder.fisher_information(AT, draws=100)
    np.testing.assert_allclose(draws.mean(("chain", "draw")), decoder.fisher_information(AT))
    assert (abs(draws.mean(("chain", "draw")) - truth.fisher_information(AT)) < 3 * draws.std("draw")).all()
    assert (draws.std("draw") < 0.3 * draws.mean("draw")).all()


def test_stimuli_without_a_slope_are_refused():
    for space in (bd.Categories(["a", "b"]), bd.Line(0, 1, grid=[0, 1])):
        with pytest.raises(ValueError, match="needs a slope"):
            bd.Decoder.from_tuning_curves([[1, 2]], space).fisher_information()
