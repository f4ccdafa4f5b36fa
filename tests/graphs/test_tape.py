"""The tape, against PyTensor's own evaluation."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesdecode import graphs

STEPS = [
    lambda x, y: x * y + x,
    lambda x, y: x / (2 + y**2) - y,
    lambda x, y: pt.exp(-(x**2)) * pt.log1p(y**2),
    lambda x, y: pt.sqrt(1 + x**2) ** -1.5 + pt.sigmoid(y),
    lambda x, y: x.sum(0) * pt.cos(y) + pt.sin(y.sum(-1, keepdims=True)),
    lambda x, y: (x @ y.mT @ x) / 20,
    lambda x, y: (x[0] @ y[0].T)[:, :1].sum(1)[:, None] + y[::-1],
    lambda x, y: x.transpose(2, 0, 1).reshape(x.shape) - y,
    lambda x, y: x.reshape((-1, x.shape[2]))[np.arange(12) % 5 - 1].sum(0) + y,
    lambda x, y: pt.maximum(x, y) + pt.where(x > 0, y, 0.5),
    lambda x, y: pt.arctan2(x, 3 + y**2) + pt.arcsinh(y) + pt.gammaln(1 + x**2),
    lambda x, y: pt.linalg.inv(x @ x.mT + pt.eye(x.shape[1])) @ y,
    lambda x, y: pt.concatenate([x[..., :1], y[..., 1:]], axis=-1) * pt.ones_like(x),
    lambda x, y: (
        (x[:, None, :, None] * y[None, :, None]).sum((1, 3)) + (x[..., None, None] * y.sum((0, 1))).mean()
    ),
]


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers([1, 5, 2], [4, 15, 15])
    x, y = pt.dtensor3(), pt.dtensor3()
    pool = [x, y, graphs.data(rng.normal(size=shape))]
    for step in rng.choice(len(STEPS), 6):
        pool.append(STEPS[step](pool[-1] + x, pool[rng.integers(len(pool))]))
    outputs = [pool[-1], pool[4], *pt.grad(pool[-1].mean() + y.sum(), [x, y])]
    tape = graphs.Tape({x: np.zeros(shape), y: np.zeros(shape)}, outputs)
    reference = pytensor.function([x, y], outputs, mode=pytensor.compile.Mode("py", "merge"))
    for values in rng.normal(size=(2, 2, *shape)):
        for ours, theirs in zip(tape(*values), reference(*values), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


def test_derivative_along_each_axis():
    points = np.random.default_rng(0).normal(size=(5, 2))

    def function(s):
        return pt.sin(s[:, 0, None] * np.array([1.0, 2.0])) * s[:, 1, None]

    slopes = graphs.evaluate([graphs.derivative(function, graphs.data(points), axis) for axis in (0, 1)])
    np.testing.assert_allclose(slopes[0], np.cos(points[:, :1] * [1, 2]) * [1, 2] * points[:, 1:])
    np.testing.assert_allclose(slopes[1], np.sin(points[:, :1] * [1, 2]))
