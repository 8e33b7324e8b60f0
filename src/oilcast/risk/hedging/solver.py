"""Convex measures of a vector of trade sizes, and their minimisation under limits.

Kelley's cutting planes, on HiGHS. The linear programme has a row for each cut, not for each path, so its
size does not depend on the number of paths.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import highspy
import numpy as np

from oilcast.errors import OilcastError

TOLERANCE = 1e-4  # of a measure's range over the feasible sizes
MAX_ITERATIONS = 3000
MAX_LOT_ITERATIONS, MAX_LOT_NODES, LOT_GAP = 30, 100, 0.01
MAX_IDLE_ITERATIONS = 20  # a cut that has been slack for longer is deleted
CENTER_WEIGHT = 0.3  # of each new solution in the running average, where a second cut is made


class Measure(Protocol):
    def compute_tangent(self, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        """The value, which is convex in `sizes`, and a subgradient."""
        ...


@dataclass(frozen=True, eq=False)
class Linear:
    coefficients: np.ndarray
    constant: float = 0.0

    def compute_tangent(self, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        return self.constant + float(self.coefficients @ sizes), self.coefficients


@dataclass(frozen=True, eq=False)
class Square:
    coefficients: np.ndarray

    def compute_tangent(self, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        total = float(self.coefficients @ sizes)
        return total**2, 2 * total * self.coefficients


@dataclass(frozen=True, eq=False)
class Shortfall:
    """The mean loss on the worst 1 - `confidence` of paths, of the cash flow `base + payoffs @ sizes`."""

    base: np.ndarray
    payoffs: np.ndarray  # by path and trade
    confidence: float
    trade_indices: np.ndarray | slice = slice(None)  # the trades that `payoffs` has columns for

    def compute_tangent(self, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        flows = self.base + self.payoffs @ sizes[self.trade_indices].astype(self.payoffs.dtype)
        path_indices, weights = select_tail(flows, self.confidence)
        gradient = np.zeros(len(sizes))
        gradient[self.trade_indices] = -weights @ self.payoffs[path_indices]
        return float(gradient @ sizes - weights @ self.base[path_indices]), gradient


def select_tail(values: np.ndarray, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the lowest 1 - `confidence` of `values`, and the weights of their mean."""
    tail_size = (1 - confidence) * len(values)
    whole_count = min(int(tail_size), len(values) - 1)
    weights = np.r_[np.ones(whole_count), tail_size - whole_count] / tail_size
    return np.argpartition(values, whole_count)[: whole_count + 1], weights


class Term(NamedTuple):
    weight: float
    measure: Measure


class Limit(NamedTuple):
    name: str  # the policy's setting; several limits can share one
    measure: Measure
    maximum: float


def minimize_terms(
    terms: Sequence[Term], limits: Sequence[Limit], max_sizes: np.ndarray, lots: np.ndarray | None = None
) -> np.ndarray | None:
    """Sizes from 0 to `max_sizes`, or None if the limits cannot be met. A lot of 0 allows any size."""
    programme = _CuttingPlanes(terms, limits, max_sizes)
    sizes = programme.solve_continuous()
    if sizes is None or lots is None or not lots.any():
        return sizes
    return programme.solve_in_lots(sizes, lots)


def find_conflict(limits: Sequence[Limit], max_sizes: np.ndarray) -> list[str]:
    """The names of a minimal set of limits that cannot be met together; empty if all can."""

    def is_feasible(names: list[str]) -> bool:
        return minimize_terms([], [limit for limit in limits if limit.name in names], max_sizes) is not None

    conflict = list(dict.fromkeys(limit.name for limit in limits))
    if is_feasible(conflict):
        return []
    for name in list(conflict):
        if not is_feasible(others := [other for other in conflict if other != name]):
            conflict = others
    return conflict


