"""The report's sections on one task's backtest: the ranking, its history, calibration and VaR."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from oilcast.evaluation import breakdown
from oilcast.evaluation.leaderboard import AlignedForecasts
from oilcast.evaluation.risk_backtests import BASEL_DAYS
from oilcast.params import BENCHMARKS
from oilcast.reporting import plots
from oilcast.reporting.page import Block, Paragraphs, Section
from oilcast.reporting.summaries import (
    SIGNIFICANCE,
    describe_skill_sources,
    summarize_leaderboard,
    summarize_risk_backtest,
)
from oilcast.reporting.tables import format_count, format_horizon, style_cells
from oilcast.reporting.views import MODEL, VIEWS, VIEWS_WITHOUT_UNIT
from oilcast.results import Column, Table

MAX_PLOTTED_MODELS = 6
SKILL_SHADE_THRESHOLDS = [0.005, 0.02, 0.05]
LEADERBOARD_CAPTION = (
    "CRPS is the error of the whole distribution; lower is better. “vs” is the share of a benchmark's CRPS "
    "that is saved, coloured where it is significant. p is the test of beating garch. The best set contains "
    "the best model with 90% confidence; it is a joint test, so it can differ from p in a close case. "
    "The last columns show how often ranges contained the outcome."
)
# By view: the title and the caption.
DETAIL_VIEWS = {
    "tests": (
        "Tests and intervals",
        "95% block-bootstrap intervals on skill, and one-sided Diebold-Mariano tests with Holm's correction.",
    ),
    "point": (
        "Errors of the mean",
        "MSE is in the square of the unit. “R2 vs last” is the R2 against no change; p tests it.",
    ),
    "direction": ("Direction", "Predicted by the mean. p is the Pesaran-Timmermann test, uncorrected."),
    "ranges": ("Ranges and tails", "The PIT gap is the PIT's largest distance from uniform."),
    "volatility": ("Size of moves", "Errors of the expected absolute return, in percent. Lower is better."),
    "extremes": ("Without the largest moves", "Their share of each score, and the score without them."),
}


class BacktestRecord:
    """One task: `boards` is its leaderboard at all horizons, and `aligned` one horizon's forecasts.

    `model` is highlighted, and its ranges and VaR are shown in detail.
    """

    def __init__(self, boards: pd.DataFrame, aligned: AlignedForecasts, model: str, unit: str) -> None:
        self.boards, self.aligned, self.model, self.unit = boards, aligned, model, unit
        self.market, self.sampling, horizon = aligned.key.values()
        self.board = boards[boards["horizon"] == horizon]
        self.horizon_label = format_horizon(self.sampling, horizon)
        self.benchmark = aligned.benchmark
        self.risk_tests = breakdown.backtest_all_risk(aligned)
        self.model_risk_tests = self.risk_tests[self.risk_tests["model"] == model]
        self.plotted_models = list(dict.fromkeys([model, *self.board["model"]]))[:MAX_PLOTTED_MODELS]

    def build_sections(self, descriptions: Mapping[str, str], caveats: Sequence[str]) -> list[Section]:
        """`descriptions` says what each model is. `caveats` are added to the verdict as warnings."""
        aligned, models, best = self.aligned, self.plotted_models, self.board.iloc[0]
        table = aligned.tables[self.model]
        sample = (
            f"Every model is scored on the same {format_count(best['outcomes'], 'forecast')} "
            f"{self.horizon_label}, for {best['first']} to {best['last']}, with same-day prices."
        )
        model_table = pd.DataFrame(
            {"model": self.board["model"], "description": self.board["model"].map(descriptions)}
        )
        overview: list[Block] = [
            Paragraphs(f"The backtest's verdict, {self.horizon_label}", self._list_verdicts(), caveats),
            Table(
                "models",
                "The models",
                model_table,
                [MODEL, Column("description", "description")],
                styles=self._get_model_styles(model_table),
            ),
        ]
        history: list[Block] = [plots.build_outcome_chart(table, self.unit)]
        if self.benchmark and len(models) > 1:
            history.append(plots.build_skill_chart(aligned, models, self.benchmark))
        calibration = [
            plots.build_calibration_chart(aligned, models),
            plots.build_pit_chart(aligned, self.model),
        ]
        risk_rows = [[plots.build_var_chart(table, self.unit)], *self._build_risk_tables()]
        rise_scores = {name: aligned.row_scores[name]["probability_up"] for name in models[:3]}
        moves = [
            plots.build_volatility_chart(aligned, self.model),
            plots.build_roc_chart(
                "Predicting a rise (ROC)", aligned.row_scores[self.model]["change"], rise_scores
            ),
        ]
        sections = [
            Section("Which model is best", [overview, *self._build_leaderboards()], sample),
            Section("Track record", [history, *self._build_period_tables()]),
            Section("Do the ranges hold", [calibration]),
            Section("Does the VaR hold", risk_rows, summarize_risk_backtest(self.model_risk_tests)),
            Section("Size and direction of moves", [moves]),
        ]
        return [replace(section, market=self.market, sampling=self.sampling) for section in sections]

    def _list_verdicts(self) -> list[str]:
        lines, best = summarize_leaderboard(self.board), self.board.iloc[0]
        if self.benchmark and best[f"p_better_{self.benchmark}"] < SIGNIFICANCE:
            skills = breakdown.decompose_skill(self.aligned, best["model"], self.benchmark)
            lines.insert(2, describe_skill_sources(best["model"], self.benchmark, *skills))
        has_lead = self.model == best["model"] and (
            self.benchmark in (None, self.model) or best[f"p_better_{self.benchmark}"] < SIGNIFICANCE
        )
        if not has_lead:
            lines.append(
                f"This verdict covers one horizon. {self.model} makes the forecasts, for the reason that is "
                "given under their chart."
            )
        return [*lines, summarize_risk_backtest(self.model_risk_tests)]

    def _build_leaderboards(self) -> list[list[Table]]:
        rows = [
            [self._build_view(self.board, "leaderboard", "Leaderboard", LEADERBOARD_CAPTION, collapsed=False)]
        ]
        if self.benchmark:
            labels = [format_horizon(self.sampling, horizon) for horizon in self.boards["horizon"]]
            rows.append([self._build_skill_table(self.boards.assign(period=labels), "by horizon")])
        details = []
        for horizon in sorted(set(self.boards["horizon"]))[1:]:
            board = self.boards[self.boards["horizon"] == horizon]
            title = f"Leaderboard, {format_horizon(self.sampling, horizon)}"
            caption = " ".join(summarize_leaderboard(board))
            details.append(self._build_view(board, "leaderboard", title, caption))
        details += [self._build_view(self.board, view, *options) for view, options in DETAIL_VIEWS.items()]
        return [*rows, details]

    def _build_view(
        self, board: pd.DataFrame, view: str, title: str, caption: str, collapsed: bool = True
    ) -> Table:
        styles = self._get_model_styles(board)
        for name in self.aligned.get_model_indices(BENCHMARKS):
            for side, style in (("better", "good"), ("worse", "bad")):
                styles |= style_cells(board[f"p_{side}_{name}"] < SIGNIFICANCE, f"crps_skill_{name}", style)
        rows = board[[column.name for column in VIEWS[view] if column.name in board]]
        unit = "" if view in VIEWS_WITHOUT_UNIT else self.unit
        return Table(view, title, rows, VIEWS[view], caption, unit=unit, styles=styles, collapsed=collapsed)

    def _get_model_styles(self, table: pd.DataFrame) -> dict[tuple[int, str], str]:
        return style_cells(table["model"] == self.model, "model", "selected")

    def _build_skill_table(self, scores: pd.DataFrame, title: str, caption: str = "") -> Table:
        """Skill by model and period, shaded by its size."""
        outcome_counts = scores.groupby("period", sort=False)["outcomes"].first()
        skill = scores.pivot(index="model", columns="period", values=f"crps_skill_{self.benchmark}").reindex(
            index=[name for name in self.board["model"] if name != self.benchmark],
            columns=outcome_counts.index,
        )
        shades = np.digitize(skill.abs().fillna(0), SKILL_SHADE_THRESHOLDS)
        table = skill.reset_index()
        styles = self._get_model_styles(table)
        for row, column in np.argwhere(shades).tolist():
            direction = "up" if skill.to_numpy()[row, column] > 0 else "down"
            styles[row, skill.columns[column]] = f"{direction}{shades[row, column]}"
        columns = [MODEL]
        columns += [
            Column(str(period), f"{period}\nn = {count:,}", "gain")
            for period, count in outcome_counts.items()
        ]
        return Table(
            "skill", f"CRPS saved against {self.benchmark}, {title}", table, columns, caption, styles=styles
        )

    def _build_period_tables(self) -> list[list[Block]]:
        if not self.benchmark:
            return []
        caption = "The most volatile tenth is selected by the models' forecasts, not by the outcomes."
        years = breakdown.score_by_year(self.aligned, directions=False)
        crises = breakdown.score_stress_periods(self.aligned, directions=False)
        return [
            [self._build_skill_table(years, "by year")],
            [self._build_skill_table(crises, "under stress", caption)],
        ]

    def _build_risk_tables(self) -> list[list[Block]]:
        caption = (
            f"On {self.model_risk_tests['outcomes'].iloc[0]:,} non-overlapping outcomes. Kupiec tests "
            "the number of exceedances, Christoffersen also their clustering, and “p ES” their depth. "
            "“p Holm” is a row's lowest p, corrected for all of the model's tests. A lower FZ loss is better."
        )
        if self.risk_tests["basel"].notna().any():
            caption += f" The Basel light covers the last {BASEL_DAYS} days."
        tables: list[list[Block]] = []
        for tests, title, columns, collapsed in (
            (self.model_risk_tests, f"Backtests of {self.model}", VIEWS["risk"][1:], False),
            (self.risk_tests, "Backtests of all models", VIEWS["risk"], True),
        ):
            styles = style_cells(tests["p_holm"] < SIGNIFICANCE, "p_holm", "bad")
            styles |= {(index, "basel"): zone for index, zone in enumerate(tests["basel"]) if pd.notna(zone)}
            tables.append([Table("risk", title, tests, columns, caption, styles=styles, collapsed=collapsed)])
        return tables
