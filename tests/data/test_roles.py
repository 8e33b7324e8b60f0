import datetime as dt

import pandas as pd
import pytest

from oilcast import api
from oilcast.data.snapshot import load_snapshot
from oilcast.errors import OilcastError
from oilcast.params import load_params


@pytest.mark.parametrize(
    ("name", "entry", "expected"),
    [
        ("jet", "{release: same_day}", "market"),
        ("jet", "{accept: ['2020-04-20']}", "market"),
        ("dubai", "{unit: usd/bbl}", "market"),
        ("dubai", "{expiry: brent}", "market"),
        ("dubai", "{unit: usd/bbl, lag: 1}", "driver"),
        ("jet", "{role: driver, unit: usd/t}", "driver"),
        ("wti", "{}", "driver"),
        ("rigs", "{accept: ['2020-04-20']}", "driver"),
        ("wti_futures", "{unit: usd/bbl}", "driver"),
        ("eurusd", "{}", "reference"),
        ("usdjpy", None, "reference"),
        ("eur_rate", None, "reference"),
        ("usd_rate", "{transform: change}", "driver"),
        ("btcusd", "{}", "driver"),
    ],
)
def test_default_role(tmp_path, name, entry, expected):
    (tmp_path / "params.yaml").write_text(f"series: {{{name}: {entry}}}" if entry else "")
    assert load_params(tmp_path / "params.yaml").get_series(name).role == expected


def test_add_keeps_the_role_of_an_entry_without_one(workspace_directory, make_random_walk):
    (workspace_directory / "params.yaml").write_text("series: {dubai: {}}\nmodels: {garch: {}}\n")
    api.add_data("dubai", make_random_walk(), unit="usd/bbl")
    api.add_data("eurusd", make_random_walk(3, level=1.1))
    params = load_params(workspace_directory / "params.yaml")
    assert [params.get_series(name).role for name in ("dubai", "eurusd")] == ["driver", "reference"]


def test_exchange_rate_is_in_dollars_per_unit():
    rates = pd.Series([125.0], pd.to_datetime(["2026-01-09"]))
    snapshot = load_snapshot({"usdjpy": rates}, load_params(), dt.date(2026, 6, 1))
    assert (snapshot.get_exchange_rates("JPY").tolist(), snapshot.get_interest_rates()) == ([0.008], None)
    with pytest.raises(OilcastError, match="oilcast data fetch usdcad"):
        snapshot.get_exchange_rates("cad")


@pytest.mark.parametrize("rate", [0.0352, 352])
def test_interest_rate_must_be_in_percent(workspace_directory, rate):
    with pytest.raises(OilcastError, match="not a rate in percent"):
        api.add_data("usd_rate", pd.Series([rate], pd.to_datetime(["2026-01-09"])))
