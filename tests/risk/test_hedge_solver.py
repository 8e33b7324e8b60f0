import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from oilcast.risk.hedging.solver import Limit, Linear, Shortfall, Term, find_conflict, minimize_terms

PATH_COUNT, TRADE_COUNT, CONFIDENCE = 410, 6, 0.95
MAX_SIZES = np.ones(TRADE_COUNT)


def make_shortfall(seed):
    generator = np.random.default_rng(seed)
    payoffs = generator.standard_t(4, (PATH_COUNT, TRADE_COUNT)) + generator.normal(size=(PATH_COUNT, 1))
    base = -payoffs @ generator.uniform(0, 1, TRADE_COUNT) + generator.normal(size=PATH_COUNT)
    return Shortfall(base, payoffs, CONFIDENCE)


def solve_full_programme(shortfall, costs, weight, max_shortfall=1e9, max_total=1e9):
    """Rockafellar and Uryasev's, with a variable for each path."""
    tail = np.r_[np.zeros(TRADE_COUNT), 1, np.full(PATH_COUNT, 1 / (1 - CONFIDENCE) / PATH_COUNT)]
    padding = np.zeros(1 + PATH_COUNT)
    rows = sparse.hstack([-shortfall.payoffs, -np.ones((PATH_COUNT, 1)), -sparse.eye(PATH_COUNT)])
    return linprog(
        np.r_[costs, padding] + weight * tail,
        sparse.vstack([rows, tail, np.r_[MAX_SIZES, padding]]),
        np.r_[shortfall.base, max_shortfall, max_total],
        bounds=[(0, 1)] * TRADE_COUNT + [(None, None)] + [(0, None)] * PATH_COUNT,
    ).fun


@pytest.mark.parametrize("seed", range(3))
def test_both_objectives_equal_the_full_linear_programme(seed):
    shortfall, costs = make_shortfall(seed), np.linspace(1, 2, TRADE_COUNT)
    sizes = minimize_terms([Term(1, shortfall)], [Limit("total", Linear(MAX_SIZES), 2)], MAX_SIZES)
    least = shortfall.compute_tangent(sizes)[0]
    assert least == pytest.approx(solve_full_programme(shortfall, 0 * costs, 1, max_total=2), rel=1e-3)
    sizes = minimize_terms([Term(1, Linear(costs))], [Limit("risk", shortfall, 1.3 * least)], MAX_SIZES)
    assert costs @ sizes == pytest.approx(solve_full_programme(shortfall, costs, 0, 1.3 * least), rel=1e-3)


def test_lots_are_whole_and_keep_the_limits():
    shortfall = make_shortfall(0)
    sizes = minimize_terms(
        [Term(1, shortfall)], [Limit("total", Linear(MAX_SIZES), 1.6)], MAX_SIZES, MAX_SIZES / 4
    )
    assert (4 * sizes).tolist() == np.round(4 * sizes).tolist()
    assert sizes.sum() == 1.5


def test_conflict_names_only_the_limits_that_cause_it():
    shortfall = make_shortfall(0)
    limits = [
        Limit("loose", Linear(np.eye(TRADE_COUNT)[0]), 0.99),
        Limit("total", Linear(MAX_SIZES), 0.1),
        Limit("risk", shortfall, 0.6 * shortfall.compute_tangent(0 * MAX_SIZES)[0]),
    ]
    assert find_conflict(limits, MAX_SIZES) == ["total", "risk"]
    assert find_conflict(limits[:2], MAX_SIZES) == []
