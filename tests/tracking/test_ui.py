"""`oilcast ui` in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from workspaces import open_registry, start_server

from oilcast.backtesting.sweeps import Sweep
from oilcast.reporting.plots import render_sweep_plots
from oilcast.tracking.runs.sweeps import publish_sweep

NAME = "oilcast-brent-daily"
TIMEOUT_MILLISECONDS = 180_000
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


def build_sweep():
    common = {"status": "finished", "origin": "random", "error": None, "metrics": {}, "curve": []}
    trials = [
        common | {"number": number, "settings": {"alpha": 10.0**number}, "loss": loss}
        for number, loss in enumerate([0.9, 0.7, 0.8])
    ]
    return Sweep("ridge", "brent", folds=[2013], key="key", trials=trials, best_trial=1, best={"alpha": 10.0})


@pytest.fixture(scope="module")
def ui_root(trained_workspace, tmp_path_factory):
    root = shutil.copytree(trained_workspace, tmp_path_factory.mktemp("ui") / "copy", symlinks=True)
    publish_sweep(open_registry(root).store, build_sweep(), render_sweep_plots)
    return root


@pytest.fixture(scope="module")
def session(ui_root):
    """A page, and the link that the command printed."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    output_file, flags = ui_root.with_name("stdout"), ["--disable-background-networking", "--no-first-run"]
    with (
        output_file.open("w") as output,
        start_server(ui_root, "oilcast", "ui", stdout=output) as client,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=flags) as browser,
    ):
        page = browser.new_page(viewport={"width": 1500, "height": 950})
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.route(lambda url: not url.startswith(str(client.base_url)), lambda route: route.abort())
        yield page, re.search(r"http\S+", output_file.read_text())[0]


def open_path(session, path):
    page, link = session
    page.goto(f"{link.partition('#')[0]}#/{path}")
    return page


def test_link_opens_on_runs_with_descriptions_skill_metrics_and_plots(session):
    page, link = session
    page.goto(link)
    expect(page.get_by_role("link", name="garch", exact=True).first).to_be_visible()
    page.get_by_role("link", name="no_change", exact=True).first.click()
    expect(page.get_by_text("Walk-forward backtest of no_change on brent")).to_be_visible()
    expect(page.get_by_text("daily/h1/crps_skill_garch", exact=True).first).to_be_attached()
    assert "error" not in page.locator("body").inner_text().lower()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("plots.html", exact=True).click()
    frame = page.frame_locator("iframe.mlflow-html-iframe")
    expect(frame.locator("section:visible .main-svg").first).to_be_visible()
    expect(frame.locator("section:visible")).to_contain_text("forecasts of no_change")


def test_versions_give_their_reason_first_and_have_distinct_aliases(session):
    page = open_path(session, f"models/{NAME}")
    for number, alias, description in (
        (1, "champion", "garch, first"),
        (2, "challenger", "no_change, rejected"),
    ):
        row = page.get_by_role("row").filter(has_text=f"Version {number}")
        expect(row).to_contain_text(description)
        assert re.findall(r"@\s*(champion|challenger)", row.inner_text()) == [alias]


def test_sweep_is_reached_by_clicks_and_names_its_best_trial(session):
    page, link = session
    page.goto(link)
    page.get_by_role("link", name="Experiments").first.click()
    page.get_by_role("link", name="oilcast/brent-sweeps").click()
    page.get_by_role("link", name="ridge sweep").first.click()
    expect(page.get_by_text("The best is trial 1").first).to_be_visible()
