"""The log-likelihood of counts at every grid point, up to a constant per trial."""

from __future__ import annotations

import threading

import numba
import numpy as np
from scipy.special import gammaln

from bayesdecode.noise.base import TOLERANCE

SINGLE = float(np.finfo(np.float32).eps)
MAX_LOOKUP = 30_000_000  # entries kept between blocks


class PoissonTable:
    """Σ_u r_u log f_u(s) − T f_u(s), as one matrix product."""

    def __init__(self, rate: np.ndarray) -> None:
        self.rate = np.ascontiguousarray(rate.T, float)
        # Centring each row changes only the constant, and leaves smaller numbers to round.
        terms = np.vstack([np.log(self.rate), -self.rate.sum(0)])
        weights = np.vstack([self.rate, np.ones(len(rate))])
        self.terms = terms - np.average(terms, 1, weights, keepdims=True)
        self.single = self.terms.astype(np.float32)
        self.size = np.sqrt(np.average(self.terms**2, 1, weights)).astype(np.float32)

    def __call__(self, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        rows = np.empty((len(counts), len(self.terms)), np.float32)
        rows[:, :-1], rows[:, -1] = counts, exposure
        if 2 * SINGLE * (rows @ self.size).max() < TOLERANCE:  # False too if any count is missing
            return rows @ self.single
        missing = np.isnan(rows[:, :-1])
        table = np.c_[np.where(missing, 0, counts), exposure] @ self.terms
        return table + (missing * exposure[:, None]) @ self.rate if missing.any() else table


class NegativeBinomialTable:
    """Σ_u log NB(r_u | T f_u(s), φ_u(s)): the row for silence, plus a stored row for each other count."""

    def __init__(self, rate: np.ndarray, dispersion: np.ndarray) -> None:
        self.rate = np.ascontiguousarray(rate.T, float)
        self.size = np.ascontiguousarray(1 / np.broadcast_to(dispersion, rate.shape).T, float)
        self._local = threading.local()

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return type(self), (self.rate.T, 1 / self.size.T)

    def __call__(self, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        if (exposure == exposure[0]).all():
            return self._window(float(exposure[0]))(counts)
        table = np.empty((len(counts), self.rate.shape[1]))
        for seconds in np.unique(exposure):
            table[exposure == seconds] = self._window(float(seconds))(counts[exposure == seconds])
        return table

    def _window(self, exposure: float) -> _Lookup:
        lookup = getattr(self._local, "lookup", None)
        if lookup is None or lookup.exposure != exposure or lookup.rows.size > MAX_LOOKUP:
            lookup = self._local.lookup = _Lookup(self.rate, self.size, exposure)
        return lookup


class _Lookup:
    """Rows for one window length, made as their (unit, count) pairs turn up. A missing count is −1."""

    def __init__(self, rate: np.ndarray, size: np.ndarray, exposure: float) -> None:
        self.exposure, self.size = exposure, size
        odds = rate * exposure / size
        self.silent = -size * np.log1p(odds)
        self.per_spike = np.log(odds / (1 + odds))
        self.silence = _below_peak(self.silent.sum(0))
        self.slot = np.full((len(rate), 2), -1, np.int32)
        self.rows = np.empty((0, rate.shape[1]))
        self.used = 0

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        codes = (np.nan_to_num(counts, nan=-1) if counts.dtype.kind == "f" else counts).astype(np.int32)
        if (more := int(codes.max()) + 2 - self.slot.shape[1]) > 0:
            self.slot = np.pad(self.slot, ((0, 0), (0, more)), constant_values=-1)
        table = np.empty((len(codes), len(self.silence)))
        if not _add_rows(codes, self.slot, self.rows, self.silence, table):
            self._extend(*np.nonzero(self.slot == -2))
            _add_rows(codes, self.slot, self.rows, self.silence, table)
        return table

    def _extend(self, unit: np.ndarray, column: np.ndarray) -> None:
        count, size = (column[:, None] - 1).clip(0), self.size[unit]
        rows = gammaln(size + count) - gammaln(self.size)[unit] + count * self.per_spike[unit]
        rows[column == 0] = -self.silent[unit[column == 0]]
        start, self.used = self.used, self.used + len(unit)
        if self.used > len(self.rows):
            self.rows = np.concatenate([self.rows[:start], np.empty((self.used + len(unit), rows.shape[1]))])
        self.rows[start : self.used] = _below_peak(rows)
        self.slot[unit, column] = np.arange(start, self.used)


def _below_peak(rows: np.ndarray) -> np.ndarray:
    return rows - rows.max(-1, keepdims=True)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_rows(
    codes: np.ndarray, slot: np.ndarray, rows: np.ndarray, start: np.ndarray, table: np.ndarray
) -> bool:
    """Sum each trial's rows into `table`. If some are not made yet, mark their slots −2 and fail."""
    complete = True
    for trial in range(len(codes)):
        total = table[trial]
        for cell in range(len(total)):
            total[cell] = start[cell]
        for unit in range(codes.shape[1]):
            code = codes[trial, unit]
            if code == 0:
                continue
            place = slot[unit, code + 1]
            if place < 0:
                slot[unit, code + 1], complete = -2, False
            elif complete:
                row = rows[place]
                for cell in range(len(total)):
                    total[cell] += row[cell]
    return complete
