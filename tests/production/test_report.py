"""The report in Chromium: from a file, and inside MLflow's artifact viewer."""

import datetime as dt
import io
import re
import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

import pandas as pd
import pytest
from browsers import create_browser_context, download_csv, get_card, launch_browser, print_charts
from playwright.sync_api import expect
from simulated_books import simulate_snapshot
from workspaces import (
    make_workspace,
    open_registry,
    run_stages,
    set_params,
    skip_verification,
    start_server,
    write_data,
)

from oilcast import api
from oilcast.backtesting.outputs import Outputs
from oilcast.environment import create_context
from oilcast.evaluation.metrics import crps
from oilcast.pipeline import stages
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.ledger import read_ledger
from oilcast.reporting.plots import build_var_chart
from oilcast.runtime.files import read_json, write_json
from oilcast.services.report.page import Report, save_report

MARKUP = '<img src="x" onerror="alert(1)"></script><b id="injected">'
POSITIONS = f"""name,market,instrument,quantity,unit,start,end,strike
"{MARKUP.replace('"', '""')}",wti,spot,20000,bbl,,,
=1+1,jet,physical,-420000,gal,2024-04,2024-09,
swap,wti,swap,8000,bbl,2024-04,2024-09,70
"""
SPOT_END, PREVIOUS_ORIGIN, ORIGIN = "2024-03-04", "2024-03-11", "2024-03-12"
A4_CONTENT_WIDTH = 703  # CSS pixels, within the page's margins


def write_market_data(root, origin):
    snapshot = simulate_snapshot()
    write_data(root, {name: snapshot[name] for name in ("wti", "jet")}, SPOT_END)
    curve = snapshot.curves["wti"].to_frame()
    curve[curve["date"] <= origin].to_csv(root / "data" / "wti_curve.csv", index=False)


@pytest.fixture(scope="module")
def report_root(tmp_path_factory):
    """WTI has a curve and a nowcast, jet is priced per gallon, and the ledger has the day before."""
    root = tmp_path_factory.mktemp("report")
    make_workspace(root, series={}, backtest={"start": "2023-10-01"})
    set_params(root, series={"wti": {"role": "market"}, "jet": {"role": "market"}})
    write_market_data(root, PREVIOUS_ORIGIN)
    run_stages(root)
    write_market_data(root, ORIGIN)
    (root / "positions.csv").write_text(POSITIONS)
    context = create_context(directory=root)
    outputs = Outputs(context.workspace)
    fits = read_json(path := outputs.get_backtest_directory("garch") / "fits.json")
    curves = {"train": [3, 2, 1], MARKUP: [3, 2.5, 2.6]}
    fits["wti"]["fits"][-1] |= {"drivers": [MARKUP], "importance": {MARKUP: 1}, "curves": curves}
    write_json(path, fits)
    stages.run_stages(context, ["diagnose", "report"])
    return root


@pytest.fixture(scope="module")
def forecasts(report_root):
    with chdir(report_root):
        return api.forecast().set_index(["market", "sampling", "horizon"]).sort_index()


@pytest.fixture
def writable_root(report_root, tmp_path, monkeypatch):
    monkeypatch.chdir(root := shutil.copytree(report_root, tmp_path / "copy", symlinks=True))
    (root / "positions.csv").unlink()
    return root


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as chromium:
        yield chromium


@contextmanager
def open_report(browser, root, width=1280, **options):
    """The page must log nothing, and request nothing but itself."""
    url = (root / "outputs" / "report.html").as_uri()
    with create_browser_context(browser, viewport={"width": width, "height": 900}, **options) as context:
        page, problems = context.new_page(), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:")) or problems.append(request.url)
        )
        page.goto(f"{url}#market=wti")
        page.wait_for_selector(".plot:visible .main-svg", state="attached" if width < 600 else "visible")
        yield page
        assert problems == []


def get_x_range(card):
    return pd.to_datetime(card.locator(".plot").evaluate("plot => plot.layout.xaxis.range"), format="mixed")


