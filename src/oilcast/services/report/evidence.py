"""The report's sections that come from the pipeline's outputs. A workspace without outputs has none."""

import datetime as dt
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from oilcast.backtesting.outputs import Outputs
from oilcast.backtesting.real_time import backtest_real_time
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.evaluation.metrics import is_covered
from oilcast.evaluation.stored_backtests import StoredBacktests, list_fit_failures
from oilcast.forecasting.specification import ModelSpec
from oilcast.models.catalog import BUILT_IN
from oilcast.params import Params
from oilcast.reporting.page import Paragraphs, Section, render_sections
from oilcast.reporting.sections.background import build_data_section, build_market_sections
from oilcast.reporting.sections.real_time import build_real_time_sections
from oilcast.reporting.sections.record import BacktestRecord
from oilcast.reporting.summaries import list_averaging_caveats
from oilcast.reporting.tables import UNKNOWN_UNIT
from oilcast.runtime.console import track_progress
from oilcast.runtime.files import read_json
from oilcast.services.forecast import LiveForecast
from oilcast.services.report.outlook import get_models

REAL_TIME_YEARS = 2  # calendar years; a replay costs far more than a same-day backtest


class RealTimeRecord(NamedTuple):
    html: str = ""
    coverage_80: float | None = None  # the champion's, one day ahead


def list_evidence(context: Context) -> dict[str, StoredBacktests]:
    """By market. Empty until every model of params.yaml has a backtest."""
    if context.workspace is None or context.data is not None:
        return {}
    outputs = Outputs(context.workspace)
    required = [
        outputs.features,
        *(outputs.get_backtest_directory(name) / "fits.json" for name in context.params.models),
    ]
    if not all(path.exists() for path in required):
        return {}
    return {market: StoredBacktests(outputs, market, context.cache) for market in outputs.list_markets()}


def build_evidence_sections(
    context: Context,
    evidence_by_market: Mapping[str, StoredBacktests],
    forecasts: Mapping[str, LiveForecast],
    real_time_records: Mapping[str, RealTimeRecord],
) -> list[Markup]:
    """The models that made `forecasts` are highlighted."""
    if not evidence_by_market:
        message = (
            "The models in params.yaml have no backtests yet. `dvc repro` makes them, and ranks the models."
        )
        return [render_sections([Section("Which model is best", [], message)])]
    outputs = Outputs(context.require_workspace())
    fits, sweeps = outputs.read_fits(), outputs.read_sweeps()
    diagnostics = _read_optional(outputs.diagnostics)
    descriptions = {name: _describe_model(name, context.params) for name in context.params.models}
    sections = []
    for market, evidence in track_progress(
        evidence_by_market.items(), "backtest records", len(evidence_by_market)
    ):
        unit = context.params.get_series(market).unit or UNKNOWN_UNIT
        models = get_models(forecasts[market]) if market in forecasts else {}
        highlighted: dict[str, str] = {
            sampling: model.predictor.model_spec.model for sampling, model in models.items()
        }
        arguments = (highlighted, unit, descriptions, list_fit_failures(fits, market))
        sections.append(Markup(real_time_records.get(market, RealTimeRecord()).html))
        content = evidence.load_result(("record", arguments), partial(_render_records, evidence, *arguments))
        latest_fits = {
            model: markets[market]["fits"][-1]
            for model, markets in fits.items()
            if markets.get(market, {}).get("fits")
        }
        market_sweeps = [markets[market] for markets in sweeps.values() if market in markets]
        sections.append(Markup(content.decode()))
        background = build_market_sections(market, unit, latest_fits, market_sweeps, diagnostics.get(market))
        sections.append(render_sections(background))
    if validation := _read_optional(outputs.validation):
        sections.append(render_sections([build_data_section(validation)]))
    return sections


def load_real_time_records(
    context: Context,
    evidence_by_market: Mapping[str, StoredBacktests],
    forecasts: Mapping[str, LiveForecast],
) -> dict[str, RealTimeRecord]:
    """For the daily markets with a release schedule."""
    return {
        market: _load_real_time_record(context, evidence_by_market[market], model.predictor.model_spec)
        for market, forecast in track_progress(forecasts.items(), "real-time records", len(forecasts))
        if market in evidence_by_market
        and (model := get_models(forecast).get("daily"))
        and context.params.get_series(market).release
    }


def _render_records(
    evidence: StoredBacktests,
    highlighted: Mapping[str, str],
    unit: str,
    descriptions: Mapping[str, str],
    failures: list[str],
) -> bytes:
    market, boards = evidence.market, evidence.leaderboard
    if boards.empty:
        verdict = Paragraphs("The backtest's verdict", [f"{market} has no scored backtest."], failures)
        return render_sections([Section("Which model is best", [[verdict]], market=market)]).encode()
    caveats = failures + list_averaging_caveats(market, evidence.outputs.read_history(market).frequency)
    sections = []
    for aligned in evidence.comparisons:
        if aligned.key["horizon"] == 1:
            sampling = aligned.key["sampling"]
            board = boards[boards["sampling"] == sampling]
            model = (
                highlighted[sampling]
                if highlighted.get(sampling) in aligned.tables
                else board["model"].iloc[0]
            )
            sections += BacktestRecord(board, aligned, model, unit).build_sections(descriptions, caveats)
    return render_sections(sections).encode()


def _load_real_time_record(
    context: Context, evidence: StoredBacktests, model_spec: ModelSpec
) -> RealTimeRecord:
    """The last REAL_TIME_YEARS of the scored backtest, for the champion and garch."""
    unit = context.params.get_series(model_spec.market).unit or UNKNOWN_UNIT

    def compute_record() -> RealTimeRecord:
        same_day = evidence.comparisons[0] if evidence.comparisons else None
        if same_day is None or same_day.key["sampling"] != "daily":
            return RealTimeRecord()
        end = same_day.targets.max().item()
        start = max(same_day.targets.min().item(), dt.date(end.year - REAL_TIME_YEARS + 1, 1, 1))
        benchmark = ModelSpec.from_params("garch", model_spec.market, context.snapshot, context.params)
        model_specs = {benchmark.model: benchmark, model_spec.model: model_spec}.values()
        try:
            tables = [
                backtest_real_time(compared, context.snapshot, context.cache, start=start, end=end)
                for compared in model_specs
            ]
        except OilcastError as error:
            section = Section("The real-time record", [], str(error), model_spec.market, "daily")
            return RealTimeRecord(render_sections([section]))
        table = pd.concat(reversed(tables), ignore_index=True)
        sections = build_real_time_sections(table, same_day, model_spec.model, unit)
        outcomes = tables[-1].dropna(subset="actual")
        coverage = float(is_covered(outcomes, 0.8).mean()) if len(outcomes) else None
        return RealTimeRecord(render_sections(sections), coverage)

    sources = {name: series.model_dump(mode="json") for name, series in model_spec.series.items()}
    name = ("real time", model_spec.id, sources, unit)
    return RealTimeRecord(
        *json.loads(evidence.load_result(name, lambda: json.dumps(compute_record()).encode()))
    )


def _describe_model(name: str, params: Params) -> str:
    if (path := params.models[name].import_path) is None:
        return BUILT_IN[name].description
    descriptions = (entry.description for entry in BUILT_IN.values() if entry.import_path == path)
    return next(descriptions, f"the class {path}")


def _read_optional(path: Path) -> Any:
    """A stage's JSON output. A pipeline without that stage gets a report without its section."""
    return read_json(path) if path.exists() else {}
