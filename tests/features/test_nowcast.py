import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from simulated import PARAMS, simulate_curve, simulate_oil_markets

from oilcast.data.snapshot import Snapshot
from oilcast.features.nowcast import estimate_nowcast
from oilcast.markets.contract_matrix import ContractMatrix

FUTURES = simulate_oil_markets(1500)["wti"]
BASIS_PERSISTENCE, BASIS_DEVIATION = 0.8, 0.2
BASIS = lfilter([1], [1, -BASIS_PERSISTENCE], np.random.default_rng(5).normal(0, BASIS_DEVIATION, 1500))
SPOT = FUTURES + 3 + BASIS


def compute_nowcast(series, market="wti", **curves):
    return estimate_nowcast(market, Snapshot(series, curves), PARAMS.get_series(market))


@pytest.mark.parametrize("source", ["curve", "front month"])
def test_spot_follows_a_jump_in_futures(source):
    futures = FUTURES[:"2015-03-10"].copy()
    futures["2015-03-03":] *= np.linspace(1.04, 1.27, 6)
    series = {"wti": SPOT[:"2015-03-02"]} | ({} if source == "curve" else {"wti_futures": futures})
    nowcast = compute_nowcast(series, **{"wti": simulate_curve(futures)} if source == "curve" else {})
    assert nowcast.prices.index.tolist() == futures.index[-6:].tolist()
    np.testing.assert_allclose(nowcast.prices, futures[-6:] + 3, atol=0.8)


def test_errors_match_those_of_the_true_basis_process():
    errors, deviations = [], []
    for row in range(900, 1490, 4):
        nowcast = compute_nowcast({"wti": SPOT[: row + 1]}, wti=simulate_curve(FUTURES[: row + 5]))
        errors.append(SPOT[nowcast.prices.index[-1]] - nowcast.prices.iloc[-1])
        deviations.append(nowcast.errors[-1])
    optimal = BASIS_DEVIATION * np.sqrt(np.sum(BASIS_PERSISTENCE ** (2 * np.arange(4))))
    assert np.std(errors) == pytest.approx(optimal, rel=0.15)
    coverage = np.mean(np.abs(errors) < stats.norm.ppf(0.9) * np.array(deviations))
    assert coverage == pytest.approx(0.8, abs=0.08)


def test_the_error_widens_when_the_basis_becomes_volatile():
    curve, spot = simulate_curve(FUTURES[:"2015-03-10"]), SPOT[:"2015-03-02"]
    squeezed = spot.copy()
    squeezed.iloc[-5:] += [2, -1, 3, 0, 4]
    calm_error, squeeze_error = (
        compute_nowcast({"wti": prices}, wti=curve).errors[-1] for prices in (spot, squeezed)
    )
    assert squeeze_error > 3 * calm_error


@pytest.mark.parametrize("rule", ["cl", "brent", "rb"])
def test_an_expiry_is_no_move_in_spot(rule):
    # Each contract keeps its price, 2 dollars above the one before: only the carry is left.
    curve = simulate_curve(FUTURES[:"2015-04-10"] * 0 + 60, 2.0, rule=rule)
    curve.settlements[:] += 2.0 * (curve.first_months - curve.first_months[0]).astype(int)[:, None]

    changes = ContractMatrix(curve).spot_changes["2012":"2014"]
    assert changes.sum() == pytest.approx(2.0 * 36, abs=2)
    assert changes.max() <= (2.0 if rule == "cl" else 0.5)


def test_half_of_a_brent_roll_that_no_curve_measures_is_excluded():
    wti_futures = FUTURES[:"2015-03-18"]
    brent_futures = wti_futures.mask(wti_futures.index > "2015-03-16", wti_futures - 4)  # April expires
    series = {"brent": FUTURES[:"2015-03-13"], "brent_futures": brent_futures, "wti_futures": wti_futures}
    assert (compute_nowcast(series, "brent").prices - wti_futures).iloc[-1] == pytest.approx(-2, abs=0.1)


def test_no_row_depends_on_a_later_day():
    spot = {"wti": SPOT[:"2015-03-02"]}
    short, long = (
        compute_nowcast(spot, wti=simulate_curve(FUTURES[:end])) for end in ("2015-03-05", "2015-03-11")
    )
    np.testing.assert_allclose(short.prices, long.prices[:3])
    np.testing.assert_allclose(short.errors, long.errors[:3])


def test_a_curve_that_was_first_downloaded_today_locates_spot():
    nowcast = compute_nowcast(
        {"wti": FUTURES[:"2015-03-02"]}, wti=simulate_curve(FUTURES["2015-03-09":][:1] + 10)
    )
    assert nowcast.prices.to_dict() == pytest.approx({pd.Timestamp("2015-03-09"): FUTURES["2015-03-09"] + 10})
    assert nowcast.errors[-1] > 0


