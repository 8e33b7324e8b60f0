"""The desk in Chromium, against a real server that runs in this process."""

import io
import itertools
import json
import shutil
import socket
import threading
import time
from contextlib import chdir
from functools import partial

import httpx
import pandas as pd
import pytest
import uvicorn
from browsers import create_browser_context, download_csv, get_card, launch_browser, print_charts
from playwright.sync_api import expect
from workspaces import END_DATE

from oilcast import api
from oilcast.environment import create_context
from oilcast.reporting.tables import format_rounded
from oilcast.runtime.console import track_progress
from oilcast.services.book.history import record_books
from oilcast.serving.app import create_app
from oilcast.serving.desk import panels
from oilcast.serving.routes import book as book_routes
from oilcast.serving.settings import ServerSettings

MARKUP = '<img src="x" onerror="alert(1)">'
TERMS = {"market": "brent", "start": "2016-01", "end": "2016-06"}
POSITIONS = [
    {"name": "output", "instrument": "physical", "quantity": 90_000, **TERMS},
    {"name": MARKUP, "instrument": "swap", "quantity": -30_000, "strike": 50, "counterparty": "A", **TERMS},
]
FILE = """Fuel book
name,market,instrument,Volume (gal),start,Maturity,strike
purchases,brent,physical,-4200000,2016-01,2016-06,
hedge,brent,swop,2100000,2016-01,2016-06,50
"""


@pytest.fixture(scope="module")
def root(served_workspace, tmp_path_factory):
    directory = shutil.copytree(served_workspace, tmp_path_factory.mktemp("desk") / "copy", symlinks=True)
    (directory / "positions.csv").write_text("name,market,instrument,quantity\nworkspace tank,wti,spot,1\n")
    return directory


