"""The routes on a book, the stored books, and the report's form."""

import datetime as dt
import io
import json
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from workspaces import END_DATE

from oilcast import api
from oilcast.environment import create_context
from oilcast.serving.app import create_app
from oilcast.serving.bodies import XLSX
from oilcast.serving.settings import ServerSettings
from oilcast.simulation.latents import JointDraws

POSITIONS = [
    {"name": "<b>tank</b>", "market": "wti", "instrument": "spot", "quantity": 200000},
    {
        "name": "output",
        "market": "brent",
        "instrument": "physical",
        "quantity": 9000,
        "start": "2016-01",
        "end": "2016-03",
    },
    {
        "name": "hedge",
        "market": "brent",
        "instrument": "swap",
        "quantity": -5000,
        "start": "2016-01",
        "end": "2016-03",
        "strike": 50,
    },
]
POSITIONS_CSV = pd.DataFrame(POSITIONS).to_csv(index=False).encode()


def assert_tables_equal(rows, expected):
    numeric_columns = list(expected.select_dtypes("number"))
    np.testing.assert_allclose(pd.DataFrame(rows)[numeric_columns].astype(float), expected[numeric_columns])


def test_risk_equals_the_api_in_every_body_format(client, served_workspace):
    options = {"horizon": [5], "confidence": 0.975, "scenario": ["brent=+10%"]}
    reply = client.post("/risk", json={"positions": POSITIONS, **options}).json()
    with chdir(served_workspace):
        expected = api.risk(pd.DataFrame(POSITIONS), horizons=[5], confidence=0.975, scenarios=["brent=+10%"])
    assert_tables_equal(reply["risk"], expected.table)
    assert (reply["origin"], reply["currency"], reply["risk"][-1]["name"]) == (END_DATE, "usd", "total")
    assert {(champion["market"], champion["model"]) for champion in reply["champions"]} == {
        ("wti", "garch"),
        ("brent", "garch"),
    }
    pd.DataFrame(POSITIONS).to_excel(workbook := io.BytesIO(), index=False)
    for body in (
        {"content": POSITIONS_CSV, "headers": {"Content-Type": "text/csv"}},
        {"content": workbook.getvalue(), "headers": {"Content-Type": XLSX}},
        {"files": {"positions": ("book.csv", POSITIONS_CSV)}},
    ):
        assert client.post("/risk", params=options, **body).json() == reply


@pytest.mark.parametrize(
    ("name", "options", "keywords"),
    [
        (
            "value",
            {"as_of": "2015-11-10", "shift": ["+10%"]},
            {"as_of": dt.date(2015, 11, 10), "shifts": ["+10%"]},
        ),
        ("pnl", {"start": "2015-11-16"}, {"start": dt.date(2015, 11, 16)}),
        ("budget", {"hedge": ["wti"], "mean": "model"}, {"hedges": ["wti"], "mean": "model"}),
        ("collateral", {"shift": ["brent=+30%"]}, {"shifts": ["brent=+30%"]}),
        ("hedge", {"policy": {"instruments": ["swap"]}}, {"policy": {"instruments": ["swap"]}}),
    ],
)
def test_each_route_equals_the_api(client, served_workspace, name, options, keywords):
    reply = client.post(f"/{name}", json={"positions": POSITIONS, **options}).json()
    with chdir(served_workspace):
        expected = getattr(api, name)(POSITIONS, **keywords)
    assert reply["origin"] == options.get("as_of", END_DATE)
    for table_name, table in expected.tables.items():
        if len(table):
            assert_tables_equal(reply[table_name], table)
    query = {key: json.dumps(value) if key == "policy" else value for key, value in options.items()}
    upload = client.post(f"/{name}", params=query, files={"positions": POSITIONS_CSV}).json()
    assert next(iter(upload.items())) == next(iter(reply.items()))


def test_one_more_trade_reuses_the_paths(client, monkeypatch):
    first = client.post("/budget", json={"positions": POSITIONS}).json()["budget"][-1]
    monkeypatch.delattr(JointDraws, "from_models")
    second = client.post(
        "/budget", json={"positions": [*POSITIONS, POSITIONS[2] | {"quantity": -4000}]}
    ).json()
    assert second["budget"][-1]["unhedged_cfar"] == first["unhedged_cfar"]
    assert second["budget"][-1]["hedged_cfar"] < first["hedged_cfar"] / 10