class _CuttingPlanes:
    """The columns are the sizes, then each measure's value over its scale."""

    def __init__(self, terms: Sequence[Term], limits: Sequence[Limit], max_sizes: np.ndarray) -> None:
        self.measures = [item.measure for item in (*terms, *limits)]
        self.term_count, self.max_sizes, self.size_count = len(terms), max_sizes, len(max_sizes)
        zeros = np.zeros(self.size_count)
        starts = [measure.compute_tangent(zeros) for measure in self.measures]
        self.offsets = np.array([value for value, _ in starts])
        ranges = [
            max(
                np.abs(gradient * max_sizes).max(initial=0)
                for gradient in (start, measure.compute_tangent(max_sizes)[1])
            )
            for measure, (_, start) in zip(self.measures, starts, strict=True)
        ]
        self.scales = np.where(np.array(ranges) > 0, ranges, 1.0)
        maxima = np.r_[np.full(len(terms), np.inf), [limit.maximum for limit in limits]]
        self.maxima = (maxima - self.offsets) / self.scales
        costs = np.r_[[term.weight for term in terms], np.zeros(len(limits))] * self.scales
        self.costs = costs / (costs.max(initial=0) or 1)
        self.highs = highspy.Highs()
        for option, value in {"output_flag": False, "presolve": "off", "threads": 1}.items():
            self.highs.setOptionValue(option, value)
        self.highs.addVars(
            self.size_count + len(self.measures),
            np.r_[zeros, np.full(len(self.measures), -np.inf)],
            np.r_[max_sizes, self.maxima],
        )
        columns = np.arange(len(self.measures), dtype=np.int32) + self.size_count
        self.highs.changeColsCost(len(columns), columns, self.costs)
        for index in range(len(self.measures)):
            self._add_cut(index, zeros, *self._compute_scaled_tangent(index, zeros))
        self.initial_row_count = len(self.measures)
        self.nonlinear_indices = [
            index for index, measure in enumerate(self.measures) if not isinstance(measure, Linear)
        ]

    def solve_continuous(self) -> np.ndarray | None:
        center, idle_counts = None, np.zeros(0, int)
        for _ in range(MAX_ITERATIONS):
            if (solution := self._run_solver()) is None:
                return None
            sizes, estimates = solution
            is_idle = np.array(self.highs.getSolution().row_dual) == 0
            idle_counts = np.r_[idle_counts, np.zeros(len(is_idle) - len(idle_counts), int)]
            idle_counts = np.where(is_idle, idle_counts + 1, 0)
            if not self._cut_off(sizes, estimates):
                return sizes
            center = sizes if center is None else center + CENTER_WEIGHT * (sizes - center)
            for index in self.nonlinear_indices:
                self._add_cut(index, center, *self._compute_scaled_tangent(index, center))
            idle_counts[: self.initial_row_count] = 0
            if self.term_count and idle_counts.max() > 2 * MAX_IDLE_ITERATIONS:
                rows = np.flatnonzero(idle_counts > MAX_IDLE_ITERATIONS)
                self.highs.deleteRows(len(rows), rows.astype(np.int32))
                idle_counts = np.delete(idle_counts, rows)
        raise OilcastError(
            f"The optimiser did not converge in {MAX_ITERATIONS} iterations on {self.size_count} candidate "
            "trades. Use period: quarter, or fewer instruments or strikes."
        )

    def solve_in_lots(self, sizes: np.ndarray, lots: np.ndarray) -> np.ndarray | None:
        """Each size is rounded up or down to whole lots, as the objective and the limits prefer."""
        for index in np.flatnonzero(lots).tolist():
            count, column = sizes[index] / lots[index], self.highs.getNumCol()
            self.highs.addVar(np.floor(count + 1e-6), np.ceil(count - 1e-6))
            self.highs.changeColIntegrality(column, highspy.HighsVarType.kInteger)
            self.highs.addRow(
                0, 0, 2, np.array([index, column], np.int32), np.array([1, -lots[index]], float)
            )
        for option, value in {
            "presolve": "on",
            "mip_max_nodes": MAX_LOT_NODES,
            "mip_abs_gap": LOT_GAP,
        }.items():
            self.highs.setOptionValue(option, value)
        best_sizes, best_cost = None, np.inf
        for _ in range(MAX_LOT_ITERATIONS):
            if (solution := self._run_solver()) is None:
                break
            sizes, estimates = solution
            values = np.array(
                [self._compute_scaled_tangent(index, sizes)[0] for index in range(len(self.measures))]
            )
            if (values <= self.maxima + TOLERANCE).all() and self.costs @ values < best_cost:
                best_sizes, best_cost = sizes, self.costs @ values
            if best_cost <= self.costs @ estimates + LOT_GAP or not self._cut_off(sizes, estimates):
                break
        if best_sizes is None:
            return None
        return np.where(lots > 0, np.round(best_sizes / np.where(lots > 0, lots, 1)) * lots, best_sizes)

    def _run_solver(self) -> tuple[np.ndarray, np.ndarray] | None:
        self.highs.run()
        if self.highs.getInfo().primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
            return None
        values = np.array(self.highs.getSolution().col_value)
        return values[: self.size_count].clip(0, self.max_sizes), values[self.size_count :][
            : len(self.measures)
        ]

    def _cut_off(self, sizes: np.ndarray, estimates: np.ndarray) -> bool:
        """Add a cut for each measure that is underestimated at `sizes`. Returns whether there was any."""
        row_count = self.highs.getNumRow()
        for index in self.nonlinear_indices:
            value, gradient = self._compute_scaled_tangent(index, sizes)
            if value > (estimates[index] if index < self.term_count else self.maxima[index]) + TOLERANCE:
                self._add_cut(index, sizes, value, gradient)
        return self.highs.getNumRow() > row_count

    def _compute_scaled_tangent(self, index: int, sizes: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.measures[index].compute_tangent(sizes)
        return (value - self.offsets[index]) / self.scales[index], gradient / self.scales[index]

    def _add_cut(self, index: int, sizes: np.ndarray, value: float, gradient: np.ndarray) -> None:
        nonzero = np.flatnonzero(gradient)
        columns = np.append(nonzero, self.size_count + index).astype(np.int32)
        self.highs.addRow(
            value - gradient @ sizes, np.inf, len(columns), columns, np.append(-gradient[nonzero], 1)
        )
