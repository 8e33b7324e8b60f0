"""Chromium, for the tests of the report and the desk."""

import shutil
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
TIMEOUT_MILLISECONDS = 180_000
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@contextmanager
def launch_browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


def create_browser_context(browser, **options):
    context = browser.new_context(**options)
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    return context


def get_card(page, title):
    return page.locator(".card:visible").filter(has=page.locator("h3", has_text=title)).first


def download_csv(page, title):
    with page.expect_download() as download:
        get_card(page, title).locator("[data-download]").click()
    return pd.read_csv(download.value.path())


def print_charts(page):
    """Each chart's width in a print that starts a few frames after `beforeprint`, as from a preview."""
    return page.evaluate(
        """async () => {
            dispatchEvent(new Event("beforeprint"));
            for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame);
            const plots = [...document.querySelectorAll(".plot")].filter((plot) => plot.checkVisibility());
            return plots.map((plot) => plot.querySelector(".main-svg")?.width.baseVal.value);
        }"""
    )
