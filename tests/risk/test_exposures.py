"""The fast path against `value_positions` on another market state."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulated_books import ORIGIN, fit_models, get_context, make_context, make_request

from oilcast.data.snapshot import Snapshot
from oilcast.markets.curves import Curve
from oilcast.models.levels import LEVELS
from oilcast.risk.valuation import get_inputs, value_positions
from oilcast.risk.var.exposures import MAX_EXACT_SAMPLES, Exposures
from oilcast.risk.var.marks import Marks, mark_past
from oilcast.risk.var.model.indices import STUDENT_QUANTILES

ORIGIN_DAY = np.datetime64(ORIGIN)
ROWS = (
    "tank,wti,spot,1000",
    "future,wti,future,-1000,bbl,2025-09",
    "sale,wti,physical,1000,bbl,2024-03,2024-08",
    "swap,wti,swap,-1000,bbl,2024-03,2025-03,{price}",
    "euro swap,wti,swap,1000,bbl,2024-04,2024-06,{price},,,eur/bbl",
    "roll,wti,roll_swap,1000,bbl,2024-04,2024-09,0",
    "call,wti,call,-1000,bbl,2024-03,2024-12,{price},,2,,,,yes",
    "euro put,wti,put,1000,bbl,2024-05,2024-06,{price},,2,eur/bbl,,,yes",
    "collar,wti,collar,-1000,bbl,2024-06,2024-12,,,,,{low},{high}",
)


def test_closed_form_student_quantiles_match_scipy():
    assert STUDENT_QUANTILES.tolist() == pytest.approx(stats.t(4).ppf(LEVELS) / 2**0.5, abs=1e-7)


def get_return(factor):
    """Spot, the curve, volatility and the euro all move differently, and the curve bends."""
    named = {("wti", 0): 0.07, ("ovx", -1): 0.25, ("eur", -2): -0.03}
    return named.get(factor, 0.04 * np.cos(factor[1] / 5))


def make_next_context(date):
    """With one more day, on which each price has moved by `get_return`."""
    snapshot = get_context().snapshot
    series = {}
    for name, factor in (("wti", ("wti", 0)), ("ovx", ("ovx", -1)), ("eurusd", ("eur", -2))):
        value = snapshot[name].iloc[-1] * (1 + get_return(factor))
        series[name] = pd.concat([snapshot[name], pd.Series([value], pd.DatetimeIndex([date]), name=name)])
    frame = snapshot.curves["wti"].to_frame()
    last = frame[frame["date"] == str(ORIGIN)].assign(date=pd.Timestamp(date))
    last["settlement"] *= [1 + get_return(("wti", rank)) for rank in range(1, len(last) + 1)]
    return make_context(Snapshot(series, {"wti": Curve.from_frame(pd.concat([frame, last]), rule="cl")}))


def test_past_marks_on_the_valuation_date_equal_the_values():
    snapshot = get_context().snapshot
    series = {**snapshot, "usd_rate": (0 * snapshot["wti"] + 8).rename("usd_rate")}
    price = round(snapshot["wti"].iloc[-1])
    rows = [row.format(price=price, low=0.9 * price, high=1.1 * price) for row in ROWS]
    request = replace(make_request(*rows), context=make_context(Snapshot(series, snapshot.curves)))
    legs, state = request.legs, request.state
    marks = Marks.from_inputs(legs, state, get_inputs(legs, state))
    histories = {"wti": fit_models(snapshot)["wti"].history}
    past = mark_past(marks, histories, marks.curves, marks.origins, is_rolled=False)
    assert (marks.sizes / legs.quantities).min() < 0.93
    assert legs.sum_by_position(past.values[0]) == pytest.approx(value_positions(legs, state)["value"])


@pytest.mark.parametrize("currency", ["usd", "eur"])
def test_pnl_is_the_difference_of_two_values(currency):
    price, end = round(get_context().snapshot["wti"].iloc[-1]), ORIGIN_DAY + np.timedelta64(1, "D")
    rows = [row.format(price=price, low=0.9 * price, high=1.1 * price) for row in ROWS]
    request = make_request(*rows, currency=currency)
    legs, state = request.legs, request.state
    later = replace(request, context=make_next_context(str(end))).state
    values = value_positions(legs, state)["value"]
    expected = (value_positions(legs, later)["value"] - values).to_numpy()

    marks = Marks.from_inputs(legs, state, get_inputs(legs, state))
    assert legs.sum_by_position(marks.values[0]) / marks.result_rates == pytest.approx(values)
    exposures = Exposures(marks, {"wti": np.array([end])})
    moves = np.array([get_return(factor) for factor in exposures.factors])[None, :, None]
    assert exposures.compute_positions(moves)[:, 0] == pytest.approx(expected, rel=0.015, abs=3)
    assert exposures.compute_total(moves).item() == pytest.approx(exposures.compute_positions(moves).sum())

    samples = np.random.default_rng(0).standard_t(5, (*moves.shape[:2], 4 * MAX_EXACT_SAMPLES)) * moves / 2
    exact = exposures.compute_positions(samples).sum(axis=0)
    assert np.abs(exposures.compute_total(samples)[0] - exact).mean() < 0.005 * exact.std()

    bumps = 1e-5 * np.eye(len(exposures.factors))[None]
    slopes = (exposures.compute_total(bumps) - exposures.compute_total(-bumps))[0] / 2e-5 * marks.result_rates
    assert exposures.deltas[0, 0] == pytest.approx(slopes, rel=0.02, abs=0.002 * np.abs(slopes).max())
