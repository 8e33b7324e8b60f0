import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm
from simulated_books import (
    get_context,
    get_irregular_models,
    get_models,
    make_book,
    make_context,
    make_curve_context,
    make_request,
    simulate_snapshot,
)

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS
from oilcast.markets.curves import Curve
from oilcast.risk.valuation import value_positions
from oilcast.risk.var.backtest.joint_scores import compute_energy_score, compute_variogram_score
from oilcast.risk.var.backtest.walk_forward import DatedBook, backtest_book
from oilcast.risk.var.model.replay import ReplayPredictor
from oilcast.runtime.executors import run_serially
from oilcast.services.book.risk import backtest_risk, measure_risk

SPREAD = ("long,wti,spot,1000", "short,brent,spot,-1000")
START = dt.date(2023, 6, 1)


def run_backtest(
    rows, snapshot=None, model="no_change", start=START, with_benchmarks=False, currency=None, **options
):
    request = make_request(*rows, context=snapshot and make_context(snapshot), model=model, currency=currency)
    options |= {"start": start, "with_benchmarks": with_benchmarks, "executor": run_serially}
    models = request.load_models(request.legs.markets)
    return backtest_book(request.context, models, [DatedBook(request.legs, request.state)], **options)


@pytest.fixture(scope="module")
def spread_backtest():
    return run_backtest(SPREAD, start=dt.date(2021, 1, 1), with_benchmarks=True)


@pytest.fixture(scope="module")
def shared_prices():
    return pd.concat([simulate_snapshot()[market] for market in ("wti", "brent")], axis=1, join="inner")


def test_result_is_a_calibrated_forecast_table_of_actual_pnl(spread_backtest, shared_prices):
    table = spread_backtest.table
    assert list(table) == COLUMNS
    assert table[["market", "last", "horizon"]].drop_duplicates().to_numpy().tolist() == [["book", 0, 1]]
    expected = (shared_prices @ [1000, -1000]).diff()["2021":]
    assert table["target"].tolist() == expected.index.tolist()
    assert table["actual"].tolist() == pytest.approx(expected.tolist())
    scores = spread_backtest.scores.set_index("model")
    assert scores.index.tolist() == ["no_change", "historical", "riskmetrics", "filtered_historical"]
    assert scores["coverage_80"].tolist() == pytest.approx([0.8] * 4, abs=0.06)
    assert 0.002 < scores["exceeded_long"].iloc[0] < 0.02
    assert scores["basel"].isin(["green", "yellow", "red"]).all()
    exceedances = spread_backtest.exceedances
    assert exceedances["target"].tolist() == table.loc[table["actual"] < table["q0.01"], "target"].tolist()


def test_benchmarks_match_direct_calculation(spread_backtest, shared_prices):
    row = spread_backtest.var.iloc[-100]
    known = shared_prices[: row["origin"]]
    pnl = known.pct_change().dropna() @ (known.iloc[-1] * [1000, -1000])
    assert row["var_historical"] == pytest.approx(-pnl.iloc[-500:].quantile(0.01))
    deviation = np.sqrt((pnl**2).ewm(alpha=0.06).mean().iloc[-1])
    assert row["var_riskmetrics"] == pytest.approx(norm.ppf(0.99) * deviation, rel=0.03)


def test_riskmetrics_clips_the_return_of_a_negative_price():
    prices = simulate_snapshot()["brent"].copy()
    prices["2024-01-17"] *= -2
    options = {"start": dt.date(2024, 2, 1), "with_benchmarks": True}
    row = run_backtest(["tank,brent,spot,1"], Snapshot({"brent": prices}), **options).var.iloc[-1]
    known = prices[: row["origin"]]
    deviation = np.sqrt((known.pct_change().clip(-0.25, 0.25) ** 2).ewm(alpha=0.06).mean().iloc[-1])
    assert row["var_riskmetrics"] == pytest.approx(norm.ppf(0.99) * deviation * known.iloc[-1], rel=0.03)


