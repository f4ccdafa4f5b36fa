import numpy as np
import pytest
from populations import CIRCLE, counts, rates

import bayesdecode as bd
from bayesdecode import classic

LINE = bd.Line(-20, 20)


def brute_force_mle(responses, tuning, grid):
    return grid[(responses @ np.log(tuning(grid)).T - tuning(grid).sum(1)).argmax(1)]


def test_the_gaussian_closed_form_is_the_mle_until_there_is_a_baseline():
    preferred, width = np.tile(np.arange(-60.0, 61, 2), 2), np.repeat([4.0, 8.0], 61)
    rng, grid = np.random.default_rng(0), np.linspace(-20, 20, 4001)

    def tuning(stimulus, baseline=0):
        return baseline + 5 * np.exp(-((stimulus[:, None] - preferred) ** 2) / (2 * width**2))

    known = classic.GaussianMLE(LINE).with_parameters(preferred, width)
    responses = rng.poisson(tuning(np.full(20, 10.0)))
    np.testing.assert_allclose(
        known.decode(responses).map, brute_force_mle(responses, tuning, grid), atol=0.01
    )
    assert known.decode(rng.poisson(tuning(np.full(20, 10.0), baseline=1))).map.mean() < 6
    assert known.decode(np.zeros(122)).map.item() == 0


def test_gaussian_fields_are_learned_on_a_plane():
    rng = np.random.default_rng(0)
    position, preferred = rng.uniform(0, 10, (3000, 2)), rng.uniform(0, 10, (6, 2))
    responses = rng.poisson(8 * np.exp(-((position[:, None] - preferred) ** 2).sum(2) / (2 * 1.5**2)))
    fitted = classic.GaussianMLE(bd.Plane((0, 10), (0, 10))).fit(responses, position)
    np.testing.assert_allclose(fitted.preferred, preferred, atol=0.3)
    np.testing.assert_allclose(fitted.width, 1.5, rtol=0.06)


def test_the_von_mises_closed_form_is_the_mle_for_orientation():
    space, preferred, rng = bd.Circle(180), np.arange(24) * 7.5, np.random.default_rng(0)

    def tuning(stimulus):
        return 6 * np.exp(2 * (np.cos(np.radians(2 * (stimulus[:, None] - preferred))) - 1))

    stimulus = rng.uniform(0, 180, 600)
    responses = rng.poisson(tuning(stimulus))
    expected = brute_force_mle(responses[:30], tuning, np.arange(0, 180, 0.02))
    model = classic.VonMisesMLE(space)
    for decoder, slack in [(model.with_parameters(preferred), 0.02), (model.fit(responses, stimulus), 1)]:
        assert np.abs(space.difference(decoder.decode(responses[:30]).map.values, expected)).max() < slack


def test_the_population_vector_is_exact_for_four_rectified_cosines():
    preferred, wind = np.array([45, 135, 225, 315]), np.arange(0.5, 360, 5)
    responses = np.maximum(np.cos(np.radians(wind[:, None] - preferred)), 0)
    model = classic.PopulationVector(CIRCLE)
    np.testing.assert_allclose(model.with_parameters(preferred).decode(responses).map, wind)
    np.testing.assert_allclose(
        model.fit(responses + [1, 2, 3, 4], wind).decode(responses + [1, 2, 3, 4]).map, wind
    )


def test_optimal_linear_solves_its_equations_and_corrects_uneven_tuning():
    stimulus = np.tile(np.arange(24) * 15.0, 200)
    responses = counts(stimulus)[:, :5]
    fitted = classic.OptimalLinear(CIRCLE).fit(responses, stimulus)
    tuning, angle = rates(stimulus[:24])[:, :5], np.radians(stimulus[:24])
    centred = tuning - tuning.mean(0)
    q = np.diag(tuning.mean(0)) + centred.T @ centred / 24
    expected = np.linalg.solve(q, centred.T @ np.column_stack([np.cos(angle), np.sin(angle)]) / 24)
    np.testing.assert_allclose(fitted.weights, expected, atol=0.02)
    vector = classic.PopulationVector(CIRCLE).fit(responses, stimulus)
    bias = [
        np.abs(CIRCLE.difference(d.decode(tuning).map.values, stimulus[:24])).mean() for d in (fitted, vector)
    ]
    assert bias[0] < bias[1]


def test_regression_without_a_penalty_is_least_squares():
    rng = np.random.default_rng(0)
    responses = rng.normal(5, [1, 2, 3], (100, 3))
    stimulus = responses @ [1, -1, 0.5] + rng.normal(size=100)
    design = np.column_stack([np.ones(100), responses])
    found = classic.LinearRegression(LINE, penalty=0).fit(responses, stimulus).decode(responses).map
    np.testing.assert_allclose(found, design @ np.linalg.lstsq(design, stimulus)[0])


@pytest.mark.parametrize(
    "kind", [classic.LinearRegression, classic.OptimalLinear, classic.PopulationVector, classic.VonMisesMLE]
)
def test_rotating_the_stimulus_rotates_the_estimate(kind):
    stimulus = np.tile(np.arange(12) * 30.0, 10)
    responses = np.column_stack([counts(stimulus), np.zeros(120), np.eye(120)[0]])
    plain, turned = (kind(CIRCLE).fit(responses, stimulus + turn).decode(responses).map for turn in (0, -170))
    np.testing.assert_allclose(CIRCLE.difference(plain.values, turned.values), 170, atol=1e-3)
    assert np.abs(CIRCLE.difference(plain.values, stimulus)).mean() < 45


def test_a_temporal_filter_reads_a_delayed_response():
    rng = np.random.default_rng(0)
    stimulus = rng.normal(size=1000)
    responses = (np.roll(stimulus, 2) + rng.normal(0, 0.3, 1000))[:, None]
    models = {"instant": classic.LinearRegression(LINE), "filter": classic.TemporalFilter(LINE, (0, 0.03))}
    table = bd.compare(models, responses, stimulus, duration=0.01)
    assert table.at["filter", "error"] < 0.4 * table.at["instant", "error"]