def test_the_first_screen_shows_todays_forecast_with_units(browser, report_root, forecasts):
    with open_report(browser, report_root) as page:
        row, text = forecasts.loc["wti", "daily", 1], page.inner_text(".tiles:visible")
        assert f"Last published, {SPOT_END}\n{row['observed_price']:.2f} usd/bbl" in text
        assert f"Nowcast, {ORIGIN}\n{row['last']:.2f} usd/bbl" in text
        assert f"{row['var_long']:.2f} and {row['var_short']:.2f} usd/bbl" in text
        assert "has passed" in text
        assert page.inner_text("header").count("days ago") == 1
        assert SPOT_END in page.inner_text("header")
        for title in (
            "wti daily price",
            "What changed",
            "What sets the median",
            "Months",
            "Quarters",
            "Years",
        ):
            expect(get_card(page, title)).to_be_in_viewport()
        expect(get_card(page, "wti daily price").locator(".legend")).to_contain_text("futures curve")
        expect(get_card(page, "Months")).to_contain_text("March 2024: 8 of 20 days known")

        ledger = read_ledger(create_context(directory=report_root).workspace, "wti")
        change = download_csv(page, "What changed").iloc[0]
        assert change["change"] == pytest.approx(row["last"] - ledger["last"].iloc[0])
        causes = download_csv(page, "What sets the median").iloc[:, 1:3]
        assert causes[:-1].sum().tolist() == pytest.approx([row["q0.5"], row["q0.9"] - row["q0.1"]])

        page.click("nav [value=jet]")
        assert f"{forecasts.loc['jet', 'daily', 1]['q0.5']:.4f} usd/gal" in page.inner_text(".tiles:visible")
        assert page.url.endswith("#market=jet&sampling=daily")


def test_downloads_hold_the_forecasts_and_the_book_as_numbers(browser, report_root, forecasts):
    months = forecasts.loc["wti", "monthly"]
    with open_report(browser, report_root) as page:
        strip = download_csv(page, "Months")
        assert strip["q0.9"].tolist() == pytest.approx(months["q0.9"].tolist())
        assert set(strip["unit"]) == {"usd/bbl"}
        page.click("nav [value=monthly]")
        fan = download_csv(page, "wti monthly average").dropna(subset="median (usd/bbl)")
        assert fan["date"].tolist() == months["target"].astype(str).tolist()
        assert fan["futures curve (usd/bbl)"].tolist() == pytest.approx(months["curve"].tolist(), nan_ok=True)
        with page.expect_download() as download:
            page.click("#workbook")
        workbook = pd.read_excel(io.BytesIO(download.value.path().read_bytes()), None, engine="openpyxl")
        assert list(workbook) == ["daily", "weekly", "monthly", "quarterly", "yearly", "quantiles"]
        assert workbook["monthly"].query("market == 'wti'")["mean"].tolist() == pytest.approx(
            months["mean"].tolist()
        )

        values = download_csv(page, "Value")
        assert (values["unit"].iloc[0], values["currency"].iloc[0]) == ("bbl", "USD")
        risk = download_csv(page, "Risk by position, 1 day")
        assert risk["name"].tolist() == [MARKUP, "'=1+1", "swap", "total"]
        assert risk["component_var"][:-1].sum() == pytest.approx(risk["var"].iloc[-1])
        assert download_csv(page, "Cash flow by quarter")["hedged_cfar"].gt(0).all()
        assert page.locator(".card.table, .card.chart").count() == page.locator("[data-download]").count()