def test_filtered_historical_simulation_matches_arch():
    from arch import arch_model

    prices = simulate_snapshot()["brent"]
    row = run_backtest(["tank,brent,spot,1"], start=dt.date(2024, 2, 1), with_benchmarks=True).var.iloc[-1]
    returns = 100 * prices[: row["origin"]].pct_change().dropna()
    parameters = arch_model(returns[:"2023"], dist="t").fit(disp="off").params
    result = arch_model(returns, dist="t").fix(parameters)
    moves = (returns / result.conditional_volatility)[-1000:] * np.sqrt(
        result.forecast().variance.iloc[-1, 0]
    )
    assert row["var_filtered_historical"] == pytest.approx(
        -prices[row["origin"]] * moves.quantile(0.01) / 100, rel=0.02
    )


@pytest.mark.parametrize("horizon", [1, 10])
def test_forecasts_do_not_depend_on_later_data(horizon):
    snapshot, cutoff = get_context().snapshot, "2023-09-15"
    generator, curve = np.random.default_rng(1), snapshot.curves["wti"]

    def perturb_values(values, dates):
        noise = np.exp(generator.normal(0, 0.02, values.shape)).T
        # Today's prices stay, since they define the strike's ratio to its forward price.
        is_changed = (np.asarray(dates) > np.datetime64(cutoff)) & (np.asarray(dates) < np.datetime64("2024"))
        return values * np.where(is_changed, noise, 1).T

    series = {market: perturb_values(prices, prices.index) for market, prices in snapshot.series.items()}
    settlements = curve.settlements * perturb_values(np.ones(len(curve)), curve.dates)[:, None]
    changed = Snapshot(series, {"wti": replace(curve, settlements=settlements)})
    rows = [*SPREAD, "hedge,wti,future,-500,bbl,2024-09", "fuel,jet,physical,-100,bbl,2024-03,2024-06"]
    rows += [f"floor,wti,put,500,bbl,2024-04,2024-05,{round(snapshot['wti'].iloc[-1])}"]
    options = {
        "model": "ensemble",
        "currency": "eur",
        "horizon": horizon,
        "with_benchmarks": True,
        "end": dt.date(2023, 11, 30),
    }
    original, perturbed = (run_backtest(rows, data, **options) for data in (snapshot, changed))
    is_earlier = original.table["origin"] <= cutoff
    var_columns = ["var_historical", "var_riskmetrics", "var_filtered_historical"]
    for name, columns in (("table", ["mean", *QUANTILE_COLUMNS]), ("var", var_columns)):
        before, after = (getattr(result, name)[columns].to_numpy() for result in (original, perturbed))
        assert np.abs(after - before)[is_earlier].max() < 1e-6 * np.abs(before).max()
        assert (after != before)[~is_earlier].any(axis=1).all()


def test_start_and_end_select_rows_and_change_none(spread_backtest):
    table = run_backtest(SPREAD, end=dt.date(2023, 8, 31)).table
    expected = spread_backtest.table.set_index("target").loc["2023-06":"2023-08"]
    assert table[QUANTILE_COLUMNS].to_numpy() == pytest.approx(
        expected[QUANTILE_COLUMNS].to_numpy(), rel=1e-4, abs=1e-3
    )


def test_backtest_reproduces_live_var_of_its_origin(spread_backtest):
    row = spread_backtest.var.iloc[-5]
    live = measure_risk(make_request(*SPREAD, as_of=row["origin"].date()), [1]).table.iloc[-1]
    assert [row["var"], row["es"]] == pytest.approx([live["var"], live["es"]], rel=0.01)


