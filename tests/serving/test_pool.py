"""Reloading: new data, invalid data, a new year, promotions and rollbacks."""

import datetime as dt
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from workspaces import (
    END_DATE,
    SERIES,
    init_workspace,
    open_registry,
    run_command,
    skip_verification,
    start_server,
    write_data,
)

from oilcast import api
from oilcast.environment import create_context
from oilcast.errors import OilcastError
from oilcast.production.promotion.promote import refit_champions
from oilcast.serving import pool as pool_module
from oilcast.serving.app import create_app
from oilcast.serving.pool import ChampionPool
from oilcast.serving.settings import ServerSettings

CLIENT_COUNT = 16


@pytest.fixture(autouse=True)
def fast_promotions():
    with skip_verification():
        yield


def reload_pool(pool):
    """Two polls, since a changed file must be stable for one interval. Returns the daily champions."""
    pool.poll_workspace()
    pool.poll_workspace()
    return {market: pool.state.select_champion(market).summary for market in ("wti", "brent")}


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def test_pool_follows_new_data_the_date_and_a_refit(workspace_copy, monkeypatch):
    offset = dt.timedelta(0)
    pool = ChampionPool(lambda: replace(context := create_context(), now=context.now + offset))
    initial_state, initial_version = pool.state, reload_pool(pool)["wti"].version
    assert pool.state is initial_state

    write_data(workspace_copy, until="2016-01-08")
    assert str(reload_pool(pool)["wti"].origin) == "2016-01-08"
    refit_champions(create_context())
    assert reload_pool(pool)["wti"].version > initial_version
    assert set(pool.state.select_champion("wti").model.forecast("daily")["fitted_until"]) == {"2015-12-31"}

    offset = dt.timedelta(days=1)
    monkeypatch.setattr(pool_module, "REFRESH_SECONDS", 0)
    reload_pool(pool)
    assert pool.state.context.today == initial_state.context.today + offset


def test_invalid_files_keep_the_last_valid_data_and_block_no_rollback(workspace_copy):
    pool = ChampionPool(create_context)
    mistyped = SERIES["wti"].mask(SERIES["wti"].index == "2015-11-23", SERIES["wti"] * 100)
    api.promote("wti", model="no_change", force="test")
    reload_pool(pool)
    write_data(workspace_copy, {**SERIES, "wti": mistyped}, "2015-11-23")
    champions = reload_pool(pool)
    assert [str(champions[market].origin) for market in ("wti", "brent")] == [
        END_DATE
    ] * 2  # WTI nowcasts Brent
    assert ["wti.csv, 2015-11-23" in error for error in pool.state.errors] == [True] * 2
    assert champions["wti"].model == "no_change"
    api.rollback("wti")
    champions = reload_pool(pool)
    assert (champions["wti"].model, str(champions["wti"].origin)) == ("garch", END_DATE)

    valid_params = (workspace_copy / "params.yaml").read_text()
    (workspace_copy / "params.yaml").write_text("seed: [")
    assert reload_pool(pool) == champions
    assert "params.yaml is not valid YAML" in pool.state.errors[0]
    (workspace_copy / "params.yaml").write_text(valid_params)
    write_data(workspace_copy, until="2015-11-23")
    assert (str(reload_pool(pool)["wti"].origin), pool.state.errors) == ("2015-11-23", ())


def test_missing_data_directory_keeps_the_champions(workspace_copy):
    pool = ChampionPool(create_context)
    champions = reload_pool(pool)
    (workspace_copy / "data").rename(workspace_copy / "moved")
    assert (reload_pool(pool), len(pool.state.errors)) == (champions, 1)


def test_workspace_without_a_champion_is_one_error(tmp_path, monkeypatch):
    monkeypatch.chdir(init_workspace(tmp_path, with_database=False))
    with pytest.raises(OilcastError, match="no champion yet"):
        ChampionPool(create_context)


def test_sixteen_clients_see_no_error_through_a_promotion_and_a_rollback(workspace_copy):
    stop_event, latest_models = threading.Event(), {}
    last_price = SERIES["wti"][END_DATE]

    def run_client(url, index):
        """Returns the number of requests."""
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            request_count = 0
            while not stop_event.wait(0.1 if index % 4 else 0.4):
                request_count += 1
                if index % 4:
                    response = client.get("/forecasts/wti/daily")
                else:
                    row = {"date": END_DATE, "value": last_price + request_count / 1000}
                    response = client.post("/invocations", json={"dataframe_records": [row]})
                latest_models[index] = response.raise_for_status().json()["predictions"][0]["model"]
            return request_count

    def wait_for_model(name):
        wait_until(
            lambda: list(latest_models.values()) == [name] * CLIENT_COUNT or any(f.done() for f in futures)
        )

    with (
        start_server(workspace_copy, "oilcast", "serve", "--workers", "2") as client,
        ThreadPoolExecutor(CLIENT_COUNT) as executor,
    ):
        futures = [executor.submit(run_client, client.base_url, index) for index in range(CLIENT_COUNT)]
        try:
            wait_for_model("garch")
            api.promote("wti", model="no_change", force="test")
            wait_for_model("no_change")
            api.rollback("wti")
            wait_for_model("garch")
        finally:
            stop_event.set()
        request_count = sum(future.result() for future in futures)

        def count_successes():
            families = {
                family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)
            }
            samples = families["oilcast_requests"].samples
            return sum(
                sample.value for sample in samples if sample.labels["route"] not in ("/health", "/metrics")
            )

        wait_until(lambda: count_successes() == request_count)  # summed over both workers
        assert (
            'oilcast_champion_version{market="wti",model="garch",sampling="daily"}'
            in client.get("/metrics").text
        )
        port = str(client.base_url.port)
        error = run_command(workspace_copy, "oilcast", "serve", "--port", port, status=1).stderr
        assert f"Cannot listen on host=127.0.0.1, port={port}" in error


def test_alias_and_version_select_another_model_than_the_champion(workspace_copy):
    with skip_verification():
        api.promote("wti", model="no_change", force="a test")
    client = TestClient(create_app(create_context, ServerSettings()), base_url="http://127.0.0.1:5001")
    body = {"inputs": [{"date": END_DATE, "value": round(SERIES["wti"][END_DATE], 4)}]}

    def get_models(query):
        replies = client.get(f"/forecasts/wti/daily?{query}"), client.post(f"/invocations?{query}", json=body)
        return {reply.json()["predictions"][0]["model"] for reply in replies}

    assert get_models("alias=champion") == {"no_change"}
    assert get_models("version=1") == {"garch"}
    assert "has no challenger" in client.get("/forecasts/wti/daily?alias=challenger").json()["message"]
    store = open_registry(workspace_copy).store
    store.client.set_registered_model_alias("oilcast-wti-daily", "challenger", "1")
    assert get_models("alias=challenger") == {"garch"}
    for query, message in (("version=99", "no version 99"), ("version=1&alias=champion", "not both")):
        assert message in client.get(f"/forecasts/wti/daily?{query}").json()["message"]
