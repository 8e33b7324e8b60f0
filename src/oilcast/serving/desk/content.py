"""The content of the desk's panels and of its workbook, for one view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
from markupsafe import Markup

from oilcast.errors import OilcastError
from oilcast.reporting.export import to_workbook
from oilcast.reporting.page import Notes, Section, Tiles, render_sections
from oilcast.reporting.sections.comparison import ResultComparison
from oilcast.reporting.sections.outlook import build_forecast_sheets
from oilcast.reporting.tables import drop_display_columns
from oilcast.results import Result, Table
from oilcast.risk.book.history import BookHistory
from oilcast.risk.book.position import Book
from oilcast.risk.book.store import BookStore
from oilcast.risk.book.table import to_record
from oilcast.runtime.console import track_progress
from oilcast.services.book.request import LoadedRequest, read_book
from oilcast.services.report.page import Report
from oilcast.serving.desk.panels import ALL_CHANGES, BOOK_PANELS, BookPanel, Panel
from oilcast.serving.desk.view import View, split_texts
from oilcast.serving.pool import FileRevision, ServingState, get_file_revision

CHANGE_NAMES = {"scenario": "the price scenario", "shift": "the shift", "trades": "trial trades"}


@dataclass(frozen=True)
class DeskContent:
    state: ServingState
    view: View

    @property
    def store(self) -> BookStore:
        return BookStore(self.state.context.require_workspace())

    @cached_property
    def book(self) -> Book:
        book = self.store.read_book(self.view.book, self.view.revision)
        return replace(book, name=self.view.describe_book(with_trades=False))

    @cached_property
    def trial_book(self) -> Book:
        trades = self.view.list_trades()
        return read_book(self.state.valid_context, trades) if trades else Book(())

    @cached_property
    def report(self) -> Report:
        workspace, date = self.store.workspace, self.view.date
        revision = get_file_revision([*workspace.outputs.rglob("*"), *workspace.ledger.glob("*")])
        return self.state.results.get_or_compute(
            ("report", date, revision), lambda: Report.from_context(self.state.valid_context, as_of=date)
        )

    @cached_property
    def history_revision(self) -> FileRevision:
        """Empty if the daily job has not recorded the book."""
        if self.view.book not in self.store.list_names():
            return frozenset()
        return get_file_revision(BookHistory(self.store.workspace, self.view.book).directory.glob("*"))

    def is_computed(self, panel: Panel) -> bool:
        is_requested = not panel.is_on_request or panel.name in self.view.run.split()
        return is_requested and bool(self.history_revision or not panel.needs_history)

    def render_panel(self, name: str) -> Markup:
        if name == "outlook":
            remarks = self._describe_unused_changes(["scenario"])
            return (
                render_sections([Section("", [[Notes(remarks)]])] if remarks else [])
                + self._render_outlook()[0]
            )
        if name == "models":
            remark = Section("", [], "These backtests cover all dates, and follow no book or scenario.")
            sections = replace(self, view=View()).report.evidence_sections
            return Markup().join([render_sections([remark]), *sections])
        return render_sections([self._build_section(BOOK_PANELS[name])])

    def build_workbook(self) -> bytes:
        """Every page's figures. A panel that fails is named, with the cause, in the sheet `notes`."""
        inputs = self.view.describe_inputs(self.state.context.params.book.currency)
        figures, notes, sheets = (
            [],
            [("workbook", inputs), *(("server", text) for text in self.state.errors)],
            {},
        )
        panels = [panel for panel in BOOK_PANELS.values() if self.view.book and self.is_computed(panel)]
        if self.view.book:
            sheets["book"] = pd.DataFrame(map(to_record, self._add_trial_trades().positions))
        for panel in track_progress(panels, "Sheets", len(panels)):
            try:
                section = self._build_section(panel)
            except OilcastError as error:
                notes.append((panel.title, f"Not computed: {error}"))
                continue
            notes.append((panel.title, section.inputs))
            for block in (block for row in section.rows for block in row):
                if isinstance(block, Table):
                    name = block.name if block.name.startswith(panel.name) else f"{panel.name} {block.name}"
                    rows = drop_display_columns(block.rows)
                    sheets[name] = rows.assign(currency=block.unit) if block.unit else rows
                    notes += [(panel.title, block.caption)] if block.caption else []
                elif isinstance(block, Tiles):
                    figures += [
                        (panel.title, tile.label, tile.value, tile.unit, tile.before) for tile in block.tiles
                    ]
                elif isinstance(block, Notes):
                    notes += [(panel.title, text) for text in (*block.warnings, *block.remarks)]
        sheets |= {
            f"forecast {name}": rows
            for name, rows in build_forecast_sheets(self._render_outlook()[1]).items()
        }
        notes += [("Outlook", note) for forecast in self.report.forecasts.values() for note in forecast.notes]
        if boards := [backtests.leaderboard for backtests in self.report.evidence.values()]:
            sheets["leaderboard"] = pd.concat(boards, ignore_index=True)
        summary = pd.DataFrame(figures, columns=["section", "figure", "value", "unit", "comparison"])
        front = {"summary": summary} if figures else {}
        return to_workbook(
            {
                **front,
                "notes": pd.DataFrame(dict.fromkeys(notes).keys(), columns=["section", "note"]),
                **sheets,
            }
        )

    def _render_outlook(self) -> tuple[Markup, pd.DataFrame]:
        report, scenarios = self.report, tuple(split_texts(self.view.scenario))
        return self.state.results.get_or_compute(
            (report, scenarios), lambda: report.render_outlook(scenarios)
        )

    def _build_section(self, panel: BookPanel) -> Section:
        changes = [name for name in panel.changes if getattr(self.view, name).strip()]
        result = self._compute_result(panel, changes)
        before = self._compute_result(panel, []) if changes and panel.is_compared else None
        return panel.build_section(
            ResultComparison(result, before, self._describe_unused_changes(panel.changes))
        )

    def _compute_result(self, panel: BookPanel, changes: Sequence[str]) -> Result:
        view, state = self.view, self.state
        book = self._add_trial_trades() if "trades" in changes else self.book
        scenarios, shifts = (
            tuple(split_texts(getattr(view, name))) if name in changes else ()
            for name in ("scenario", "shift")
        )
        arguments = (book, view.date, view.currency, scenarios, shifts)
        request = LoadedRequest(state.valid_context, *arguments, tasks=state.tasks)
        key = (panel.name, arguments, self.history_revision, *(getattr(view, name) for name in panel.options))
        return state.results.get_or_compute(key, lambda: panel.compute(request, view))

    def _add_trial_trades(self) -> Book:
        last_row = self.book.positions[-1].row
        trades = (replace(trade, row=last_row + trade.row) for trade in self.trial_book.positions)
        return replace(self.book, positions=(*self.book.positions, *trades), name=self.view.describe_book())

    def _describe_unused_changes(self, used_changes: Sequence[str]) -> list[str]:
        names = [
            CHANGE_NAMES[name]
            for name in ALL_CHANGES
            if name not in used_changes and getattr(self.view, name)
        ]
        return [f"This section does not include {' or '.join(names)}."] if names else []