def test_strike_keeps_its_ratio_to_the_forward_price():
    def make_call(month, strike, **options):
        return make_request(f"call,wti,call,1000,bbl,{month},,{strike}", **options)

    def get_forward(request):
        return request.state.price_underlyings(request.legs.underlyings).averages.item()

    spot = simulate_snapshot()["wti"]
    today = get_forward(make_call("2024-06", spot.iloc[-1]))
    rows = run_backtest([f"call,wti,call,1000,bbl,2024-06,,{1.1 * today}"], start=dt.date(2021, 1, 1)).var
    distances = np.abs(np.log(spot[rows["origin"]].to_numpy() / today))
    assert distances.max() > 0.2  # where a fixed strike would be another option
    row = rows.iloc[distances.argmax()]
    month, as_of = row["origin"].to_period("M") + 3, row["origin"].date()
    request = make_call(
        month, 1.1 * get_forward(make_call(month, spot[row["origin"]], as_of=as_of)), as_of=as_of
    )
    later = replace(request, as_of=row["target"].date()).state
    before, after = (value_positions(request.legs, state)["value"].item() for state in (request.state, later))
    assert row["pnl"] == pytest.approx(after - before)
    assert row["var"] == pytest.approx(measure_risk(request, [1]).table["var"].iloc[-1], rel=0.05)


def test_held_positions_change_with_books_trade_dates_and_expiries():
    curve, columns = simulate_snapshot().curves["wti"], "name,market,instrument,quantity,start,trade_date"
    rows = ("march,wti,future,1000,2024-03,", "june,wti,future,-300,2024-06,2024-02-08")
    held = {
        dt.date(2024, 1, 10): make_book("tank,brent,spot,50,,", columns=columns),
        dt.date(2024, 2, 1): make_book(*rows, columns=columns),
    }
    pnl = backtest_risk(make_request(*SPREAD), benchmarks=False, held=held).var.set_index("origin")["pnl"]
    assert pnl.index[0] == pd.Timestamp("2024-01-10")
    assert pnl["2024-01-31"] == pytest.approx(50 * simulate_snapshot()["brent"].diff()["2024-02-01"])
    changes = curve.to_frame().pivot(index="date", columns="contract", values="settlement").diff().shift(-1)
    for origin, march, june in (("2024-02-07", 1000, 0), ("2024-02-08", 1000, -300), ("2024-02-27", 0, -300)):
        assert pnl[origin] == pytest.approx(
            changes.loc[origin, ["2024-03", "2024-06"]].fillna(0) @ [march, june]
        )


@pytest.mark.parametrize(
    "months", [{"2024-09": 1, "2024-10": -2, "2024-11": 1}, {"2025-11": 1, "2026-02": -1}]
)
def test_butterfly_and_far_spread_are_calibrated(months):
    frame = simulate_snapshot().curves["wti"].to_frame()
    frame["settlement"] *= 1 + np.random.default_rng(2).normal(0, 3e-4, len(frame))
    rows = [f"{month},wti,future,{1000 * count},bbl,{month}" for month, count in months.items()]
    scores = run_backtest(rows, make_curve_context(frame).data, start=dt.date(2021, 1, 1)).scores.iloc[0]
    assert scores["coverage_80"] == pytest.approx(0.8, abs=0.08)
    assert scores["exceeded_long"] < 0.02


def test_spread_var_follows_a_break_in_its_basis_within_weeks():
    series = dict(simulate_snapshot().series)
    noise = np.random.default_rng(3).normal(0, 0.04, len(series["jet"])) * (series["jet"].index >= "2023-09")
    series["jet"] = series["jet"] * np.exp(noise.cumsum())
    var = run_backtest(
        ["long,jet,spot,1", "short,wti,spot,-1.25"], Snapshot(series), "ensemble"
    ).var.set_index("origin")
    later = var["2023-09-22":"2023-12-31"]
    ratios = later["var"] / (42 * series["jet"][later.index] * 0.04 * norm.ppf(0.99))
    assert ratios.min() > 0.5
    assert ratios.median() > 0.7
    assert later["exceeded"].sum() <= 3