def test_all_errors_come_at_once_with_the_proposed_mapping(client):
    content = POSITIONS_CSV.replace(b",end,", b",maturity,")
    reply = client.post(
        "/risk", files={"positions": content.replace(b"swap", b"swop").replace(b"9000", b"x")}
    ).json()
    assert reply["mapping"] == {"maturity": "end"}
    assert [(error["row"], error["column"]) for error in reply["errors"][1:]] == [
        (3, "quantity"),
        (4, "instrument"),
    ]
    mapped = client.post("/value?map=maturity=end", files={"positions": content})
    assert mapped.json() == client.post("/value", files={"positions": POSITIONS_CSV}).json()


@pytest.fixture
def writable_client(workspace_copy):
    (workspace_copy / "positions.csv").write_bytes(POSITIONS_CSV)
    return TestClient(create_app(create_context, ServerSettings()), base_url="http://127.0.0.1:5001")


def test_an_empty_upload_is_an_error_and_never_the_workspaces_book(writable_client):
    for path in ("/", "/risk", "/budget", "/positions"):
        response = writable_client.post(path, files={"positions": ("book.csv", b"")})
        assert (response.status_code, response.json()["message"]) == (
            400,
            "The positions file is empty or missing.",
        )


def test_books_keep_their_revisions_and_refuse_a_lost_update(writable_client, workspace_copy):
    def save_book(positions, base_revision, name="Fuel 2016", **options):
        body = {"positions": positions, "base_revision": base_revision}
        return writable_client.put(f"/books/{name}", json=body, **options)

    assert save_book(POSITIONS, 0).json() == {"name": "Fuel 2016", "revision": 1}
    assert save_book(POSITIONS[:2], 1).json()["revision"] == 2
    assert save_book(POSITIONS[:1], 1).status_code == 409
    assert save_book(POSITIONS[:1], 2, headers={"Origin": "http://example.invalid"}).status_code == 403
    assert save_book(POSITIONS * 20_000, 2).status_code == 413
    for name in ("positions.csv", "%2E%2E", "..%2Fparams", "a%5Cb", "a%00b", "x" * 300):
        assert save_book(POSITIONS, 0, name).status_code in (400, 404)
    assert [path.name for path in (workspace_copy / "books").iterdir()] == ["Fuel 2016"]
    assert writable_client.get("/books").json()["books"] == [
        {"name": "positions.csv", "revision": None},
        {"name": "Fuel 2016", "revision": 2},
    ]
    assert len(writable_client.get("/books/Fuel 2016").json()["descriptions"]) == 2
    content = writable_client.get("/books/Fuel 2016?revision=1&format=csv").content
    assert pd.read_csv(io.BytesIO(content))["quantity"].tolist() == [200000, 9000, -5000]
    assert writable_client.get("/books/params.yaml").status_code == 404


@pytest.mark.parametrize(
    ("url", "body", "message"),
    [
        ("/risk", {"positions": [POSITIONS[0] | {"market": "jet"}]}, "jet"),
        ("/hedge", {"positions": POSITIONS, "policy": "params.yaml"}, "policy: "),
        ("/value", {"positions": POSITIONS, "scenario": ["wti=80"]}, "'scenario' is not a known key"),
        ("/risk", {"positions": [POSITIONS[0] | {"instrument": "spto"}]}, "spto"),
        ("/risk", {"positions": POSITIONS, "horizons": [1]}, "Did you mean 'horizon'"),
        ("/risk?confidence=0.95", {"positions": POSITIONS}, "options belong in the body"),
        ("/risk", {"positions": [POSITIONS[0]] * 20_001}, "at most 20000"),
        ("/budget", {"positions": "positions.csv"}, "positions: Input should be a valid list"),
    ],
)
def test_invalid_book_gets_400_with_its_cause(client, url, body, message):
    response = client.post(url, json=body)
    assert response.status_code == 400
    assert message in response.json()["message"]


def test_report_takes_positions_and_scenarios_and_stores_neither(client):
    default_page = client.get("/")
    assert (default_page.status_code, "Median" in default_page.text) == (200, True)
    assert "default-src 'none'" in default_page.headers["content-security-policy"]
    files = {"positions": ("book.csv", POSITIONS_CSV)}
    page = client.post("/", files=files, data={"scenario": "brent = +30%; wti=80"})
    assert page.status_code == 200
    assert "&lt;b&gt;tank" in page.text
    assert "<b>tank" not in page.text
    assert client.get("/").text == default_page.text
