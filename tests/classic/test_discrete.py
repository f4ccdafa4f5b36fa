import numpy as np
import pandas as pd
import pytest
from populations import CIRCLE, SHOWN, reaches
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import bayesdecode as bd
from bayesdecode import classic

PAIR = bd.Categories(["a", "b"])
MEANS, COVARIANCES = np.array([[5.0, 3], [4, 3.5]]), np.array([[[1, 0.8], [0.8, 1]], [[2, 0.3], [0.3, 1]]])
KINDS = [
    classic.CodingDirection,
    classic.NearestNeighbours,
    classic.FisherDiscriminant,
    classic.Logistic,
    classic.LinearSVM,
    classic.MaximumLikelihood,
]


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    a, b = (rng.multivariate_normal(MEANS[k], COVARIANCES[k], n) for k, n in enumerate([900, 300]))
    return a, b, (np.vstack([a, b]), np.repeat(["a", "b"], [900, 300]))


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_units_and_windows(kind):
    responses, stimulus = reaches(10)
    frame = pd.DataFrame(20 * responses.astype(np.uint8)).assign(silent=0, twin=lambda f: f[0])
    decoder = kind(SHOWN).fit(frame, stimulus, duration=1)
    fresh = pd.DataFrame(20 * reaches(10, seed=1)[0]).assign(silent=1, twin=lambda f: f[0])
    estimate = decoder.decode(fresh).map
    assert np.abs(SHOWN.difference(estimate.values, stimulus)).mean() < 62
    np.testing.assert_array_equal(decoder.decode(2 * fresh.iloc[:, ::-1], duration=2).map, estimate)
    assert (decoder.decode(fresh.drop(columns="silent")).map == estimate).mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_two_conditions_are_the_right_way_round(kind, pair):
    responses, stimulus = np.vstack([pair[0][:40] + 5, pair[1][:40]]), np.repeat(["a", "b"], 40)
    assert (
        kind(PAIR).fit(responses.round(), stimulus).decode(responses.round()).map == stimulus
    ).mean() > 0.9


def test_coding_direction_and_fisher_match_their_formulas(pair):
    a, b, data = pair
    difference, middle = a.mean(0) - b.mean(0), (a.mean(0) + b.mean(0)) / 2
    coding = classic.CodingDirection(PAIR).fit(*data)
    np.testing.assert_allclose(coding.direction, difference)
    assert ((coding.decode(b).map == "a") == ((b - middle) @ difference > 0)).all()
    weights = np.linalg.solve((np.cov(a.T, ddof=0) + np.cov(b.T, ddof=0)) / 2, difference)
    fisher = classic.FisherDiscriminant(PAIR, shrinkage=None).fit(*data)
    np.testing.assert_allclose(fisher.weights, weights)
    expected = stats.logistic.cdf((b - middle) @ weights)
    np.testing.assert_allclose(fisher.decode(b).probability.sel(stimulus="a"), expected, atol=1e-6)


def test_logistic_matches_scikit_learn(pair):
    responses, stimulus = pair[2]
    scores = stats.zscore(responses)
    scores /= np.sqrt(10)  # The same as ten times the default penalty.
    expected = LogisticRegression(class_weight="balanced").fit(scores, stimulus).predict_proba(scores)
    found = classic.Logistic(PAIR, penalty=10).fit(responses, stimulus).decode(responses).probability
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("noise", ["poisson", "normal"])
def test_maximum_likelihood_matches_scipy_and_marginalises_missing_units(noise):
    responses, stimulus = reaches()
    decoder = classic.MaximumLikelihood(SHOWN, noise).fit(responses, stimulus)
    np.testing.assert_allclose(decoder.means, responses.reshape(8, 20, 12).mean(1), atol=0.026)
    test = np.where(np.eye(12), np.nan, responses[:12])
    law = (
        stats.poisson(decoder.means)
        if noise == "poisson"
        else stats.norm(decoder.means, decoder.variance**0.5)
    )
    terms = (law.logpmf if noise == "poisson" else law.logpdf)(test[:, None])
    np.testing.assert_allclose(decoder.decode(test).probability, softmax(np.nansum(terms, 2), 1), atol=1e-6)


def test_the_optimal_boundary_is_the_likelihood_ratio(pair):
    _, b, data = pair
    expected = np.subtract(*(stats.multivariate_normal(MEANS[k], COVARIANCES[k]).logpdf(b) for k in (0, 1)))
    known = classic.OptimalBoundary(PAIR).with_parameters(MEANS, COVARIANCES)
    np.testing.assert_allclose(known.log_ratio(b), expected)
    assert ((known.decode(b).map == "a") == (expected > 0)).all()
    assert ((classic.OptimalBoundary(PAIR).fit(*data).log_ratio(b) > 0) == (expected > 0)).mean() > 0.95


def test_thresholds_are_where_the_ratio_meets_the_criterion():
    rule = classic.ThresholdRule(PAIR)
    assert rule.with_parameters([10, 6], 4).thresholds().tolist() == pytest.approx([8])
    assert rule.with_parameters([10, 6], 4).d_prime == pytest.approx(2)
    cuts = rule.with_parameters([10, 6], [9, 4]).thresholds(ratio=2)
    np.testing.assert_allclose(stats.norm(10, 3).pdf(cuts) / stats.norm(6, 2).pdf(cuts), [2, 2])


def test_roc_area_and_d_prime():
    rng = np.random.default_rng(0)
    a, b = rng.poisson(5, 300), rng.poisson(3, 200)
    assert classic.roc_area(a, b) == pytest.approx(stats.mannwhitneyu(a, b).statistic / 60_000)
    assert classic.roc(a, b).set_index("threshold").loc[4].tolist() == [(b >= 4).mean(), (a >= 4).mean()]
    a, b = rng.normal(3, 2, 20_000), rng.normal(1, 2, 20_000)
    assert stats.norm.cdf(classic.d_prime(a, b) / np.sqrt(2)) == pytest.approx(
        classic.roc_area(a, b), abs=0.005
    )


def test_mistakes_are_named():
    responses, stimulus = reaches()
    model = classic.MaximumLikelihood(SHOWN)
    for call, message in [
        (lambda: classic.Logistic(CIRCLE), "grid=np.unique"),
        (lambda: model.decode(responses), "not been fitted"),
        (lambda: model.fit(responses / 3, stimulus), "whole counts"),
        (lambda: model.fit(responses, stimulus).decode(responses, duration=2), "without a duration"),
        (lambda: model.fit(responses, stimulus, duration=stimulus + 1).decode(responses), "several lengths"),
        (lambda: classic.ThresholdRule(PAIR).fit(responses, np.where(stimulus < 180, "a", "b")), "one unit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
