"""Gathers the report's inputs: the champions' forecasts, the book, and the backtests' evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.production.live import LiveModel
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.ledger import list_ledger_files
from oilcast.production.monitoring.monitor import run_checks
from oilcast.production.promotion.evidence import StoredBacktests
from oilcast.reporting.page import Paragraphs, RequestForm, Section, render_page, render_sections
from oilcast.reporting.sections.book import build_budget_section, build_risk_section
from oilcast.reporting.sections.outlook import build_workbook
from oilcast.reporting.tables import format_date
from oilcast.risk.book.position import Book
from oilcast.risk.book.reader import read_positions
from oilcast.risk.budget import compute_budget
from oilcast.risk.var.portfolio import compute_risk
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.services.forecast import ForecastRequest, compute_forecast
from oilcast.services.report.evidence import (
    RealTimeRecord,
    build_evidence_sections,
    list_evidence,
    load_real_time_records,
)
from oilcast.services.report.outlook import FAN_HORIZONS, MarketForecast, build_outlook, forecast_markets
from oilcast.simulation.scenarios import Scenario, parse_scenarios
from oilcast.tracking.store import Store

TITLE = "Oil price outlook"
POSITIONS_FILES = ("positions.csv", "positions.xlsx")
EXPERIMENT = "reports"
MAX_ALARMS = 4  # for a market, so that the forecast stays on the first screen


@dataclass(frozen=True, eq=False)
class Report:
    """The page's inputs. It renders once what no uploaded book or scenario changes."""

    context: Context
    forecasts: Mapping[str, MarketForecast]
    evidence: Mapping[str, StoredBacktests]
    findings: Sequence[CheckResult]  # the monitor's

    @classmethod
    def from_context(cls, context: Context, findings: Sequence[CheckResult] | None = None) -> Report:
        """From the present champions. Without `findings`, the monitor runs here."""
        evidence = list_evidence(context)
        forecasts = forecast_markets(context, evidence)
        return cls(context, forecasts, evidence, _run_monitor(context) if findings is None else findings)

    @property
    def models(self) -> dict[str, LiveModel]:
        return {market: forecast.model for market, forecast in self.forecasts.items()}

    @property
    def data_ends(self) -> dict[str, str]:
        return {market: format_date(item.table["origin"].max()) for market, item in self.forecasts.items()}

    def render_html(
        self,
        positions: Book | None = None,
        scenarios: Sequence[str] = (),
        *,
        form: RequestForm | None = None,
        with_book: bool = True,
    ) -> str:
        """`positions` replaces the workspace's positions file. `form` posts them to the page's URL."""
        parsed_scenarios = parse_scenarios(scenarios)
        outlook, workbook = self._render_outlook(scenarios) if scenarios else self._default_outlook
        sections: list[Section | Markup] = [Section("", [[form]]), outlook] if form else [outlook]
        if positions or scenarios:
            sections += _build_book_sections(self, positions, parsed_scenarios)
        elif with_book:
            sections.append(self._default_book)
        return render_page(
            TITLE,
            [*sections, *self._evidence_sections],
            data_ends=self.data_ends,
            workbook=workbook,
            cache=self.context.cache,
        )

    @cached_property
    def _real_time_records(self) -> dict[str, RealTimeRecord]:
        return load_real_time_records(self.context, self.evidence, self.forecasts)

    @cached_property
    def _evidence_sections(self) -> list[Markup]:
        return build_evidence_sections(self.context, self.evidence, self.forecasts, self._real_time_records)

    @cached_property
    def _default_book(self) -> Markup:
        return render_sections(_build_book_sections(self, None, ()))

    @cached_property
    def _default_outlook(self) -> tuple[Markup, bytes]:
        return self._render_outlook(())

    def _render_outlook(self, scenarios: Sequence[str]) -> tuple[Markup, bytes]:
        """Every market's first screen, and the workbook."""
        table = pd.concat([forecast.table for forecast in self.forecasts.values()], ignore_index=True)
        if scenarios:
            tasks = [task for forecast in self.forecasts.values() for task in forecast.tasks]
            request = ForecastRequest(horizons=FAN_HORIZONS, scenarios=scenarios)
            table = compute_forecast(self.context, request, tasks).table
        sections = []
        for market, forecast in self.forecasts.items():
            conditional = table[table["market"] == market] if scenarios else None
            outlook = build_outlook(self.context, forecast, self.evidence.get(market), conditional)
            record = self._real_time_records.get(market)
            sections += replace(
                outlook,
                warnings=[*self._describe_alarms(market), *outlook.warnings],
                real_time_coverage=record.coverage_80 if record else None,
            ).build_sections()
        return render_sections(sections), build_workbook(table)

    def _describe_alarms(self, market: str) -> list[str]:
        """The market's, and those that belong to no market, such as a driver's failed download."""
        lines = []
        for finding in self.findings:
            name = finding.market
            if finding.status == "alarm" and (name == market or name not in self.forecasts):
                subject = [name, finding.sampling, finding.check]
                subject += [f"at horizon {finding.horizon}"] if finding.horizon else []
                label = " ".join(word for word in subject if word != "all")
                lines.append(f"Alarm, {label}: {finding.detail.rstrip('.')}.")
        if len(lines) > MAX_ALARMS:
            lines[MAX_ALARMS - 1 :] = [f"`oilcast monitor` lists {len(lines) - MAX_ALARMS + 1} more alarms."]
        return lines