def test_future_keeps_its_rank_and_its_pnl_never_spans_a_roll():
    curve = simulate_snapshot().curves["wti"]
    table = run_backtest(
        ["third,wti,future,1000,bbl,2024-06"], model="ensemble", start=dt.date(2022, 1, 1)
    ).table
    origins, targets = (np.asarray(table[column], "datetime64[D]") for column in ("origin", "target"))
    months = curve.get_prompt_months(origins) + np.timedelta64(2, "M")
    before, after = (
        curve.get_settlements(curve.find_exact_rows(dates), months) for dates in (origins, targets)
    )
    assert table["actual"].to_numpy() == pytest.approx(1000 * (after - before))
    assert table["actual"].between(table["q0.1"], table["q0.9"]).mean() == pytest.approx(0.8, abs=0.06)


def test_dates_in_a_gap_of_the_curve_are_left_out():
    snapshot = simulate_snapshot()
    frame = snapshot.curves["wti"].to_frame().query("not '2023-08-01' <= date < '2023-11-01'")
    gapped = Snapshot(snapshot.series, {"wti": Curve.from_frame(frame, rule="cl")})
    result = run_backtest(["near,wti,future,1000,bbl,2024-06", "far,wti,future,-1000,bbl,2025-05"], gapped)
    assert not result.table["target"].between("2023-08-01", "2023-11-01").any()
    assert (result.table["actual"] != 0).all()
    assert [note.code for note in result.notes] == ["skipped_dates"]


def test_replay_predictor_equals_its_predictor():
    model = get_models("garch")["wti"]
    history, replay = model.history, ReplayPredictor(**vars(model.predictor), min_length=3)
    for rows, length in (([1000, 1001, 1002, 1003], 1), ([1003, 1001], 3), ([1001], 5), ([999, 1004], 1)):
        actual, expected = (
            predictor.predict_steps(history, np.array(rows), length)
            for predictor in (replay, model.predictor)
        )
        assert actual.mean == pytest.approx(expected.mean)
        assert actual.volatility == pytest.approx(expected.volatility)


def test_option_book_is_calibrated():
    strike = round(get_models()["wti"].history.prices[-1])
    rows = [
        f"call,wti,call,1000,bbl,2024-03,2024-08,{strike},0.25",
        f"swap,wti,swap,-200,bbl,2024-04,2024-08,{strike}",
    ]
    scores = run_backtest(rows, model="ensemble", start=dt.date(2022, 1, 1)).scores.iloc[0]
    assert scores["coverage_80"] == pytest.approx(0.8, abs=0.06)
    assert scores["exceeded_long"] < 0.025


def test_book_with_monthly_market_is_marked_at_monthly_averages():
    context, models = get_irregular_models()
    request = make_request("long,slow,spot,1", "short,late,spot,-0.5", context=context)
    result = backtest_book(
        context,
        models,
        [DatedBook(request.legs, request.state)],
        with_benchmarks=False,
        executor=run_serially,
    )
    expected = 0.5 * context.snapshot["slow"].diff()[result.table["target"]]
    assert (result.table["sampling"] == "monthly").all()
    assert result.table["actual"].tolist() == pytest.approx(expected.tolist())


def test_empty_period_is_refused():
    with pytest.raises(OilcastError, match="can be backtested from 2020 to 2024-03-12"):
        run_backtest(SPREAD, start=dt.date(2030, 1, 1))


def test_joint_scores_match_their_definitions():
    generator = np.random.default_rng(0)
    samples, outcomes = generator.normal(size=(20, 3, 500)), generator.normal(size=(20, 3))
    expected = [
        cdist(x.T, y[None]).mean() - cdist(x.T, x.T).mean() / 2
        for x, y in zip(samples, outcomes, strict=True)
    ]
    assert compute_energy_score(samples, outcomes) == pytest.approx(expected, abs=0.05)
    x, y = samples[0], outcomes[0]
    terms = [
        (abs(y[i] - y[j]) ** 0.5 - np.mean(abs(x[i] - x[j]) ** 0.5)) ** 2 for i in range(3) for j in range(i)
    ]
    assert compute_variogram_score(samples, outcomes)[0] == pytest.approx(sum(terms))
