from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import coherence
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import bayesdecode as bd
from bayesdecode.temporal import LinearFilter

FLY = Path(__file__).parents[2] / "shared/data/recordings/h1_fly.npz"


def channel(n=20_000, delay=3, noise=1.0):
    """White noise, seen `delay` bins late through more white noise."""
    rng = np.random.default_rng(0)
    stimulus = rng.normal(size=n)
    return (np.roll(stimulus, delay) + noise * rng.normal(size=n))[:, None] + 5, stimulus + 2


def test_a_gaussian_channel_has_its_known_kernel_and_rate():
    responses, stimulus = channel()
    fitted = LinearFilter(0.05).fit(responses, stimulus, duration=0.01)
    expected = 0.5 * np.isclose(fitted.kernel.lag, 0.03)
    np.testing.assert_allclose(fitted.kernel[:, 0], expected, atol=0.015)
    assert float(fitted.kernel_error.mean()) == pytest.approx(0.5 / np.sqrt(len(stimulus)), rel=0.4)
    assert float(fitted.r2) == pytest.approx(0.5, abs=0.015)
    assert float(fitted.information_rate) == pytest.approx(50, rel=0.04)  # 50 Hz × log₂(1 + 1)
    length = round(100 / float(fitted.coherence.frequency[1]))
    theirs = coherence(stimulus, stimulus - fitted.errors.values, nperseg=length)[1]
    np.testing.assert_allclose(fitted.coherence[2:], theirs[2:], atol=0.03)


@pytest.mark.parametrize("prob", [0.5, 0.95])
def test_the_band_covers_new_data(prob):
    responses, stimulus = channel()
    fitted = LinearFilter(0.05).fit(responses[:10_000], stimulus[:10_000], duration=0.01)
    band, truth = fitted.decode(responses[10_000:], prob=prob), stimulus[10_000:]
    assert float(((band.lower <= truth) & (truth <= band.upper)).mean()) == pytest.approx(prob, abs=0.02)


def test_unrelated_responses_carry_nothing():
    responses = np.random.default_rng(1).poisson(1, (3000, 20))
    fitted = LinearFilter(0.05).fit(responses, channel(3000)[1], duration=0.01)
    assert abs(fitted.r2) < 0.005
    assert fitted.information_rate < 0.5


def test_a_causal_filter_ignores_the_future():
    responses, stimulus = channel(2000, delay=-2)
    fitted = LinearFilter(0.05, causal=True).fit(responses, stimulus, duration=0.01)
    assert fitted.r2 > 0.4
    np.testing.assert_allclose(
        fitted.decode(responses[:100]).estimate, fitted.decode(responses).estimate[:100]
    )


def test_segments_are_decoded_apart():
    responses, stimulus = channel(2000)
    segments = np.arange(2000) // 20
    stimulus[::97] = np.nan
    fitted = LinearFilter(0.05).fit(responses, stimulus, duration=0.01, segments=segments)
    together = fitted.decode(responses, segments=segments).estimate
    np.testing.assert_allclose(together[20:40], fitted.decode(responses[20:40]).estimate)
    assert np.isfinite(fitted.information_rate)


def test_two_axes_from_labelled_units():
    rng = np.random.default_rng(0)
    position = rng.normal(size=(2000, 2))
    frame = pd.DataFrame({"a": position.sum(1), "b": position[:, 1], "silent": 0.0})
    fitted = LinearFilter(0.1).fit(frame, position, duration=0.1)
    estimate = fitted.decode(frame[["silent", "b", "a"]]).estimate
    assert estimate.axis.values.tolist() == ["x", "y"]
    np.testing.assert_allclose(estimate, position, atol=1e-3)
    with pytest.raises(ValueError, match="all its 3 units"):
        fitted.decode(frame[["a"]])


def test_binned_spikes_bring_their_own_timing():
    clock = np.arange(0, 100, 0.01)
    spikes = clock[np.random.default_rng(0).random(len(clock)) < 0.3 + 0.3 * np.sin(clock)]
    counts = bd.bin_spikes([spikes], 0.1, stimulus=np.sin(clock), stimulus_time=clock)
    fitted = LinearFilter(0.5).fit(counts)
    assert fitted.r2 > 0.85
    np.testing.assert_array_equal(fitted.decode(counts).time, counts.time)
    with pytest.raises(ValueError, match="bins of 0.1 s"):
        fitted.decode(bd.bin_spikes([spikes], 0.2))


def test_bad_input_is_named():
    responses, stimulus = channel(500)
    with pytest.raises(ValueError, match="duration"):
        LinearFilter().fit(responses, stimulus)
    with pytest.raises(ValueError, match="in seconds"):
        LinearFilter(150).fit(responses, stimulus, duration=0.01)
    with pytest.raises(ValueError, match="at least"):
        LinearFilter(2).fit(responses, stimulus, duration=0.01)
    with pytest.raises(ValueError, match="causal"):
        LinearFilter((0.1, 0.2), causal=True)


@pytest.mark.skipif(not FLY.exists(), reason="the h1_fly recording is not in ../shared")
def test_the_fly_is_decoded_as_well_as_by_ridge_regression():
    with np.load(FLY) as file:
        spikes, velocity = file["responses"], file["stimulus"]
    lagged = np.lib.stride_tricks.sliding_window_view(np.r_[spikes[:, 0], np.zeros(15)], 16)
    train, test = slice(96_000), slice(96_000, None)
    ridge = RidgeCV(np.logspace(-2, 4, 13)).fit(lagged[train], velocity[train])
    band = LinearFilter((0, 0.15)).fit(spikes[train], velocity[train], duration=0.01).decode(spikes[test])
    assert r2_score(velocity[test], band.estimate) >= ridge.score(lagged[test], velocity[test])
    assert 0.92 <= ((band.lower <= velocity[test]) & (velocity[test] <= band.upper)).mean() <= 0.98
