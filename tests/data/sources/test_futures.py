"""Curve downloads, and a month of daily fetches."""

import datetime as dt
import shutil

import numpy as np
import pandas as pd
import pytest
from simulated import make_walk_forward
from workspaces import set_params

from oilcast.context import Context
from oilcast.data.sources import futures, yahoo
from oilcast.data.sources.fetch import fetch_series
from oilcast.features.nowcast import estimate_nowcast
from oilcast.markets.expiries import find_prompt_months, get_expiry_table, get_rule_expiries
from oilcast.markets.periods import MONTH, to_days
from oilcast.workspace.paths import Workspace

DATES = pd.bdate_range("2021-01-04", "2026-02-13", name="date")
SPOT = pd.Series(70 * np.exp(np.random.default_rng(0).normal(0, 0.015, len(DATES)).cumsum()), DATES).round(2)
MONTHS = np.arange("2026-01", "2028-12", dtype="datetime64[M]")
EIA_END_DATE = "2024-04-05"


def format_symbol(month, root="CL"):
    return f"{root}{'FGHJKMNQUVXZ'[month.item().month - 1]}{month.item():%y}.NYM"


def compute_settlements(delivery_months):
    """On each of DATES, in backwardation."""
    days_to_delivery = (delivery_months.astype("datetime64[D]") - to_days(DATES)).astype(int)
    return (SPOT * np.exp(-days_to_delivery / 10_000)).round(2)


def build_curve_responses(today):
    """EIA's four nearest contracts, and the contracts that Yahoo lists on `today`."""
    prompt_months = find_prompt_months(get_expiry_table("cl"), to_days(DATES))
    responses = {
        f"RCLC{index + 1}d.xls": compute_settlements(prompt_months + index * MONTH)[:EIA_END_DATE]
        for index in range(4)
    }
    listed_months = MONTHS[get_rule_expiries("cl", MONTHS) >= np.datetime64(today)]
    return responses | {format_symbol(month): compute_settlements(month)[:today] for month in listed_months}


def create_context_at(directory, today):
    workspace = Workspace.locate(directory)
    return Context(workspace, workspace.params, dt.datetime.fromisoformat(f"{today}T15:00Z"))


def run_fetch(directory, today, *names):
    return {outcome.name: outcome for outcome in fetch_series(create_context_at(directory, today), names)}


def load_curve(directory, today, market="wti"):
    return create_context_at(directory, today).snapshot.curves[market]


@pytest.fixture
def directory(workspace_directory):
    shutil.rmtree(workspace_directory / "data")
    (workspace_directory / "data").mkdir()
    SPOT[:"2025-12-31"].to_csv(workspace_directory / "data/wti.csv")
    set_params(workspace_directory, series={"wti": {"role": "both"}}, fetch={"retries": 0})
    return workspace_directory


@pytest.fixture
def few_contracts(monkeypatch):
    monkeypatch.setattr(futures, "CONTRACT_COUNT", 5)
    monkeypatch.setattr(futures, "DISTANT_MONTH_COUNT", 5)


def test_first_fetch_merges_eia_and_yahoo(directory, server):
    server.responses = build_curve_responses("2026-01-07")
    server.responses["CLK27.NYM"] = compute_settlements(np.datetime64("2027-05"))["2025-12-01":][:1]
    server.responses["CLM27.NYM"]["2025-12-01":] = 61.5
    del server.responses["CLN27.NYM"]
    outcome = run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"]
    assert outcome.status == "updated" and "\n" not in outcome.detail

    frame = load_curve(directory, "2026-01-07").to_frame()
    last_row = frame[frame["date"] == "2026-01-06"]
    assert frame["date"].iloc[[0, -1]].astype(str).tolist() == ["2021-01-04", "2026-01-06"]
    assert set(MONTHS[1:28].astype(str)) - set(last_row["contract"]) == {"2027-05", "2027-06", "2027-07"}
    for contract, rows in frame[~frame["contract"].isin(["2027-06"])].groupby("contract"):
        assert (
            rows["settlement"].tolist() == compute_settlements(np.datetime64(contract))[rows["date"]].tolist()
        )
    assert "2027-05" not in set(frame["contract"])


@pytest.mark.usefixtures("few_contracts")
def test_failure_of_one_source_or_contract_keeps_the_rest(directory, server):
    server.responses = build_curve_responses("2026-01-07") | {"CLK26.NYM": (503, "", {})}
    server.responses["RCLC2d.xls"]["2022-03-01"] *= 100
    outcome = run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"]
    assert outcome.status == "updated" and "contract K26 and later ones are not updated" in outcome.detail
    frame = load_curve(directory, "2026-01-07").to_frame()
    assert set(frame.query("date > '2025'")["contract"]) == {"2026-02", "2026-03", "2026-04"}
    assert (frame["date"] == "2022-03-01").sum() == 3 and "1 omitted as outliers" in outcome.detail