def test_charts_give_values_and_zoom_by_mouse_and_keyboard(browser, report_root, forecasts):
    with open_report(browser, report_root) as page:
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.closest('nav') !== null")
        page.focus("nav [value=monthly]")
        page.keyboard.press("Enter")
        card, last_month = get_card(page, "wti monthly average"), forecasts.loc["wti", "monthly", 24]
        card.locator(".main-svg").first.wait_for()
        card.locator(".plot").press("End")
        expect(card.locator(".hoverlayer")).to_contain_text(str(last_month["target"].date()))
        expect(card.locator(".hoverlayer")).to_contain_text(
            f"{last_month['q0.1']:.2f} to {last_month['q0.9']:.2f}"
        )

        start, end = get_x_range(card)
        card.get_by_label("Zoom in").press("Enter")
        zoomed = get_x_range(card)
        assert (zoomed[1] - zoomed[0]) / (end - start) == pytest.approx(0.5, abs=0.01)
        for _ in range(2):
            card.get_by_label("Zoom out").click()
        assert get_x_range(card).tolist() == [start, end]

        box = card.locator(".nsewdrag").bounding_box()
        x, y = box["x"] + box["width"] / 4, box["y"] + box["height"] / 2
        page.mouse.move(x, y, steps=2)
        expect(card.locator(".hoverlayer")).to_contain_text("published")
        first_tick = card.locator(".xtick").first.text_content()
        page.mouse.down()
        page.mouse.move(x + 150, y, steps=3)
        page.mouse.up()
        expect(card.locator(".xtick").first).not_to_have_text(first_tick)
        assert get_x_range(card)[0] > start


def test_every_tab_fits_a_phone_and_markup_stays_text(browser, report_root):
    with open_report(browser, report_root, 320, has_touch=True, is_mobile=True) as page:
        card = get_card(page, "wti daily price")
        card.locator(".nsewdrag").tap()
        expect(card.locator(".hoverlayer")).to_contain_text("2024-")
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        for title in ("importance", ": loss"):
            get_card(page, title).scroll_into_view_if_needed()
            expect(get_card(page, title).locator(".plot")).to_contain_text(MARKUP)
        for market in ("wti", "jet"):
            for sampling in ("daily", "weekly", "monthly"):
                for value in (market, sampling):
                    page.tap(f"nav [value={value}]")
                text = page.inner_text("main")
                assert f"{market} {sampling} " in text
                assert MARKUP in text
                assert not {"nan", "nan%", "+nan%", "inf", "None", "NaT"} & set(text.split())
                assert page.evaluate("document.documentElement.scrollWidth") == 320
        assert page.locator("img, #injected").count() == 0


def test_the_first_print_fits_charts_that_were_never_on_screen(browser, report_root):
    with open_report(browser, report_root) as page:
        widths = print_charts(page)
    assert len(widths) > 10
    assert all(width <= A4_CONTENT_WIDTH for width in widths)


def test_a_tooltip_holds_only_the_values_of_its_date(browser, report_root):
    with open_report(browser, report_root) as page:
        card = get_card(page, "wti daily price")
        box = card.locator(".nsewdrag").bounding_box()
        start, end = get_x_range(card)
        x = box["x"] + box["width"] * ((pd.Timestamp("2024-03-01") - start) / (end - start))
        page.mouse.move(x, box["y"] + box["height"] / 2, steps=2)
        expect(card.locator(".hoverlayer")).to_contain_text("published")
        text = card.locator(".hoverlayer").text_content()
    # A day is about one pixel wide here, and the nowcast and the median start a few pixels away.
    (date,) = re.findall(r"\d{4}-\d\d-\d\d", text)
    assert f"{simulate_snapshot()['wti'][date]:.2f}" in text
    assert "nowcast" not in text
    assert "median" not in text


def test_charts_follow_a_resized_window(browser, report_root):
    with open_report(browser, report_root) as page:
        for title in ("Cash flow by month", "Delta by month", "wti daily price"):
            get_card(page, title).scroll_into_view_if_needed()
            get_card(page, title).locator(".main-svg").first.wait_for()
        page.set_viewport_size({"width": 700, "height": 900})
        page.wait_for_function(
            "plot => plot.layout.width === plot.clientWidth && plot.clientWidth < 700",
            arg=get_card(page, "Delta by month").locator(".plot").element_handle(),
        )


def test_a_tap_keeps_the_zoom(browser, report_root):
    with open_report(browser, report_root, 390, has_touch=True, is_mobile=True) as page:
        card = get_card(page, "wti daily price")
        card.get_by_label("Zoom in").tap()
        zoomed = get_x_range(card).tolist()
        for _ in range(2):
            card.locator(".nsewdrag").tap()
        expect(card.locator(".hoverlayer")).to_contain_text("2024-")
        assert get_x_range(card).tolist() == zoomed