def save_report(
    context: Context, publish: bool = True, findings: Sequence[CheckResult] | None = None
) -> Path:
    """Write outputs/report.html. With `publish`, also log it to MLflow if champions or evidence changed."""
    workspace, report = context.require_workspace(), Report.from_context(context, findings)
    path = Outputs(workspace).report
    write_atomic(path, report.render_html())
    if publish:
        _publish_report(Store(workspace), report)
    return path


def _run_monitor(context: Context) -> list[CheckResult]:
    try:
        return run_checks(context) if list_ledger_files(context.require_workspace()) else []
    except OilcastError as error:
        return [CheckResult("monitor", "alarm", str(error))]


def _build_book_sections(
    report: Report, positions: Book | None, scenarios: Sequence[Scenario]
) -> list[Section]:
    """An invalid positions file in the workspace becomes a warning, so that it cannot block the forecasts."""
    if positions is not None:
        return _evaluate_book(report, positions, scenarios, "the uploaded file")
    workspace = report.context.workspace
    paths = [path for name in POSITIONS_FILES if workspace and (path := workspace.root / name).exists()]
    try:
        if len(paths) > 1:
            raise OilcastError(f"The workspace has both {' and '.join(POSITIONS_FILES)}. Keep one.")
        return _evaluate_book(report, read_positions(paths[0]), scenarios, paths[0].name) if paths else []
    except OilcastError as error:
        return [Section("The book's risk", [[Paragraphs("", [], [str(error)])]])]


def _evaluate_book(report: Report, book: Book, scenarios: Sequence[Scenario], source: str) -> list[Section]:
    models, seed = report.models, report.context.params.seed
    risk_section = build_risk_section(compute_risk(models, book, scenarios=scenarios, seed=seed), source)
    try:
        return [
            risk_section,
            build_budget_section(compute_budget(models, book, scenarios=scenarios, seed=seed)),
        ]
    except OilcastError as error:  # a book without future cash flows still has a risk
        return [risk_section, Section("The hedged budget", [], str(error))]


def _publish_report(store: Store, report: Report) -> None:
    """The copy has no book, since a tracking server may have other readers than the workspace."""
    versions = [
        forecast.table[["market", "sampling", "model", "version"]].drop_duplicates().to_numpy().tolist()
        for forecast in report.forecasts.values()
    ]
    key = hash_values(versions, [evidence.identity for evidence in report.evidence.values()])
    if store.find_completed_run_id(EXPERIMENT, key) is None:
        description = "The report, each time the champions or the scored backtests changed."
        name = f"report {max(report.data_ends.values())}"
        run_description = "Open report.html under Artifacts. outputs/report.html has the latest forecast."
        experiment_id = store.get_experiment_id(EXPERIMENT, description)
        run = store.get_or_create_run(experiment_id, key, name, {"kind": "report"}, run_description)
        store.log_files(run.info.run_id, {"report.html": report.render_html(with_book=False)})
        store.finish_run(run)
