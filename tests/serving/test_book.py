"""POST /risk, POST /budget and the report's form."""

import io
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from workspaces import END_DATE

from oilcast import api
from oilcast.serving.bodies import XLSX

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


def test_budget_equals_the_api(client, served_workspace):
    reply = client.post("/budget", json={"positions": POSITIONS}).json()
    with chdir(served_workspace):
        expected = api.budget(pd.DataFrame(POSITIONS))
    assert_tables_equal(reply["budget"], expected.table)
    assert_tables_equal(reply["hedges"], expected.hedges)


@pytest.mark.parametrize(
    ("url", "body", "message"),
    [
        ("/risk", {"positions": [POSITIONS[0] | {"market": "jet"}]}, "jet"),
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
    assert (default_page.status_code, "<form" in default_page.text) == (200, True)
    assert "default-src 'none'" in default_page.headers["content-security-policy"]
    files = {"positions": ("book.csv", POSITIONS_CSV)}
    page = client.post("/", files=files, data={"scenario": "brent = +30%; wti=80"})
    assert page.status_code == 200
    assert "&lt;b&gt;tank" in page.text
    assert "<b>tank" not in page.text
    assert client.get("/").text == default_page.text


def test_report_shows_the_cause_of_a_bad_upload(client):
    page = client.post("/", files={"positions": ("book.csv", POSITIONS_CSV.replace(b"swap", b"swop"))})
    assert (page.status_code, page.headers["content-type"]) == (400, "text/html; charset=utf-8")
    assert "swop" in page.text
