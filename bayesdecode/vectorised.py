"""The steps that touch every cell of a table, each as one compiled pass.

In single precision, exp and log are short polynomials, because the compiler can run those on eight numbers
at once and the C library's on only one. Both are within a few roundings of the true value.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

_INLINE: Any = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}
_compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})

f32, i32 = np.float32, np.int32
LN2 = np.log(2)
MANTISSA_BITS, BITS_OF_ONE, BITS_OF_ROOT_HALF = 23, 0x3F800000, 0x3F3504F3
STRIP = 4096  # terms summed in the table's precision; their sums are added in double
LOWEST = -87.0  # exp of less is a denormal number in single precision


@_compiled
def calibrate(table: np.ndarray, shaping: np.ndarray, out: np.ndarray) -> None:
    """out = −Calibration(exponent, tail)(peak − table), given each row's (peak, exponent, tail)."""
    real = out.dtype.type
    for row in range(len(table)):
        peak, exponent, tail = table.dtype.type(shaping[row, 0]), real(shaping[row, 1]), real(shaping[row, 2])
        for cell in range(table.shape[1]):
            out[row, cell] = exponent * min(real(table[row, cell] - peak), real(0))
        if tail:
            scale = real(-1) / tail
            for cell in range(table.shape[1]):
                out[row, cell] = scale * _log1p(-tail * out[row, cell])


@_compiled
def normalise(table: np.ndarray, top: np.ndarray, out: np.ndarray) -> None:
    """out = exp(table − top), scaled to sum to 1 on each row."""
    for row in range(len(table)):
        peak, total = top[row], 0.0
        for start in range(0, table.shape[1], STRIP):
            part = out.dtype.type(0)
            for cell in range(np.uint64(start), np.uint64(min(start + STRIP, table.shape[1]))):
                out[row, cell] = weight = out.dtype.type(_exp(table[row, cell] - peak))
                part += weight
            total += part
        scale = out.dtype.type(1 / total)
        for cell in range(table.shape[1]):
            out[row, cell] *= scale


@_compiled
def exponentiate(values: np.ndarray, floor: float, out: np.ndarray) -> None:
    """out = exp(max(values, floor)), for flat arrays with no value above 0."""
    least = out.dtype.type(floor)
    for k in range(len(values)):
        out[k] = _exp(max(values[k], least))


@_compiled
def add_log(values: np.ndarray, out: np.ndarray) -> None:
    """out += log(values), for flat arrays with every value a positive, normal number."""
    for k in range(len(values)):
        out[k] += _log(values[k])


@_compiled
def to_bytes(values: np.ndarray, out: np.ndarray) -> bool:
    """Copy a flat array to `out`, and tell whether it was all whole numbers from 0 to 255."""
    exact = True
    for k in range(len(values)):
        out[k] = byte = np.uint8(np.int32(values[k] if 0 <= values[k] <= 255 else 0))
        exact &= byte == values[k]
    return exact


def _in_single_precision(double: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Compile calls of the decorated function to itself for a float32, and otherwise to `double`."""

    def register(single: Any) -> Any:
        choose = lambda x: single if x == numba.float32 else double  # noqa: E731
        overload(single, _INLINE, strict=False)(choose)
        return single

    return register


@_in_single_precision(lambda x: np.exp(x))
def _exp(x: Any) -> Any:
    """2ⁿ · exp(r), where x = n log 2 + r is at most 0."""
    n = np.rint(max(x, f32(LOWEST)) * f32(1 / LN2))
    r = x - n * f32(LN2)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * series))
    power = i32((i32(n) << MANTISSA_BITS) + BITS_OF_ONE).view(f32)
    return series * power if x > f32(LOWEST) else f32(0)


@_in_single_precision(lambda x: np.log(x))
def _log(x: Any) -> Any:
    """n log 2 + 2 atanh((m − 1) / (m + 1)), where x = 2ⁿ · m and m lies between √½ and √2."""
    bits = f32(x).view(i32)
    n = i32(i32(bits - BITS_OF_ROOT_HALF) >> MANTISSA_BITS)
    m = i32(bits - (n << MANTISSA_BITS)).view(f32)
    s = (m - f32(1)) / (m + f32(1))
    z = s * s
    return f32(n) * f32(LN2) + s * (f32(2) + z * (f32(2 / 3) + z * (f32(2 / 5) + z * f32(2 / 7))))


@_in_single_precision(lambda x: np.log1p(x))
def _log1p(x: Any) -> Any:
    """For x ≥ 0. The second term restores what rounding 1 + x lost."""
    rounded = f32(1) + x
    value = _log(rounded) + (x - (rounded - f32(1))) / rounded
    return value if x < f32(np.inf) else x