def test_a_products_new_curve_is_used_only_without_crude_and_with_a_wide_error():
    series = {"gasoline": SPOT[:"2015-03-02"] / 42}
    curve = simulate_curve(FUTURES["2015-03-09":"2015-03-10"] / 42 + 0.3, rule="rb")
    alone = compute_nowcast(series, "gasoline", gasoline=curve)
    assert alone.errors[-1] > 0.04 * series["gasoline"].iloc[-1]
    nowcast = compute_nowcast(series, "gasoline", gasoline=curve, wti=simulate_curve(FUTURES[:"2015-03-10"]))
    assert nowcast.prices.iloc[-1] == pytest.approx(SPOT["2015-03-10"] / 42, abs=0.03)


def test_another_markets_curve_that_starts_after_the_last_price_gives_no_nowcast():
    curve = simulate_curve(FUTURES["2015-03-09":"2015-03-10"] / 42, rule="ho")
    assert compute_nowcast({"jet": SPOT[:"2015-03-02"] / 42}, "jet", diesel=curve) is None


@pytest.mark.parametrize("has_front_month", [True, False])
@pytest.mark.parametrize("resumed", ["2015-02-23", "2015-03-06"], ids=["before spot ends", "after"])
def test_a_curve_that_resumes_after_a_year_does_not_count_as_flat_meanwhile(resumed, has_front_month):
    futures = FUTURES[:"2015-03-10"].copy()
    futures["2015-03-04":] *= 1.1
    curve = simulate_curve(pd.concat([futures[:"2014-03-03"], futures[resumed:]]))
    series = {"wti": (SPOT - 3)[:"2015-03-02"]} | ({"wti_futures": futures} if has_front_month else {})
    nowcast = compute_nowcast(series, wti=curve)
    assert nowcast.prices.iloc[-1] == pytest.approx(futures.iloc[-1], abs=0.5)
    assert nowcast.errors[-1] < (0.5 if has_front_month else 1.2)


def test_the_spread_before_a_gap_is_not_that_of_the_last_expiry():
    curve = simulate_curve(pd.concat([FUTURES[:"2014-03-03"], FUTURES["2015-02-23":"2015-03-10"]]))
    curve.settlements[curve.dates < np.datetime64("2015-01-01"), 1:] -= 5
    np.testing.assert_allclose(
        ContractMatrix(curve).spot_equivalent["2015":], FUTURES["2015-02-23":"2015-03-10"]
    )


def test_the_error_widens_during_the_cash_roll():
    curve = simulate_curve(FUTURES[:"2015-02-27"], -2.0)  # March expires on the 20th
    assert compute_nowcast({"wti": SPOT[:"2015-02-19"]}, wti=curve).errors[1] > 0.9


def test_jet_follows_the_diesel_curve_in_its_own_unit():
    futures = FUTURES[:"2015-03-10"] / 42
    futures["2015-03-03":] *= 1.2
    nowcast = compute_nowcast(
        {"jet": 0.9 * SPOT[:"2015-03-02"] / 42}, "jet", diesel=simulate_curve(futures, rule="ho")
    )
    assert nowcast.prices.iloc[-1] == pytest.approx(0.9 * (futures.iloc[-1] + 3 / 42), rel=0.02)


def test_an_unrelated_or_older_price_gives_no_nowcast():
    unrelated = simulate_oil_markets(1500, seed=9)["brent"]
    assert compute_nowcast({"wti": SPOT[:"2015-03-02"], "brent": unrelated[:"2015-03-10"]}) is None
    assert compute_nowcast({"wti": SPOT[:"2015-03-10"]}, wti=simulate_curve(FUTURES[:"2015-03-10"])) is None


def test_timing_of_the_cash_roll_is_learned_and_an_irregular_one_is_in_the_error():
    curve = simulate_curve(FUTURES, -2.0)
    curve.settlements[:] -= 2.0 * (curve.first_months - curve.first_months[-1]).astype(int)[:, None]
    prompt = pd.Series(curve.settlements[:, 0], FUTURES.index)
    is_first_day = np.diff(curve.first_months, prepend=curve.first_months[0]).astype(bool)
    random = np.random.default_rng(0)
    delays = np.repeat(
        random.integers(0, 5, is_first_day.sum() + 1), np.diff(np.flatnonzero(np.r_[1, is_first_day[1:], 1]))
    )
    day_counts = pd.Series(is_first_day).groupby(is_first_day.cumsum()).cumcount().to_numpy()

    def measure_errors(spot):
        errors, deviations = [], []
        for row in np.flatnonzero(is_first_day)[-20:-1]:
            for last_row in (row - 3, row + 1):
                nowcast = compute_nowcast(
                    {"wti": spot[: last_row + 1]}, wti=curve.truncate_after(curve.dates[last_row + 5])
                )
                errors += list(spot[nowcast.prices.index] - nowcast.prices)
                deviations += list(nowcast.errors)
        return np.abs(errors), np.array(deviations)

    errors, _ = measure_errors(prompt + BASIS / 4)  # spot moves to the new contract at once
    assert errors.max() < 0.6
    errors, deviations = measure_errors(prompt + BASIS / 4 + 2.0 * (day_counts < delays))
    assert np.mean(errors > 2 * deviations) < 0.06
