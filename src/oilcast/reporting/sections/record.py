"""The report's sections on one task's backtest: the ranking, its history, calibration and VaR."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oilcast.evaluation import breakdown
from oilcast.evaluation.leaderboard import AlignedForecasts
from oilcast.params import BENCHMARKS
from oilcast.reporting import plots
from oilcast.reporting.page import Block, Paragraphs, Section
from oilcast.reporting.summaries import (
    SIGNIFICANCE,
    describe_skill_sources,
    format_count,
    summarize_leaderboard,
    summarize_risk_backtest,
)
from oilcast.reporting.tables import format_horizon
from oilcast.reporting.views import MODEL, VIEWS
from oilcast.results import Column, Table

MAX_PLOTTED_MODELS = 6
SKILL_SHADE_THRESHOLDS = [0.005, 0.02, 0.05]
LEADERBOARD_CAPTION = (
    "CRPS is the error of the whole distribution; lower is better. “vs” is the share of a benchmark's CRPS "
    "that is saved, coloured where it is significant. p is the test of beating garch. The best set contains "
    "the best model with 90% confidence; it is a joint test, so it can differ from p in a close case. "
    "The last columns show how often ranges contained the outcome."
)
# By view: the title, the caption, and whether it has columns in the price's unit.
DETAIL_VIEWS = {
    "tests": (
        "Tests and intervals",
        "95% block-bootstrap intervals on skill, and one-sided Diebold-Mariano tests with Holm's correction.",
        False,
    ),
    "point": (
        "Errors of the mean",
        "MSE is in the square of the unit. “R2 vs last” is the R2 against no change; p tests it.",
        True,
    ),
    "direction": (
        "Direction",
        "Predicted by the mean. p is the Pesaran-Timmermann test, uncorrected.",
        False,
    ),
    "ranges": ("Ranges and tails", "The PIT gap is the PIT's largest distance from uniform.", True),
    "volatility": (
        "Size of moves",
        "Errors of the expected absolute return, in percent. Lower is better.",
        False,
    ),
    "extremes": ("Without the largest moves", "Their share of each score, and the score without them.", True),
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
        parts: list[tuple[str, str, list[list[Block]]]] = [
            ("Which model is best", sample, [overview, *self._build_leaderboards()]),
            ("Track record", "", [history, *self._build_period_tables()]),
            (
                "Do the ranges hold",
                "",
                [
                    [
                        plots.build_calibration_chart(aligned, models),
                        plots.build_pit_chart(aligned, self.model),
                    ]
                ],
            ),
            (
                "Does the VaR hold",
                summarize_risk_backtest(self.model_risk_tests),
                [[plots.build_var_chart(table, self.unit)], *self._build_risk_tables()],
            ),
            (
                "Size and direction of moves",
                "",
                [
                    [
                        plots.build_volatility_chart(aligned, self.model),
                        plots.build_roc_chart(aligned, models[:3]),
                    ]
                ],
            ),
        ]
        return [Section(title, rows, text, self.market, self.sampling) for title, text, rows in parts]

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

    def _build_leaderboards(self) -> list[list[Block]]:
        rows: list[list[Block]] = [
            [self._build_view(self.board, "leaderboard", "Leaderboard", LEADERBOARD_CAPTION, True, False)]
        ]
        if self.benchmark:
            labels = [format_horizon(self.sampling, horizon) for horizon in self.boards["horizon"]]
            rows.append([self._build_skill_table(self.boards.assign(period=labels), "by horizon")])
        details: list[Block] = []
        for horizon in sorted(set(self.boards["horizon"]))[1:]:
            board = self.boards[self.boards["horizon"] == horizon]
            title = f"Leaderboard, {format_horizon(self.sampling, horizon)}"
            details.append(
                self._build_view(board, "leaderboard", title, " ".join(summarize_leaderboard(board)), True)
            )
        details += [self._build_view(self.board, view, *options) for view, options in DETAIL_VIEWS.items()]
        return [*rows, details]

    def _build_view(
        self, board: pd.DataFrame, view: str, title: str, caption: str, has_unit: bool, collapsed: bool = True
    ) -> Table:
        styles = self._get_model_styles(board)
        for name in self.aligned.get_model_indices(BENCHMARKS):
            for side, style in (("better", "good"), ("worse", "bad")):
                row_indices = np.flatnonzero(board[f"p_{side}_{name}"] < SIGNIFICANCE).tolist()
                styles |= {(index, f"crps_skill_{name}"): style for index in row_indices}
        rows = board[[column.name for column in VIEWS[view] if column.name in board]]
        unit = self.unit if has_unit else ""
        return Table(view, title, rows, VIEWS[view], caption, unit=unit, styles=styles, collapsed=collapsed)

    def _get_model_styles(self, table: pd.DataFrame) -> dict[tuple[int, str], str]:
        return {
            (index, "model"): "selected" for index in np.flatnonzero(table["model"] == self.model).tolist()
        }

    def _build_skill_table(self, scores: pd.DataFrame, title: str, caption: str = "") -> Table:
        """Skill by model and period, shaded by its size."""
        outcome_counts = scores.groupby("period", sort=False)["outcomes"].first()
        skill = scores.pivot(index="model", columns="period", values=f"crps_skill_{self.benchmark}").reindex(
            index=[name for name in self.board["model"] if name != self.benchmark],
            columns=outcome_counts.index,
        )
        shades = np.digitize(skill.abs().fillna(0), SKILL_SHADE_THRESHOLDS)
        table = skill.reset_index()
        styles = self._get_model_styles(table) | {
            (
                row,
                skill.columns[column],
            ): f"{'up' if skill.to_numpy()[row, column] > 0 else 'down'}{shades[row, column]}"
            for row, column in np.argwhere(shades).tolist()
        }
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
        return [
            [self._build_skill_table(breakdown.score_by_year(self.aligned, directions=False), "by year")],
            [
                self._build_skill_table(
                    breakdown.score_stress_periods(self.aligned, directions=False), "under stress", caption
                )
            ],
        ]

    def _build_risk_tables(self) -> list[list[Block]]:
        caption = (
            f"On {self.model_risk_tests['outcomes'].iloc[0]:,} non-overlapping outcomes. Kupiec tests "
            "the number of exceedances, Christoffersen also their clustering, and “p ES” their depth. "
            "“p Holm” is a row's lowest p, corrected for all of the model's tests. A lower FZ loss is better."
        ) + " The Basel light covers the last 250 days." * bool(self.risk_tests["basel"].notna().any())
        tables: list[list[Block]] = []
        for tests, title, columns, collapsed in (
            (self.model_risk_tests, f"Backtests of {self.model}", VIEWS["risk"][1:], False),
            (self.risk_tests, "Backtests of all models", VIEWS["risk"], True),
        ):
            styles = {
                (index, "p_holm"): "bad" for index in np.flatnonzero(tests["p_holm"] < SIGNIFICANCE).tolist()
            }
            styles |= {(index, "basel"): zone for index, zone in enumerate(tests["basel"]) if pd.notna(zone)}
            tables.append([Table("risk", title, tests, columns, caption, styles=styles, collapsed=collapsed)])
        return tables
