from pathlib import Path

import numpy as np
import pytest

import bayesdecode as bd

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the real recordings are not in ../shared/data")


@pytest.mark.parametrize("name", ["head_direction", "linear_track", "open_field", "two_choice", "v1_fmri"])
def test_archives(name):
    data, file = (
        bd.read(DATA / f"recordings/{name}.npz", "stimulus"),
        np.load(DATA / f"recordings/{name}.npz"),
    )
    np.testing.assert_array_equal(data, file["responses"])
    np.testing.assert_array_equal(
        np.c_[data.x, data.y] if "x" in data.coords else data.stimulus, file["stimulus"]
    )
    for variable in {"duration", "segment", "group"} & set(file):
        np.testing.assert_array_equal(data[variable], file[variable])
    assert data.attrs.get("period") == file.get("period")


def test_a_table_written_by_r():
    data = bd.read(DATA / "formats/example_data.csv", "stimulus")
    np.testing.assert_allclose(data, np.load(DATA / "recordings/v1_fmri.npz")["responses"])
    assert "Run, Load.level" in data.account


def test_matlab():
    assert bd.read(DATA / "formats/Dataset1.mat", "direction").shape == (158, 143)
    ragged = DATA / "formats/firings-curated_shank1.mat"
    with pytest.raises(ValueError, match="--sample-rate"):
        bd.read(ragged, bin_width=10)
    assert bd.read(ragged, bin_width=10, sample_rate=25_000).sum("trial")[:2].values.tolist() == [
        10254,
        15603,
    ]


def test_phy():
    data = bd.read(DATA / "formats/phy_without_params", bin_width=10, sample_rate=30_000)
    assert data.unit.values[:3].tolist() == [0, 1, 3]


def test_nwb_without_standard_trials():
    path = DATA / "formats/sub-4_ses-4_ecephys+image.nwb"
    assert bd.read(path, "stimCategory").shape == (90, 35)
    with pytest.raises(ValueError, match="recognition_table, timediscrimination_table.*--intervals"):
        bd.read(path, "boundary_type")