def test_historical_contracts_alone_are_a_failure(directory, server):
    server.responses = {
        key: value for key, value in build_curve_responses("2026-01-07").items() if "RCLC" in key
    }
    outcome = run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"]
    assert outcome.status == "failed" and "No contract from 2026-02 on is listed" in outcome.detail
    assert str(load_curve(directory, "2026-01-07").dates[-1]) == EIA_END_DATE


def test_curve_file_from_a_users_url(directory, server):
    server.responses["curve"] = pd.DataFrame(
        {str(m): compute_settlements(m)[:"2026-01-06"] for m in MONTHS[1:4]}
    ).to_csv()
    set_params(directory, fetch={"addresses": {"wti_curve": f"{server.url}/curve"}})
    assert run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"].status == "updated"
    assert (
        load_curve(directory, "2026-01-07").get_settlements(0, MONTHS[1])
        == compute_settlements(MONTHS[1]).iloc[0]
    )


@pytest.mark.usefixtures("few_contracts")
def test_month_of_fetches_with_revisions_and_an_expiry_changes_no_fit_key(directory, server):
    series_params = {"wti": {"role": "both"}, "gpr": {"transform": "log", "lag": 8}, "ai": {}}
    set_params(directory, series=series_params)
    random = np.random.default_rng(1)
    spot = SPOT.copy()
    gpr = pd.Series(100 * np.exp(random.normal(0, 0.3, len(DATES))), DATES).round(1)
    fund = pd.Series(30 * np.exp(random.normal(0, 0.01, len(DATES)).cumsum()), DATES)

    def compute_fit_keys(today):
        context = create_context_at(directory, today)
        walks = [
            make_walk_forward(model, context.snapshot, params=context.params)
            for model in ("ensemble", "ridge")
        ]
        assert walks[1].model_spec.drivers == ("ai", "gpr")
        return [walk.get_fit_key(year) for walk in walks for year in (2025, 2026)]

    fit_keys, revision_count = {}, 0
    for day in pd.bdate_range("2026-01-08", "2026-02-09"):
        today = str(day.date())
        if day.day_of_week == 2:
            spot.iloc[random.integers(1000)] += 0.25
            gpr.iloc[random.integers(1000, size=50)] *= 1.3
        if today == "2026-01-26":
            fund[:"2026-01-22"] *= 0.995  # a dividend
        server.responses = build_curve_responses(today) | {
            "RWTCd.xls": spot[: day - pd.Timedelta(days=(day.day_of_week - 2) % 7 + 2)],
            "data_gpr_daily_recent.xls": gpr[: day - pd.Timedelta(days=2)],
            "AIQ": (fund * (1 + random.uniform(-1e-5, 1e-5, len(fund))))[:day],
        }
        outcomes = run_fetch(directory, today)
        assert [o for o in outcomes.values() if o.status == "failed" or "\n" in o.detail] == []
        assert "revised" not in outcomes["ai"].detail
        revision_count += sum("revised" in outcome.detail for outcome in outcomes.values())
        fit_keys[today] = compute_fit_keys(today)
    assert revision_count == 8
    assert all(keys == fit_keys["2026-01-08"] for keys in fit_keys.values())
    assert server.requested_keys.count("RCLC1d.xls") == 1

    # The February contract expired on 20 January, and Yahoo dropped it before its last close was final.
    frame = load_curve(directory, today).to_frame()
    expired = frame[frame["contract"] == "2026-02"].set_index("date")["settlement"]
    assert "CLG26.NYM" not in server.responses
    assert expired["2026":].tolist() == compute_settlements(MONTHS[1])["2026":"2026-01-19"].tolist()
    assert frame[frame["date"] == "2026-02-06"]["contract"].tolist() == MONTHS[2:7].astype(str).tolist()

    # The keys do depend on the data: a user's correction changes them.
    path = directory / "data/wti.csv"
    path.write_text(
        path.read_text().replace(f"2023-06-01,{spot['2023-06-01']}", f"2023-06-01,{spot['2023-06-01'] + 1}")
    )
    assert not set(compute_fit_keys(today)) & set(fit_keys[today])


