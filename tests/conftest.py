import os

import pytest

# The tests run in one process per core, so threads inside a test would only compete.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")


@pytest.fixture(scope="module")
def client():
    """A real cluster on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    # The scheduler serves its own small pages even without a dashboard; port 0 takes any free one.
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs=pages) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
