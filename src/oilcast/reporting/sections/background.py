"""The report's sections on the models' inputs and training: drivers, searches, learning curves and data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from oilcast.backtesting.sweeps import Sweep
from oilcast.reporting.charts import Chart
from oilcast.reporting.diagnostics import build_diagnostic_tables, list_findings
from oilcast.reporting.page import Block, Section
from oilcast.reporting.plots import (
    build_learning_chart,
    build_progress_chart,
    build_share_chart,
    get_trial_losses,
)
from oilcast.reporting.views import MODEL
from oilcast.results import Column, Table

MAX_BARS = 8
MIN_IMPORTANCE = 0.005
IMPORTANCE_TEXT = "The weight of each input in a model's latest fit. That shows use, not skill or cause."
SEARCH_TEXT = (
    "Searches use only years before the backtest. The best of many trials is biased low, "
    "so judge a model by the leaderboard."
)
LEARNING_TEXT = "Each network's latest fit. Validation is the latest part of its training years."
SERIES_COLUMNS = [
    *(Column(name, name) for name in ("name", "file", "role", "frequency", "unit")),
    Column("rows", "rows", "integer"),
    *(Column(name, name) for name in ("first", "last")),
    Column("checks", "checks passed", "integer"),
    Column("accepted", "accepted findings", "integer"),
]
SEARCH_COLUMNS = [
    MODEL,
    Column("trials", "trials", "integer"),
    Column("finished", "finished", "integer"),
    Column("default", "default", "number"),
    Column("tuned", "tuned", "number"),
    Column("saved", "saved", "gain"),
    Column("settings", "settings"),
]


def build_market_sections(
    market: str,
    unit: str,
    latest_fits: Mapping[str, Mapping[str, Any]],
    sweeps: Sequence[Sweep],
    diagnostics: Mapping[str, Any] | None,
) -> list[Section]:
    """`latest_fits` holds each model's last entry of fits.json. Empty sections are omitted."""
    importance_charts = [
        _build_importance_chart(model, fit)
        for model, fit in latest_fits.items()
        if any(fit["importance"].values())
    ]
    learning_charts = [
        build_learning_chart(f"{model}, fitted for {fit['year']}: loss", fit["curves"], "training loss")
        for model, fit in latest_fits.items()
        if any(fit["curves"].values())
    ]
    search_rows = _build_search_rows([sweep for sweep in sweeps if sweep.trials], unit)
    sections = [
        Section("Which drivers matter", [importance_charts], IMPORTANCE_TEXT, market),
        Section("Tuned against default", search_rows, SEARCH_TEXT, market),
        Section("Learning curves", [learning_charts], LEARNING_TEXT, market),
    ]
    if diagnostics:
        findings = " ".join(list_findings(market, diagnostics))
        tables = [replace(table, collapsed=True) for table in build_diagnostic_tables(diagnostics)]
        text = f"From {diagnostics['first']} to {diagnostics['last']}. {findings}"
        sections.append(Section("Diagnostics", [tables], text, market))
    return [section for section in sections if any(section.rows)]


def build_data_section(validation: Sequence[Mapping[str, Any]]) -> Section:
    """`validation` is the content of validation.json."""
    rows = pd.DataFrame(validation)
    rows = rows.assign(**{name: rows[name].str.len() for name in ("checks", "accepted") if name in rows})
    text = "Each series, as the pipeline last validated it. Findings are accepted in params.yaml."
    return Section("Data quality", [[Table("series", "Series", rows, SERIES_COLUMNS)]], text)


def _build_importance_chart(model: str, fit: Mapping[str, Any]) -> Chart:
    def get_source(feature: str) -> str:
        name = feature.partition(".")[0]
        return name if name in (*fit["drivers"], "curve") else "own history"

    shares = pd.Series(fit["importance"], dtype=float).groupby(get_source).sum().astype(float)
    largest = shares[shares >= MIN_IMPORTANCE].nlargest(MAX_BARS)
    title = f"{model}, fitted for {fit['year']}: importance"
    return build_share_chart(title, {str(name): share for name, share in largest.items()}, "share")


def _build_search_rows(sweeps: Sequence[Sweep], unit: str) -> list[list[Block]]:
    rows, charts = [], list[Block]()
    for sweep in sweeps:
        losses = get_trial_losses(sweep)
        settings = (
            f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in sweep.best.items()
        )
        rows.append(
            {
                "model": sweep.model,
                "trials": len(sweep.trials),
                "finished": len(losses),
                "default": losses.get(0, np.nan),
                "tuned": losses.min(),
                "saved": 1 - losses.min() / losses.get(0, np.nan),
                "settings": ", ".join(settings) or None,
            }
        )
        if len(losses):
            charts.append(build_progress_chart(sweep, unit))
    table = Table("searches", "Validation CRPS", pd.DataFrame(rows), SEARCH_COLUMNS, unit=unit)
    return [[table], charts] if rows else []
