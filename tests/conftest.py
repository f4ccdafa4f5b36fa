import os

# The tests run in one process per core, so threads inside a test would only compete.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