@pytest.fixture(scope="module")
def http(root):
    app = create_app(partial(create_context, directory=root), ServerSettings())
    server = uvicorn.Server(uvicorn.Config(app, ws="none", log_level="warning", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        with httpx.Client(base_url=url, trust_env=False, timeout=180) as client:
            client.put("/books/Producer", json={"positions": POSITIONS}).raise_for_status()
            yield client
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as chromium:
        yield chromium


@pytest.fixture
def open_page(browser, http):
    """Each call is another browser profile. No page may raise an error or request another host."""
    contexts, problems, url = [], [], str(http.base_url)

    def open_path(path, **options):
        contexts.append(create_browser_context(browser, base_url=url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:")) or problems.append(request.url)
        )
        page.goto(path)
        return page

    yield open_path
    for context in contexts:
        context.close()
    assert problems == []


def read_results(page):
    page.wait_for_load_state()
    page.wait_for_selector(".panel[aria-busy=true]", state="detached")
    assert page.get_by_role("alert").all_inner_texts() == []
    return page.locator(".panel").all_inner_texts()


def click_and_load(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()
    return read_results(page)


def test_reload_back_and_a_second_browser_show_the_same_book_and_scenario(open_page, root):
    page = open_page("/desk/budget?book=Producer")
    plain = read_results(page)
    assert page.url.endswith("book=Producer&revision=1")
    page.fill("[name=scenario]", "brent = -30%")
    expect(page.locator("#unapplied")).to_be_visible()
    stressed = click_and_load(page, "Apply")
    with chdir(root):
        before, after = (
            api.budget(POSITIONS, scenarios=texts).table.iloc[-1] for texts in ([], ["brent=-30%"])
        )
    assert (
        f"{format_rounded(after['hedged_mean'])} USD\nbefore {format_rounded(before['hedged_mean'])}"
        in stressed[0]
    )
    assert f"Book Producer (revision 1), on {END_DATE}, in USD, scenario brent=-30%" in stressed[0]
    with page.expect_download() as download:
        get_card(page, "Cash flow by quarter").locator("[data-download]").click()
    assert all(word in download.value.suggested_filename for word in ("Producer", END_DATE, "brent=-30%"))
    assert "2016 (6 of 12 months)" in stressed[0]

    page.reload()
    assert read_results(page) == stressed == read_results(open_page(page.url))
    page.go_back()
    assert read_results(page) == plain
    assert page.input_value("[name=scenario]") == ""


def test_no_page_falls_back_to_the_workspaces_book(open_page):
    page = open_page("/")
    assert "Median" in read_results(page)[0]
    for query in ("", "?book=Prodcer", "?book=Producer&revision=9"):
        page.goto(f"/desk/book{query}")
        expect(page.locator("main")).to_contain_text("Choose a book")
        assert page.locator(".panel, .positions li").count() == 0
        assert page.locator("#failure").is_visible() == bool(query)


def test_import_maps_columns_and_corrects_rows_and_takes_the_file_again(open_page, tmp_path):
    (path := tmp_path / "Airline.csv").write_text(FILE)
    page = open_page("/desk/book")
    page.set_input_files("#file", path)
    expect(page.get_by_label("Maturity", exact=True)).to_have_value("end")
    path.write_text(FILE.replace("swop", "swap").replace("2100000", "840000"))  # saved again meanwhile
    page.click("#import [value=check]")
    expect(page.locator(".invalid-row")).to_contain_text("Row 4")
    page.fill("#import [aria-invalid=true]", "swap")
    page.click("#import [value=check]")
    expect(page.locator("#import-steps")).to_contain_text("buys 4.2 million gal a month")
    click_and_load(page, "Save")
    expect(page.locator("#positions")).to_contain_text("2.1 million gal a month")

    page.set_input_files("#file", path)
    page.click("#import [value=check]")
    expect(page.locator("#import-steps")).to_contain_text("Read as 2 positions")
    click_and_load(page, "Save")
    expect(page.locator("#positions")).to_contain_text("840,000 gal a month")
    assert page.url.endswith("book=Airline&revision=2")


def test_an_edit_is_a_revision_and_marks_other_pages_as_stale(open_page, http):
    http.put("/books/Edited", json={"positions": POSITIONS})
    page, other = open_page("/desk/book?book=Edited"), open_page("/desk/book?book=Edited")
    original = read_results(page)
    page.get_by_label(f"Edit {MARKUP}").click()
    page.fill("#position [name=strike]", "5000")
    page.click("#position [value=save]")
    expect(page.locator("#position [name=strike]")).to_have_attribute("aria-invalid", "true")
    page.fill("#position [name=strike]", "55")
    expect(page.locator(".reading")).to_contain_text("receives 55")
    assert click_and_load(page, "Save") != original
    assert page.locator("img").count() == 0

    other.evaluate("dispatchEvent(new Event('focus'))")
    expect(other.locator("#outdated")).to_be_visible()
    other.get_by_label("Edit output").click()
    other.click("#position [value=delete]")
    expect(other.locator("#position [role=alert]")).to_contain_text("is now at revision 2")
    page.go_back()
    assert read_results(page) == original
    expect(page.locator(".banner:visible")).to_contain_text("the latest is 2")


def test_a_proposal_is_tried_on_every_page_and_the_workbook_holds_it(open_page, http):
    http.put("/books/Hedged", json={"positions": POSITIONS})
    page = open_page("/desk/budget?book=Hedged")
    page.fill("[name=max_coverage]", "80")
    click_and_load(page, "Propose trades")
    trades = download_csv(page, "Trades to add")
    click_and_load(page, "Try these trades on the book")
    total = download_csv(page, "Cash flow by quarter").iloc[-1]
    assert total["hedged_cfar"] < 0.6 * total["hedged_cfar_before"]
    page.get_by_role("link", name="Risk", exact=True).click()
    page.wait_for_url("**/desk/risk*")
    assert f"with {len(trades)} trial trades" in read_results(page)[1]
    risk = download_csv(page, "Risk by position")

    with page.expect_download() as download:
        page.get_by_role("button", name="Workbook").click()
    sheets = pd.read_excel(io.BytesIO(download.value.path().read_bytes()), None, engine="openpyxl")
    assert {
        "summary",
        "book",
        "value",
        "pnl",
        "collateral",
        "forecast monthly",
    } <= sheets.keys()
    assert sheets["risk_1"]["var"].tolist() == pytest.approx(risk["var"].tolist())
    assert sheets["budget"]["hedged_cfar_before"].iloc[-1] == total["hedged_cfar_before"]
    assert "Hedged (revision 1)" in sheets["notes"]["note"][0]
    assert not sheets["notes"]["note"].str.contains("Not computed").any()

    click_and_load(page, "Add the trades to the book")
    assert len(http.get("/books/Hedged").json()["positions"]) == len(POSITIONS) + len(trades)
    assert "trades=" not in page.url


def test_a_trade_is_tried_by_touch_on_a_phone(open_page):
    options = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    page = open_page("/desk/book?book=Producer", **options)
    page.get_by_role("button", name="Add or try a trade").tap()
    for name, value in (TERMS | {"quantity": "-10000", "strike": "50"}).items():
        page.fill(f"#position [name={name}]", value)
    with page.expect_navigation():
        page.tap("#position [value=try]")
    for name in ("Book", "Budget and hedging", "Risk"):
        with page.expect_navigation():
            page.get_by_role("link", name=name, exact=True).tap()
        text = " ".join(read_results(page))
        assert "with 1 trial trade" in text
        assert not {"nan", "inf", "None", "NaT"} & set(text.split())
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_first_print_names_its_inputs_and_fits_every_chart(open_page):
    page = open_page("/desk/risk?book=Producer&shift=-10%25")
    read_results(page)
    page.wait_for_function("() => window.Plotly")
    widths = print_charts(page)
    assert widths
    assert all(width <= 703 for width in widths)
    page.emulate_media(media="print")
    assert f"Producer (revision 1), on {END_DATE}, in USD, shift -10%" in page.inner_text("body")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("models", "Which model is best"),
        ("outlook?date=2015-11-10&scenario=wti%3D80", "as of 2015-11-10, scenario wti=80"),
        ("history?book=positions.csv", "position_count"),
        ("risk_backtest?book=positions.csv", "Daily P&amp;L against VaR"),
    ],
)
def test_the_other_panels_render(http, root, path, expected):
    if path.startswith("history"):
        record_books(create_context(directory=root))
    assert expected in json.loads(http.get(f"/desk/panels/{path}").text.splitlines()[-1])["html"]


@pytest.fixture
def endless_job(monkeypatch):
    """Replaces the risk service with a loop that only cancellation ends. Yields its start and end events."""
    started, stopped, is_over = threading.Event(), threading.Event(), False

    def run_forever(*arguments):
        try:
            for _ in track_progress(
                itertools.takewhile(lambda _: not is_over, itertools.count()), "Paths", 10**6
            ):
                started.set()
                time.sleep(0.01)
        finally:
            stopped.set()

    for module in (panels, book_routes):
        monkeypatch.setattr(module, "measure_risk", run_forever)
    yield started, stopped
    is_over = True


def test_long_work_shows_progress_delays_no_other_request_and_stops_with_its_page(
    open_page, http, endless_job
):
    page = open_page("/desk/risk?book=Producer&shift=%2B1%25")
    expect(page.locator("[data-panel=risk]")).to_contain_text("of 1000000")
    assert http.post("/budget", json={"positions": POSITIONS}).status_code == 200
    assert not endless_job[1].is_set()
    page.goto("about:blank")
    assert endless_job[1].wait(60)


def test_an_api_request_stops_when_its_client_disconnects(http, endless_job):
    started, stopped = endless_job
    body = pd.DataFrame(POSITIONS).to_csv(index=False)
    headers = f"Host: localhost\r\nContent-Type: text/csv\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
        connection.sendall(f"POST /risk HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        assert started.wait(60)
    assert stopped.wait(60)