def test_the_var_download_has_every_outcome_and_its_price_change():
    table = api.backtest(
        "wti",
        "no_change",
        "daily",
        [1],
        start=dt.date(2021, 1, 1),
        data={"wti": simulate_snapshot()["wti"]},
        track=False,
    ).dropna(subset="actual")
    download = build_var_chart(table, "usd/bbl").download
    assert len(download) == len(table) > 750
    assert download["exceeded"].any()
    assert download["price_change"].tolist() == pytest.approx(
        (table["actual"] - table["last"]).tolist(), abs=1e-6
    )


def test_the_monthly_view_leads_with_the_first_whole_month_and_sections_are_listed(
    browser, report_root, forecasts
):
    with open_report(browser, report_root) as page:
        page.click("nav [value=monthly]")
        text = page.inner_text(".tiles:visible")
        assert text.index(f"Median, Apr 2024\n{forecasts.loc['wti', 'monthly', 2]['q0.5']:.2f}") < text.index(
            "Median, Mar"
        )
        assert "April 2024" in get_card(page, "Ranges and risk").inner_text()
        page.select_option("#sections", label="Does the VaR hold")
        expect(page.locator("h2:visible", has_text="Does the VaR hold")).to_be_in_viewport()


def test_print_draws_every_chart_and_cuts_off_no_column(browser, report_root):
    with open_report(browser, report_root, A4_CONTENT_WIDTH) as page:
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        plots = page.locator(".plot:visible")
        assert plots.count() == plots.filter(has=page.locator(".main-svg")).count() > 10
        find_overflows = """elements => {
            const getRight = (element) => element.getBoundingClientRect().right;
            return elements
                .filter((element) => getRight(element) > getRight(element.closest('.card')))
                .map((element) => element.closest('.card').innerText.slice(0, 50));
        }"""
        assert page.locator("table:visible, .main-svg:visible").evaluate_all(find_overflows) == []
        assert page.evaluate("document.documentElement.scrollWidth") == A4_CONTENT_WIDTH


def test_the_real_time_record_equals_the_real_time_backtest(browser, report_root):
    with open_report(browser, report_root) as page:
        scores = download_csv(page, "One day ahead, in real time").set_index("model")
        text, tiles = page.inner_text("main"), page.inner_text(".tiles:visible")
    with chdir(report_root):
        table = api.backtest("wti", "garch", "daily", [1], real_time=True, track=False)
    table = table[table["target"] < "2024-03-01"]
    assert scores.loc["garch", "crps"] == pytest.approx(crps(table).mean())
    coverage = table["actual"].between(table["q0.1"], table["q0.9"]).mean()
    assert f"held {coverage:.1%} of outcomes in real time" in tiles
    spot = simulate_snapshot()["wti"][table["origin"]].to_numpy()
    assert f"mean absolute error was {(table['last'] - spot).abs().mean():.2g} usd/bbl" in text


def test_the_first_screen_shows_the_monitors_alarms(browser, report_root):
    with chdir(report_root):
        alarms = api.monitor().query("alarm and market == 'wti'")
    with open_report(browser, report_root) as page:
        warnings = page.locator(".warning:visible").all_inner_texts()
    expected = [f"Alarm of {dt.date.today()}, wti {row.check}: {row.detail}." for row in alarms.itertuples()]
    assert len(expected) > 0
    assert [line for line in warnings if line.startswith("Alarm")] == expected


def test_a_failed_download_is_shown_for_every_market(writable_root):
    findings = [
        CheckResult("fetch", "alarm", "the download failed", market="ovx"),
        CheckResult("drift", "ok", "no", market="wti"),
    ]
    report = Report.from_context(create_context(), findings)
    page = report.render_html()
    assert page.count("Alarm of ") == page.count(", ovx fetch: the download failed.") == 2 * 3


