"""Laying array operations out as instructions over one block of memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesdecode.graphs import kernel


class Program:
    """Instructions for `kernel.play`, between which Python functions may run.

    Every array here is a view of `memory`, so transposes, slices and broadcasts cost nothing when played.
    """

    def __init__(self, capacity: int) -> None:
        self.memory = np.empty(capacity)  # pages that are never used are never allocated
        self._starts: list[int] = []
        self._end = 0
        self._free: dict[int, list[int]] = {}
        self._steps: list[Any] = []

    def array(self, shape: Sequence[int], reuse: bool = True) -> np.ndarray:
        size = int(np.prod(shape))
        if reuse and self._free.get(size):
            start = self._free[size].pop()
        else:
            start, self._end = self._end, self._end + max(size, 1)
            self._starts.append(start)
        return self.memory[start : start + size].reshape(shape)

    def constant(self, value: Any) -> np.ndarray:
        value = np.asarray(value)
        core = value[tuple(slice(None) if stride else slice(1) for stride in value.strides)]
        array = self.array(core.shape, reuse=False)
        array[...] = core
        return np.broadcast_to(array, value.shape)

    def owner(self, view: np.ndarray) -> int:
        """Which allocation a view looks into."""
        return int(np.searchsorted(self._starts, self._offset(view), side="right")) - 1

    def release(self, owner: int) -> None:
        """Let later results overwrite an allocation, which keeps the work in the processor's cache."""
        start, end = [*self._starts, self._end][owner : owner + 2]
        self._free.setdefault(end - start, []).append(start)

    def emit(self, operation: str, out: np.ndarray, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
        """out = operation(a, b), with broadcasting."""
        views = np.broadcast_arrays(out, a, a if b is None else b)
        loops: list[list[int]] = []
        axes = sorted(
            range(views[0].ndim), key=lambda axis: -max(abs(view.strides[axis]) for view in views[:2])
        )
        for axis in axes if operation == "Accumulate" else range(views[0].ndim):
            length, *strides = loop = [views[0].shape[axis], *(view.strides[axis] // 8 for view in views)]
            if loops and loops[-1][1:] == [length * stride for stride in strides]:
                loops[-1] = [loops[-1][0] * length, *strides]
            elif length != 1:
                loops.append(loop)
        if len(loops) > kernel.LOOPS:
            for parts in zip(*views, strict=True):
                self.emit(operation, *parts)
            return out
        if loops and loops[-1][0] < 12:
            loops.sort(key=lambda loop: loop[0])  # a short inner loop is all overhead
        lengths, *strides = np.array([[1, 0, 0, 0]] * (kernel.LOOPS - len(loops)) + loops).T
        self._add(operation, lengths, views, strides)
        return out

    def multiply(self, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
        """out = a @ b, for (batch, row, column) arrays."""
        views = [out]
        for x in (a, b):
            dense = x[0].flags.c_contiguous or x[0].flags.f_contiguous
            views.append(np.broadcast_to(x if dense else self.copy(x), (len(out), *x.shape[1:])))
        strides = [[view.strides[0] // 8, 0, 0, not view[0].flags.c_contiguous] for view in views]
        self._add("MatMul", [*out.shape, a.shape[-1]], views, strides)

    def by_rows(self, operation: str, table: np.ndarray, index: np.ndarray, rows: np.ndarray) -> None:
        """rows = table[index] ("Gather") or table[index] += rows ("Scatter"), for (row, column) arrays."""
        jumps = self.constant(np.arange(len(table))[index] * (table.strides[0] // 8))
        views = [rows, table] if operation == "Gather" else [table, rows]
        strides = [
            [0, 0, 0 if view is table else view.strides[0] // 8, view.strides[1] // 8] for view in views
        ]
        self._add(operation, [1, 1, *rows.shape], [*views, jumps], [*strides, [0, 0, 1, 0]])

    def copy(self, view: np.ndarray) -> np.ndarray:
        return self.emit("Copy", self.array(view.shape), view)

    def call(self, function: Callable[[], None]) -> None:
        self._steps.append(function)

    def finish(self) -> Callable[[], None]:
        steps = [np.array(step, np.int64) if isinstance(step, list) else step for step in self._steps]

        def run() -> None:
            for step in steps:
                if isinstance(step, np.ndarray):
                    kernel.play(step, self.memory)
                else:
                    step()

        return run

    def _add(self, operation: str, lengths: Any, views: Sequence[np.ndarray], strides: Any) -> None:
        if not self._steps or not isinstance(self._steps[-1], list):
            self._steps.append([])
        operands = [[self._offset(view), *steps] for view, steps in zip(views, strides, strict=True)]
        self._steps[-1].append([kernel.OPERATIONS.index(operation), *lengths, *np.ravel(operands)])

    def _offset(self, view: np.ndarray) -> int:
        offset = (view.ctypes.data - self.memory.ctypes.data) // 8
        assert 0 <= offset < len(self.memory), "the kernel does not check bounds"
        return offset
