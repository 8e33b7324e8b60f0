"""Gathers the report's inputs: the champions' forecasts, the book, and the backtests' evidence."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.evaluation.stored_backtests import StoredBacktests
from oilcast.production.live import LiveOptions, LiveTask
from oilcast.production.monitoring.checks import CheckResult
from oilcast.production.monitoring.ledger import list_ledger_files
from oilcast.reporting.export import to_workbook
from oilcast.reporting.page import Notes, Section, render_page, render_sections
from oilcast.reporting.sections.book import build_risk_section, build_value_section
from oilcast.reporting.sections.budget import build_budget_section
from oilcast.reporting.sections.comparison import ResultComparison
from oilcast.reporting.sections.outlook import build_forecast_sheets
from oilcast.reporting.tables import format_date
from oilcast.risk.book.position import Book
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.services.book.budget import compute_budget
from oilcast.services.book.history import BookResults
from oilcast.services.book.request import LoadedRequest, read_book
from oilcast.services.forecast import ForecastRequest, LiveForecast, compute_forecast
from oilcast.services.monitor import run_monitor
from oilcast.services.report.evidence import (
    RealTimeRecord,
    build_evidence_sections,
    list_evidence,
    load_real_time_records,
)
from oilcast.services.report.outlook import FAN_HORIZONS, build_outlook, forecast_markets
from oilcast.tracking.store import Store

TITLE = "Oil price outlook"
POSITIONS_FILES = ("positions.csv", "positions.xlsx")
EXPERIMENT = "reports"
MAX_ALARMS = 4  # for a market, so that the forecast stays on the first screen


@dataclass(frozen=True, eq=False)
class Report:
    context: Context
    forecasts: Mapping[str, LiveForecast]
    evidence: Mapping[str, StoredBacktests]
    findings: Sequence[CheckResult]  # the monitor's
    as_of: dt.date | None = None

    @classmethod
    def from_context(
        cls, context: Context, findings: Sequence[CheckResult] | None = None, as_of: dt.date | None = None
    ) -> Report:
        """From the present champions. Without `findings`, the monitor runs here.

        With `as_of`, it has no backtests or alarms, since they hold later data.
        """
        evidence = {} if as_of else list_evidence(context)
        if findings is None:
            findings = [] if as_of else _run_monitor(context)
        return cls(context, forecast_markets(context, evidence, as_of), evidence, findings, as_of)

    @property
    def tasks(self) -> list[LiveTask]:
        return [task for forecast in self.forecasts.values() for task in forecast.tasks]

    @property
    def data_ends(self) -> dict[str, str]:
        """The date of each market's last published price, whose age the monitor checks too."""
        return {
            market: format_date(item.table["observed_date"].max()) for market, item in self.forecasts.items()
        }

    def render_html(
        self,
        book: Book | None = None,
        scenarios: Sequence[str] = (),
        with_book: bool = True,
        book_results: BookResults | None = None,
    ) -> str:
        """`book` replaces the workspace's positions file."""
        outlook, table = self.render_outlook(scenarios)
        book_sections = (
            self._build_book_sections(book, scenarios, book_results or BookResults()) if with_book else []
        )
        return render_page(
            TITLE,
            [outlook, *book_sections, *self.evidence_sections],
            data_ends=self.data_ends,
            workbook=to_workbook(build_forecast_sheets(table)),
            cache=self.context.cache,
        )

    @cached_property
    def evidence_sections(self) -> list[Markup]:
        return build_evidence_sections(self.context, self.evidence, self.forecasts, self._real_time_records)

    @cached_property
    def _real_time_records(self) -> dict[str, RealTimeRecord]:
        return load_real_time_records(self.context, self.evidence, self.forecasts)

    def render_outlook(self, scenarios: Sequence[str]) -> tuple[Markup, pd.DataFrame]:
        """Every market's first screen, and the forecasts on it."""
        table = pd.concat([forecast.table for forecast in self.forecasts.values()], ignore_index=True)
        if scenarios:
            request = ForecastRequest(None, None, FAN_HORIZONS, LiveOptions(as_of=self.as_of), scenarios)
            table = compute_forecast(self.context, request, self.tasks).table
        sections = []
        for market, forecast in self.forecasts.items():
            conditional = table[table["market"] == market] if scenarios else None
            evidence, alarms = self.evidence.get(market), self._describe_alarms(market)
            coverage = self._real_time_records.get(market, RealTimeRecord()).coverage_80
            outlook = build_outlook(
                self.context, forecast, evidence, conditional, alarms, coverage, self.as_of
            )
            sections += outlook.build_sections()
        return render_sections(sections), table

    def _build_book_sections(
        self, book: Book | None, scenarios: Sequence[str], results: BookResults
    ) -> list[Section]:
        """An invalid positions file in the workspace is a warning, so that it cannot block the forecasts."""
        try:
            book = book or _read_workspace_book(self.context)
        except OilcastError as error:
            return [Section("The book", [[Notes([str(error)])]])]
        if book is None:
            return []
        request, sections = LoadedRequest(self.context, book, tasks=self.tasks), []
        conditional = replace(request, scenarios=scenarios) if scenarios else request
        for title, compute, build_section in (
            ("The book's value", partial(results.value_book, request), build_value_section),
            ("The book's risk", partial(results.measure_risk, conditional), build_risk_section),
            ("The hedged budget", partial(compute_budget, conditional), build_budget_section),
        ):
            try:
                sections.append(replace(build_section(ResultComparison(compute())), title=title))
            except OilcastError as error:  # a book without future cash flows still has a risk
                sections.append(Section(title, [[Notes([str(error)])]]))
        return sections

    def _describe_alarms(self, market: str) -> list[str]:
        """The market's, and those that belong to no market, such as a driver's failed download."""
        lines = []
        for finding in self.findings:
            name = finding.market
            if finding.status == "alarm" and (name == market or name not in self.forecasts):
                subject = [name, finding.sampling, finding.check]
                subject += [f"at horizon {finding.horizon}"] if finding.horizon else []
                label = " ".join(word for word in subject if word != "all")
                lines.append(f"Alarm of {self.context.today}, {label}: {finding.detail.rstrip('.')}.")
        if len(lines) > MAX_ALARMS:
            lines[MAX_ALARMS - 1 :] = [f"`oilcast monitor` lists {len(lines) - MAX_ALARMS + 1} more alarms."]
        return lines