def test_a_dated_scenario_gives_the_commands_figures_and_keeps_the_nowcast(writable_root):
    scenario = "wti=100@2024-06-28"
    page = Report.from_context(create_context()).render_html(scenarios=[scenario])
    row = api.forecast(scenarios=[scenario]).query("market == 'wti' and sampling == 'yearly'").iloc[0]
    assert f"{row['q0.1']:.2f} to {row['q0.9']:.2f}" in page
    assert f"conditional on the scenario {scenario}" in page
    assert f"Nowcast, {ORIGIN}" in page


def test_tabs_and_charts_work_in_mlflows_viewer_and_the_book_is_omitted(browser, report_root):
    store = open_registry(report_root).store
    (run,) = store.client.search_runs([experiment_id := store.get_experiment_id("reports")])
    with start_server(report_root, "oilcast", "ui") as client, create_browser_context(browser) as context:
        context.route(lambda url: not url.startswith(str(client.base_url)), lambda route: route.abort())
        page = context.new_page()
        page.goto(
            f"{client.base_url}/#/experiments/{experiment_id}/runs/{run.info.run_id}/artifacts/report.html"
        )
        frame = page.frame_locator("iframe.mlflow-html-iframe")
        for value in ("wti", "jet", "weekly"):
            frame.locator(f"nav [value={value}]").click()
        card = get_card(frame, "jet weekly average")
        card.scroll_into_view_if_needed()
        expect(card.locator(".legend")).to_contain_text("median")
        card.locator("[data-download]").click()
        assert frame.locator("textarea").input_value().startswith("date,95% lower (usd/gal)")
        assert "The book's risk" not in frame.locator("main").inner_text()


def test_the_report_follows_a_forced_promotion_and_a_rollback(writable_root):
    def assert_champion(model):
        (row,) = api.forecast("wti", "daily", horizons=[1]).to_dict("records")
        page = api.report().read_text()
        assert row["model"] == model
        assert f"Forecast by {model} version {row['version']}, the champion" in page
        assert f"{row['var_long']:.2f} and {row['var_short']:.2f}" in page
        assert f"Exceedances of {model}&#39;s VaR" in page

    with skip_verification():
        api.promote("wti", model="no_change", force="a test")
    assert_champion("no_change")
    assert "no_change makes the forecasts, for the reason" in api.report().read_text()
    api.rollback("wti")
    assert_champion("garch")


def test_the_published_copy_omits_the_alarms_of_a_books_limits(writable_root):
    store = open_registry(writable_root).store
    experiment_id = store.get_experiment_id("reports")
    with skip_verification():
        api.promote("wti", model="no_change", force="a test")
    alarm = CheckResult("var limit", "alarm", "123,456 usd", market="positions.csv")
    assert "123,456 usd" in save_report(create_context(), findings=[alarm]).read_text()
    newest_run, _ = store.client.search_runs([experiment_id], order_by=["start_time DESC"])
    page = Path(store.client.download_artifacts(newest_run.info.run_id, "report.html")).read_text()
    assert "Forecast by no_change" in page
    assert "123,456 usd" not in page


def test_an_unchanged_workspace_is_not_scored_or_published_again(writable_root, monkeypatch):
    first_page = save_report(create_context()).read_bytes()
    monkeypatch.delattr(Outputs, "read_backtests")
    assert save_report(create_context()).read_bytes() == first_page
    store = open_registry(writable_root).store
    assert len(store.client.search_runs([store.get_experiment_id("reports")])) == 1


def test_the_forecast_survives_missing_outputs_and_champions_and_invalid_files(writable_root):
    for name in ("outputs", "mlruns"):
        shutil.rmtree(writable_root / name)
    (writable_root / "positions.csv").write_text("name,market,instrument,quantity\ntank,wti,spot,many\n")
    (writable_root / "ledger" / "wti-2024.csv").write_text("damaged")
    page = Report.from_context(create_context()).render_html()
    for phrase in (
        "There is no champion here",
        "have no backtests yet",
        "Row 2",
        "Cannot read",
        f"Nowcast, {ORIGIN}",
    ):
        assert phrase in page
