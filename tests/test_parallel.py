import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from populations import SHOWN, reaches

import bayesdecode as bd
from bayesdecode.parallel import spread

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # The scheduler serves its own small pages even without a dashboard; port 0 takes any free one.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs=pages) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_cluster_gives_the_serial_results(client):
    models = {"likelihood": bd.classic.MaximumLikelihood(SHOWN), "mean": bd.classic.CodingDirection(SHOWN)}
    serial, spread_out = (bd.compare(models, *reaches(), client=each) for each in (None, client))
    pd.testing.assert_frame_equal(serial, spread_out)
    np.testing.assert_array_equal(
        *(t.results["likelihood"].posterior.probability for t in (serial, spread_out))
    )
    nulls = (serial.results["mean"].shuffle_test(4, refit=True, client=each).null for each in (None, client))
    np.testing.assert_array_equal(*nulls)


def test_the_loss_of_a_worker_loses_no_result(client, tmp_path):
    marker = tmp_path / "lost"

    def square(number):
        if number == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return number**2

    assert spread([partial(square, k) for k in range(10)], client) == [k**2 for k in range(10)]
    assert marker.exists()
