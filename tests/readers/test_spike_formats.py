from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import bayesdecode as bd

TRAINS = {3: np.array([0.1, 0.75, 1.2, 2.5]), 8: np.array([0.6, 2.25, 2.75, 2.9, 3.5])}
TRIALS = pd.DataFrame({"start": [0, 0.5, 2], "stop": [1, 1.5, 3], "side": ["L", "R", "L"]})
COUNTS = [[2, 1], [2, 1], [1, 3]]
CLOCK = np.arange(0, 3.01, 0.05)


@pytest.fixture
def events(tmp_path):
    TRIALS.to_csv(tmp_path / "trials.csv", index=False)
    return tmp_path / "trials.csv"


@pytest.fixture
def phy(tmp_path):
    (folder := tmp_path / "sorted").mkdir()
    trains = TRAINS | {5: np.array([0.2, 0.3])}
    np.save(folder / "spike_times.npy", (np.concatenate([*trains.values()])[:, None] * 30_000).astype("u8"))
    np.save(folder / "spike_clusters.npy", np.repeat([*trains], [*map(len, trains.values())]))
    (folder / "cluster_group.tsv").write_text("cluster_id\tgroup\n3\tgood\n5\tnoise\n")
    return folder


def test_phy_keeps_ids_drops_noise_and_runs_no_code(phy, events):
    with pytest.raises(ValueError, match="--sample-rate"):
        bd.read(phy, "side", events=events)
    (phy / "params.py").write_text("raise SystemExit\nsample_rate = 30000.  # Hz\n")
    with pytest.raises(ValueError, match="--events"):
        bd.read(phy, "side")
    data = bd.read(phy, "side", events=events)
    assert (data.values.tolist(), data.unit.values.tolist()) == (COUNTS, [3, 8])
    assert (data.stimulus.values.tolist(), data.duration.values.tolist()) == (["L", "R", "L"], [1, 1, 1])
    assert "left out as noise (1): 5" in data.account


def test_windows_lags_and_bins(phy, events):
    def read(**options):
        return bd.read(phy, "side", events=events, sample_rate=30_000, units=[8], **options)

    assert read(align="stop", window=(-0.5, 0)).values.ravel().tolist() == [1, 0, 2]
    assert read(lag=0.7).values.ravel().tolist() == [0, 0, 3]
    bins = read(bin_width=0.5)
    assert bins.values.ravel().tolist() == [0, 1, 1, 0, 1, 2]
    assert (bins.stimulus.values.tolist(), bins.group.values.tolist()) == (list("LLRRLL"), [0, 0, 1, 1, 2, 2])


def test_ragged_cells_with_trials_in_the_same_file(tmp_path):
    cells = np.array([*TRAINS.values(), np.array([]), np.array([0.25])], object)
    savemat(tmp_path / "a.mat", {"spk": cells, "onset": TRIALS.start, "angle": [0, 90, 0]})
    data = bd.read(tmp_path / "a.mat", "angle", window=(0, 1))
    assert data.values.tolist() == np.c_[COUNTS, [0, 0, 0], [1, 0, 0]].tolist()
    with pytest.raises(ValueError, match="--window"):
        bd.read(tmp_path / "a.mat", "angle")


def test_a_table_of_spikes_against_tracking(tmp_path):
    rows = [(unit, time) for unit, train in TRAINS.items() for time in train]
    pd.DataFrame(rows, columns=["unit", "time"]).to_csv(tmp_path / "spikes.csv", index=False)
    pd.DataFrame({"time": CLOCK, "px": CLOCK * 2, "py": -CLOCK}).to_csv(tmp_path / "xy.csv", index=False)
    data = bd.read(tmp_path / "spikes.csv", "px,py", events=tmp_path / "xy.csv", bin_width=1)
    assert data.values.tolist() == [[2, 1], [1, 0], [1, 3]]
    np.testing.assert_allclose([data.x, data.y], [[1, 3, 5], [-0.5, -1.5, -2.5]])


@pytest.fixture(scope="module")
def nwb(tmp_path_factory):
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("test", "test", datetime(2020, 1, 1, tzinfo=UTC))
    file.add_unit_column("quality", "how well it is sorted")
    file.add_unit(id=3, spike_times=TRAINS[3], quality="good", obs_intervals=[[0.0, 0.8], [0.8, 4.0]])
    file.add_unit(id=8, spike_times=TRAINS[8], quality="good", obs_intervals=[[0.0, 4.0]])
    file.add_unit(id=9, spike_times=[0.3], quality="good", obs_intervals=[[0.0, 1.6]])
    file.add_unit(id=10, spike_times=[0.3], quality="noise", obs_intervals=[[0.0, 4.0]])
    file.add_trial_column("side", "where the target was")
    for start, stop, side in TRIALS.itertuples(index=False):
        file.add_trial(start_time=float(start), stop_time=float(stop), side=side, tags=["kept"])
    file.add_epoch(1.0, 3.0)
    series = pynwb.behavior.SpatialSeries
    place = series(name="led", data=np.c_[CLOCK, -CLOCK], timestamps=CLOCK, conversion=2.0)
    heading = series(name="heading", data=CLOCK * 100, rate=20.0, unit="degrees")
    behavior = file.create_processing_module("behavior", "tracking")
    behavior.add(
        [
            pynwb.behavior.Position(spatial_series=place),
            pynwb.behavior.CompassDirection(spatial_series=heading),
        ]
    )
    path = tmp_path_factory.mktemp("nwb") / "session.nwb"
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def test_nwb_trials(nwb):
    data = bd.read(nwb, "side")
    np.testing.assert_array_equal(data, np.c_[COUNTS, [1, 0, np.nan]])
    assert (data.unit.values.tolist(), data.stimulus.values.tolist()) == ([3, 8, 9], ["L", "R", "L"])
    with pytest.raises(ValueError, match="trials: start_time, stop_time, side.*Position/led"):
        bd.read(nwb, "angle")


def test_nwb_series(nwb):
    with pytest.raises(ValueError, match="--bin-width"):
        bd.read(nwb, "position")
    place = bd.read(nwb, "position", bin_width=1, units=[3, 8])
    assert place.values.tolist() == [[2, 1], [1, 0], [1, 3]]
    np.testing.assert_allclose([place.x, place.y], [[1, 3, 5], [-1, -3, -5]])
    heading = bd.read(nwb, "heading", bin_width=1, intervals="epochs")
    np.testing.assert_allclose(heading.stimulus, [150, 250])
    assert heading.attrs["period"] == 360


def test_nwb_series_gives_reports_its_unit(nwb):
    from bayesdecode.cli.analyses import _label

    place, heading = (bd.read(nwb, name, bin_width=1).attrs for name in ("position", "heading"))
    assert (place["stimulus_unit"], heading["stimulus_unit"]) == ("meters", "degrees")
    assert (_label(place), _label(heading)) == ("Position (meters)", "Heading")
