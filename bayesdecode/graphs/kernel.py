"""The one compiled loop that plays every tape.

All numbers live in one flat `memory`. An instruction is a row of integers: the operation, four loop
lengths, then for the result and each of two operands an offset and four strides.
"""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np
from numba import uint64

OPERATIONS = (
    *("Mul", "Add", "Sub", "TrueDiv", "Copy", "Accumulate", "Sqrt", "Exp", "Log", "Log1p", "Cos", "Sin"),
    *("Sigmoid", "ArcSinh", "GammaLn", "Pow", "ArcTan2", "Maximum", "MatMul", "Gather", "Scatter"),
)
MUL, ADD, SUB, DIV, COPY, ACCUMULATE, SQRT, EXP, LOG, LOG1P, COS, SIN = range(12)
SIGMOID, ARCSINH, GAMMALN, POW, ARCTAN2, MAXIMUM, MATMUL, GATHER, SCATTER = range(12, 21)
LOOPS = 4

_options: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}
_inlined = numba.njit(inline="always", error_model="numpy")


@_inlined
def _arithmetic(code: int, x: float, y: float) -> float:
    return x * y if code == MUL else x + y if code == ADD else x - y if code == SUB else x / y


@_inlined
def _arithmetic_run(
    code: int, m: np.ndarray, n: int, o: int, a: int, b: int, so: int, sa: int, sb: int
) -> None:
    # The commonest strides have loops of their own, which the compiler can vectorise.
    if so == 1 and sa == 1 and sb == 1:
        for i in range(n):
            m[uint64(o + i)] = _arithmetic(code, m[uint64(a + i)], m[uint64(b + i)])
    elif so == 1 and sa == 1 and sb == 0:
        y = m[b]
        for i in range(n):
            m[uint64(o + i)] = _arithmetic(code, m[uint64(a + i)], y)
    elif so == 1 and sa == 0 and sb == 1:
        x = m[a]
        for i in range(n):
            m[uint64(o + i)] = _arithmetic(code, x, m[uint64(b + i)])
    else:
        for i in range(n):
            m[uint64(o + i * so)] = _arithmetic(code, m[uint64(a + i * sa)], m[uint64(b + i * sb)])


@_inlined
def _function(code: int, x: float, y: float) -> float:
    if code == EXP:
        return math.exp(x)
    if code == LOG:
        return math.log(x)
    if code == COPY:
        return x
    if code == LOG1P:
        return math.log1p(x)
    if code == COS:
        return math.cos(x)
    if code == SIN:
        return math.sin(x)
    if code == SIGMOID:
        return 1 / (1 + math.exp(-x))
    if code == ARCSINH:
        return math.asinh(x)
    if code == GAMMALN:
        return math.lgamma(x)
    if code == POW:
        return x**y
    return math.atan2(x, y) if code == ARCTAN2 else y if y > x else x


@_inlined
def _run(code: int, m: np.ndarray, n: int, o: int, a: int, b: int, so: int, sa: int, sb: int) -> None:
    if code == MUL:
        _arithmetic_run(MUL, m, n, o, a, b, so, sa, sb)
    elif code == ADD:
        _arithmetic_run(ADD, m, n, o, a, b, so, sa, sb)
    elif code == SUB:
        _arithmetic_run(SUB, m, n, o, a, b, so, sa, sb)
    elif code == DIV:
        _arithmetic_run(DIV, m, n, o, a, b, so, sa, sb)
    elif code == ACCUMULATE and so == 0 and sa == 1:
        total = 0.0
        for i in range(n):
            total += m[uint64(a + i)]
        m[o] += total
    elif code == ACCUMULATE and so == 1 and sa == 1:
        for i in range(n):
            m[uint64(o + i)] += m[uint64(a + i)]
    elif code == ACCUMULATE:
        for i in range(n):
            m[uint64(o + i * so)] += m[uint64(a + i * sa)]
    elif code == SQRT and so == 1 and sa == 1:
        for i in range(n):
            m[uint64(o + i)] = math.sqrt(m[uint64(a + i)])
    elif code == SQRT:
        for i in range(n):
            m[uint64(o + i * so)] = math.sqrt(m[uint64(a + i * sa)])
    else:
        for i in range(n):
            m[uint64(o + i * so)] = _function(code, m[uint64(a + i * sa)], m[uint64(b + i * sb)])


@numba.njit(**_options)
def _multiply(m: np.ndarray, step: np.ndarray) -> None:
    """Loops are (batch, row, column, inner). An operand's last stride is 1 where it is stored transposed."""
    rows, columns, inner = step[2], step[3], step[4]
    for batch in range(step[1]):
        o, a, b = step[5] + batch * step[6], step[10] + batch * step[11], step[15] + batch * step[16]
        out, x, y = (
            m[o : o + rows * columns].reshape(rows, columns),
            m[a : a + rows * inner],
            m[b : b + inner * columns],
        )
        if step[14] and step[19]:
            np.dot(x.reshape(inner, rows).T, y.reshape(columns, inner).T, out)
        elif step[14]:
            np.dot(x.reshape(inner, rows).T, y.reshape(inner, columns), out)
        elif step[19]:
            np.dot(x.reshape(rows, inner), y.reshape(columns, inner).T, out)
        else:
            np.dot(x.reshape(rows, inner), y.reshape(inner, columns), out)


@numba.njit(**_options)
def play(instructions: np.ndarray, m: np.ndarray) -> None:
    for step in instructions:
        code = step[0]
        if code == MATMUL:
            _multiply(m, step)
            continue
        for i in range(step[1]):
            for j in range(step[2]):
                for k in range(step[3]):
                    o = step[5] + i * step[6] + j * step[7] + k * step[8]
                    a = step[10] + i * step[11] + j * step[12] + k * step[13]
                    b = step[15] + i * step[16] + j * step[17] + k * step[18]
                    run = code
                    if code == GATHER:  # the second operand holds each row's jump in memory
                        run, a = COPY, a + int(m[b])
                    elif code == SCATTER:
                        run, o = ACCUMULATE, o + int(m[b])
                    _run(run, m, step[4], o, a, b, step[9], step[14], step[19])