@pytest.mark.parametrize(
    ("market", "root"), [("wti", "CL"), ("brent", "BZ"), ("diesel", "HO"), ("gasoline", "RB")]
)
def test_real_settlements_round_trip(directory, server, real_data, market, root):
    today, path = "2025-09-16", real_data / "curves" / f"{market}_curve.csv"
    spot_path = real_data / ("markets" if root in ("CL", "BZ") else "products") / f"{market}.csv"
    pd.read_csv(spot_path, index_col=0).loc[:today].to_csv(directory / "data" / spot_path.name)
    stored_path = shutil.copy(path, directory / "data")
    frame = load_curve(directory, today, market).to_frame()
    (directory / stored_path).unlink()
    nearby = pd.read_csv(path, index_col=0, parse_dates=True)[:EIA_END_DATE]
    server.responses = {f"RCLC{index + 1}d.xls": nearby.iloc[:, index] for index in range(4)}
    for contract, rows in frame[frame["expiry"] >= today].groupby("contract"):
        server.responses[format_symbol(np.datetime64(contract), root)] = rows.set_index("date")["settlement"]

    (outcome,) = run_fetch(directory, today, f"{market}_curve").values()
    assert outcome.status == "updated" and "\n" not in outcome.detail
    fetched = load_curve(directory, today, market).to_frame()
    compared = fetched.merge(frame, how="left", on=["date", "contract"])
    assert len(compared) > 2000 and compared["settlement_x"].equals(compared["settlement_y"])


@pytest.mark.usefixtures("few_contracts")
def test_later_fetch_completes_the_history_after_a_rate_limit(directory, server):
    server.responses = build_curve_responses("2026-01-07") | {"CLK26.NYM": (429, "Too Many Requests", {})}
    assert "limits the request rate" in run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"].detail
    server.responses = build_curve_responses("2026-01-08")
    run_fetch(directory, "2026-01-08", "wti_curve")
    rows = load_curve(directory, "2026-01-08").to_frame().query("contract == '2026-05'")
    assert rows["date"].tolist() == DATES[(DATES > "2025-11-20") & (DATES < "2026-01-08")].tolist()


@pytest.mark.usefixtures("few_contracts")
def test_yahoo_requests_are_paced_and_its_terms_are_named(directory, server, sleep_seconds, monkeypatch):
    monkeypatch.setattr(yahoo, "REQUEST_PAUSE_SECONDS", 0.5)
    server.responses = build_curve_responses("2026-01-07")
    assert "personal use only" in run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"].detail
    assert sleep_seconds == [0.5] * 5


def test_fetch_reaches_june_and_december_beyond_the_monthly_contracts(directory, server, monkeypatch):
    monkeypatch.setattr(futures, "DISTANT_MONTH_COUNT", 30)
    contracts = ["2026-03", "2026-04", "2026-05", "2026-06", "2026-12", "2027-06", "2027-12", "2028-06"]
    server.responses = {
        format_symbol(month, "BZ"): compute_settlements(month)[:"2026-01-07"]
        for month in map(np.datetime64, contracts)
    }
    run_fetch(directory, "2026-01-07", "brent_curve")
    assert sorted(set(load_curve(directory, "2026-01-07", "brent").to_frame()["contract"])) == contracts


@pytest.mark.usefixtures("few_contracts")
def test_fetch_omits_a_mistyped_settlement_and_corrects_a_stored_one(directory, server):
    def fetch_settlement(factor):
        server.responses = build_curve_responses("2026-01-07")
        server.responses["CLJ26.NYM"]["2026-01-06"] *= factor
        detail = run_fetch(directory, "2026-01-07", "wti_curve")["wti_curve"].detail
        curve = load_curve(directory, "2026-01-07")
        return curve.get_settlements(len(curve) - 1, MONTHS[3]), detail

    expected = compute_settlements(MONTHS[3])["2026-01-06"]
    settlement, detail = fetch_settlement(0.27)
    assert np.isnan(settlement) and "1 omitted as outliers" in detail
    assert fetch_settlement(1.03)[0] == pytest.approx(1.03 * expected, abs=1e-3)
    assert fetch_settlement(1)[0] == expected == fetch_settlement(1.03)[0]


@pytest.mark.usefixtures("few_contracts")
def test_first_fetch_on_the_day_after_an_expiry_gives_the_current_price(directory, server):
    server.responses = build_curve_responses("2026-01-21")  # without the contract that expired on the 20th
    run_fetch(directory, "2026-01-21", "wti_curve")
    context = create_context_at(directory, "2026-01-21")
    nowcast = estimate_nowcast("wti", context.snapshot, context.params.get_series("wti")).prices
    assert nowcast.iloc[-1] == pytest.approx(SPOT["2026-01-20"], rel=0.005) != SPOT["2025-12-31"]
