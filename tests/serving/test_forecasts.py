"""GET /forecasts and POST /invocations against the Python API and the exported model."""

import json
import sys
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from workspaces import END_DATE, SERIES, start_server, write_data

from oilcast import api
from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.forecasting.request import MAX_ROWS, build_request_rows
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.tracking.replies import REPLY_COLUMN_TYPES

FIGURES = ["last", "mean", *QUANTILE_COLUMNS, "var_long", "es_long", "var_short", "es_short"]
NEW_END_DATE = "2015-11-25"
NEW_ROWS, WTI_HISTORY_ROWS = (
    build_request_rows(
        Snapshot({name: SERIES[name][start:NEW_END_DATE].round(4) for name in names}), MAX_ROWS
    )
    for names, start in ((SERIES, END_DATE), (["wti"], None))
)
RECORDS = NEW_ROWS.to_dict("records")
CUSHING_ROW = {"date": END_DATE, "series": "cushing", "value": 14.5}


def read_predictions(response):
    assert response.status_code == 200, response.text
    return pd.DataFrame(response.json()["predictions"])


@pytest.mark.parametrize(
    ("market", "sampling", "query", "options"),
    [
        ("wti", "daily", "", {}),
        ("brent", "monthly", "", {}),
        ("brent", "quarterly", "", {}),
        (
            "wti",
            "daily",
            "confidence=0.95&barrels=-500&above=70&touch=55",
            {"confidence": 0.95, "barrels": -500, "above": 70, "touch": 55},
        ),
        ("wti", "monthly", "horizon=7&horizon=2", {"horizons": [2, 7]}),
        ("wti", "daily", "scenario=brent=%2B30%25", {"scenarios": ["brent=+30%"]}),
    ],
)
def test_latest_forecast_equals_the_api(client, served_workspace, market, sampling, query, options):
    table = read_predictions(client.get(f"/forecasts/{market}/{sampling}?{query}"))
    with chdir(served_workspace):
        expected = api.forecast(market, sampling, **options)
    assert list(table) == list(expected)
    numeric_columns = list(expected.select_dtypes("number"))
    np.testing.assert_allclose(table[numeric_columns].astype(float), expected[numeric_columns], rtol=1e-12)
    labels = table.loc[0, ["market", "model", "version", "unit", "origin"]].tolist()
    assert labels == [market, "garch", expected["version"][0], "usd/bbl", END_DATE]


def test_quote_equals_the_api(client, served_workspace):
    price = round(1.02 * SERIES["wti"][END_DATE], 2)
    table = read_predictions(client.get("/forecasts/wti/daily", params={"price": price}))
    with chdir(served_workspace):
        expected = api.forecast("wti", "daily", prices={"wti": price})
    np.testing.assert_allclose(table[FIGURES], expected[FIGURES], rtol=1e-12)
    assert set(table["last"]) == {price}


def test_invocation_equals_the_forecast_from_files(client, workspace_copy):
    table = read_predictions(client.post("/invocations", json={"dataframe_records": RECORDS}))
    write_data(workspace_copy, until=NEW_END_DATE)
    expected = api.forecast("wti", "daily")
    assert (list(table), set(table["origin"])) == (list(expected), {NEW_END_DATE})
    np.testing.assert_allclose(table[FIGURES], expected[FIGURES], rtol=1e-12)
    assert set(read_predictions(client.get("/forecasts/wti/daily"))["origin"]) == {END_DATE}


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"dataframe_split": NEW_ROWS.to_dict("split")}},
        {"json": {"instances": RECORDS}},
        {"json": {"inputs": NEW_ROWS.to_dict("list")}},
        {"json": {"inputs": [*RECORDS, CUSHING_ROW]}},
        {"content": NEW_ROWS.to_csv(), "headers": {"Content-Type": "text/csv"}},
        {
            "content": NEW_ROWS.to_csv(index=False).encode("utf-8-sig"),
            "headers": {"Content-Type": "text/csv"},
        },
        {"json": {"dataframe_records": WTI_HISTORY_ROWS.to_dict("records"), "params": {"extend": False}}},
    ],
)
def test_body_formats_give_the_same_forecast(client, body):
    expected = client.post("/invocations", json={"dataframe_records": RECORDS}).json()
    assert client.post("/invocations", **body).json() == expected


def test_default_market_stays_when_another_becomes_the_first(client, monkeypatch):
    pool = client.app.state.pool
    champions = dict(reversed(pool.state.champions.items()))
    monkeypatch.setattr(pool, "state", replace(pool.state, champions=champions))
    table = read_predictions(client.post("/invocations", json={"dataframe_records": RECORDS}))
    assert set(table["market"]) == {"wti"}