def save_report(
    context: Context,
    publish: bool = True,
    findings: Sequence[CheckResult] | None = None,
    book_results: BookResults | None = None,
) -> Path:
    """Write outputs/report.html. With `publish`, also log it to MLflow if champions or evidence changed."""
    workspace, report = context.require_workspace(), Report.from_context(context, findings)
    path = Outputs(workspace).report
    write_atomic(path, report.render_html(book_results=book_results))
    if publish:
        _publish_report(Store(workspace), report)
    return path


def _run_monitor(context: Context) -> list[CheckResult]:
    try:
        return run_monitor(context) if list_ledger_files(context.require_workspace()) else []
    except OilcastError as error:
        return [CheckResult("monitor", "alarm", str(error))]


def _read_workspace_book(context: Context) -> Book | None:
    root = context.require_workspace().root
    paths = [path for name in POSITIONS_FILES if (path := root / name).exists()]
    if len(paths) > 1:
        raise OilcastError(f"The workspace has both {' and '.join(POSITIONS_FILES)}. Keep one.")
    return read_book(context, paths[0]) if paths else None


def _publish_report(store: Store, report: Report) -> None:
    """The copy has no book, since a tracking server may have other readers than the workspace."""
    versions = [
        forecast.table[["market", "sampling", "model", "version"]].drop_duplicates().to_numpy().tolist()
        for forecast in report.forecasts.values()
    ]
    key = hash_values(versions, [evidence.identity for evidence in report.evidence.values()])
    if store.find_completed_run_id(EXPERIMENT, key) is None:
        description = "The report, each time the champions or the scored backtests changed."
        name = f"report {max(format_date(item.table['origin'].max()) for item in report.forecasts.values())}"
        run_description = "Open report.html under Artifacts. outputs/report.html has the latest forecast."
        experiment_id = store.get_experiment_id(EXPERIMENT, description)
        run = store.get_or_create_run(experiment_id, key, name, {"kind": "report"}, run_description)
        books = report.context.params.book.tracked  # a limit's alarm quotes the book's figures
        public = replace(report, findings=[check for check in report.findings if check.market not in books])
        store.log_files(run.info.run_id, {"report.html": public.render_html(with_book=False)})
        store.finish_run(run)