def test_options_and_query_select_the_champion(client, create_client):
    def get_task(client, query=""):
        table = read_predictions(client.post(f"/invocations{query}", json={"dataframe_records": RECORDS}))
        return table["market"][0], table["sampling"][0]

    brent_client = create_client(market="brent", sampling="monthly")
    assert get_task(client) == ("wti", "daily")
    assert get_task(client, "?market=brent") == ("brent", "daily")
    assert get_task(brent_client) == ("brent", "monthly")
    assert get_task(brent_client, "?sampling=daily") == ("brent", "daily")
    with pytest.raises(OilcastError, match="no champion for 'jet', only for: wti daily"):
        create_client(market="jet")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"dataframe_records": RECORDS, "market": "brent"}, "/invocations?market=brent"),
        ({"dataframe_records": RECORDS, "params": {"market": "brent"}}, "'market' is not a known key"),
        ({"dataframe_records": [RECORDS[0] | {"market": "brent"}]}, "'market' is not a known column"),
        ({"dataframe_records": RECORDS, "params": {"extnd": False}}, "Did you mean 'extend'"),
        ({"dataframe_records": RECORDS, "params": {"confidence": 0.5}}, "confidence=0.5 is invalid"),
        ({"dataframe_records": RECORDS, "instances": RECORDS}, "exactly one of the keys"),
        ({"dataframe_records": [1]}, "must be a list of objects"),
        ({"dataframe_split": {"columns": ["date", "value"], "data": [[END_DATE]]}}, "must have 2 values"),
        ({"inputs": {"date": [END_DATE], "value": [1, 2]}}, "equal lengths"),
        ({"inputs": [RECORDS[0] | {"value": True}]}, "value=True is not a finite number"),
        ({"inputs": [*RECORDS[:-1], RECORDS[-1] | {"value": RECORDS[-1]["value"] / 10}]}, "ovx, 2015-11-25"),
        ({"inputs": [{}] * (2 * MAX_ROWS)}, "more than 500,000 rows"),
    ],
)
def test_invalid_invocation_gets_400_with_its_cause(client, body, message):
    response = client.post("/invocations", json=body)
    assert (response.status_code, response.json()["error_code"]) == (400, "INVALID_PARAMETER_VALUE")
    assert message in response.json()["message"]


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        ("/forecasts/jet/daily", 404, "only for: wti daily"),
        ("/forecasts/wti/weekly", 404, "no champion for 'wti weekly'"),
        ("/forecasts/wti/hourly", 400, "path.sampling"),
        ("/forecasts/wti/daily?barels=1", 400, "Did you mean 'barrels'"),
        ("/forecasts/wti/monthly?horizon=30", 400, "horizon=30"),
        ("/forecasts/wti/daily?above=nan", 400, "finite"),
        ("/forecasts/wti/daily?scenario=jet=3", 400, "jet"),
    ],
)
def test_invalid_query_names_its_cause(client, url, status, message):
    response = client.get(url)
    assert response.status_code == status
    assert message in response.json()["message"]


def test_exported_model_under_mlflow_gives_the_same_reply(client, workspace_copy, monkeypatch):
    version = api.export("model", "brent")
    with pytest.raises(OilcastError, match="already exists"):
        api.export("model")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    rows = [*RECORDS, CUSHING_ROW]
    body = {"dataframe_records": rows, "params": {"confidence": 0.975}}
    command = sys.executable, "-m", "mlflow", "models", "serve", "-m", "model", "--env-manager", "local"
    with start_server(workspace_copy, *command, "--host", "127.0.0.1") as mlflow_client:
        response = mlflow_client.post("/invocations", json=body)
        wrong_markets = [
            mlflow_client.post("/invocations", json=body | {"params": {"market": "wti"}}),
            mlflow_client.post("/invocations", json={"dataframe_records": [RECORDS[0] | {"market": "wti"}]}),
        ]
    json.loads(response.text, parse_constant=pytest.fail)  # NaN is not JSON
    table = read_predictions(response)
    expected = read_predictions(client.post("/invocations?market=brent", json=body))
    assert (list(table), table["version"][0]) == (list(REPLY_COLUMN_TYPES), version.number)
    pd.testing.assert_frame_equal(table, expected[list(table)], rtol=1e-12)
    for rejection in wrong_markets:
        assert (rejection.status_code, "this model has market='brent'" in rejection.text) == (400, True)
