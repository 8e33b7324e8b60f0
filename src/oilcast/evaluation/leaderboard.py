"""Model rankings: always on common dates, and always with skill against the benchmarks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.evaluation import significance
from oilcast.evaluation.direction import run_pesaran_timmermann_test
from oilcast.evaluation.metrics import LOSSES, compute_row_scores, summarize_scores
from oilcast.forecasting.table import TASK_COLUMNS
from oilcast.markets.periods import SAMPLINGS, to_days
from oilcast.params import BENCHMARKS

COMPARISON_KEY = [*TASK_COLUMNS, "horizon"]
MIN_OUTCOMES = 30  # non-overlapping; with fewer, the tests' size is well above the nominal level
COUNT_COLUMNS = ["outcomes", "true_up", "false_up", "false_down", "true_down"]


def align_outcomes(table: pd.DataFrame) -> pd.DataFrame:
    """The sorted rows with a known outcome that every model of their task and horizon forecast."""
    keys = table[[*COMPARISON_KEY, "model", "origin", "target"]].reset_index(drop=True)
    keys = keys.assign(
        market=pd.factorize(keys["market"])[0],
        sampling=pd.Index(SAMPLINGS).get_indexer(pd.Index(keys["sampling"])),
        model=pd.factorize(keys["model"])[0],
    )[table["actual"].notna().to_numpy()]
    if (duplicated := keys.duplicated()).any():
        row = table.iloc[int(keys.index[duplicated][0])]
        raise OilcastError(
            f"model={row['model']} has two forecasts of {row['market']} for origin={str(row['origin'])[:10]} "
            f"and horizon={row['horizon']}. Give each model a unique name."
        )
    model_counts = keys.groupby(COMPARISON_KEY)["model"].transform("nunique")
    forecast_counts = keys.groupby([*COMPARISON_KEY, "origin", "target"])["model"].transform("size")
    common = keys[forecast_counts == model_counts]
    return table.take(common.sort_values(list(keys.columns)).index.to_numpy()).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class AlignedForecasts:
    """Each model's forecasts of the same outcomes of one task and horizon."""

    tables: Mapping[str, pd.DataFrame]

    @cached_property
    def shared(self) -> pd.DataFrame:
        """The first table, for the columns in which all agree."""
        return next(iter(self.tables.values()))

    @cached_property
    def key(self) -> dict[str, Any]:
        return {name: self.shared[name].iloc[0] for name in COMPARISON_KEY}

    @property
    def benchmark(self) -> str | None:
        """`garch` if it is present, else `no_change` if that is."""
        return next((name for name in ("garch", "no_change") if name in self.tables), None)

    @cached_property
    def targets(self) -> np.ndarray:
        return to_days(self.shared["target"])

    @cached_property
    def row_scores(self) -> dict[str, dict[str, np.ndarray]]:
        return {model: compute_row_scores(table) for model, table in self.tables.items()}

    def stack_scores(self, name: str) -> np.ndarray:
        """One of the row scores, with a column for each model."""
        return np.stack([scores[name] for scores in self.row_scores.values()], axis=1)

    def compute_scores(
        self, selection: np.ndarray | slice, benchmarks: Sequence[str], directions: bool = True
    ) -> dict[str, Any]:
        """Columns of scores over the selected rows. A skill is 1 - loss / the benchmark's loss."""
        summaries = [
            summarize_scores({name: values[selection] for name, values in scores.items()}, directions)
            for scores in self.row_scores.values()
        ]
        columns = {name: np.array([summary[name] for summary in summaries]) for name in summaries[0]}
        columns |= {name: columns[name].astype(int) for name in COUNT_COLUMNS if name in columns}
        for name, index in self.get_model_indices(benchmarks).items():
            columns |= {f"{loss}_skill_{name}": compute_skill(columns[loss], index) for loss in LOSSES}
            columns[f"qlike_gain_{name}"] = columns["qlike"][index] - columns["qlike"]
        return self.describe_rows(selection) | columns

    def describe_rows(self, selection: np.ndarray | slice) -> dict[str, Any]:
        """The columns that identify a leaderboard's rows: task, horizon, model, first and last target."""
        targets = self.targets[selection]
        return {
            **self.key,
            "model": list(self.tables),
            "first": str(targets.min()),
            "last": str(targets.max()),
        }

    def get_model_indices(self, models: Sequence[str]) -> dict[str, int]:
        """The column of `stack_scores` for each of `models` that is present."""
        return {name: list(self.tables).index(name) for name in models if name in self.tables}


def iter_aligned_forecasts(table: pd.DataFrame) -> Iterator[AlignedForecasts]:
    for _, rows in align_outcomes(table).groupby(COMPARISON_KEY, sort=False):
        yield AlignedForecasts({str(model): part for model, part in rows.groupby("model", sort=False)})


def leaderboard(table: pd.DataFrame, benchmarks: Sequence[str] = BENCHMARKS) -> pd.DataFrame:
    """Scores, skills and tests for each task, horizon and model of a forecast table, lowest CRPS first."""
    boards = [rank_models(aligned, benchmarks) for aligned in iter_aligned_forecasts(table)]
    if not boards:
        raise OilcastError("The models in `table` share no date with a known outcome in the column `actual`.")
    return pd.concat(boards, ignore_index=True)


def rank_models(aligned: AlignedForecasts, benchmarks: Sequence[str] = BENCHMARKS) -> pd.DataFrame:
    columns = aligned.compute_scores(slice(None), benchmarks)
    columns |= _run_significance_tests(aligned, benchmarks) | _score_without_extremes(aligned, benchmarks)
    return sort_leaderboard(pd.DataFrame(columns), "crps")


def sort_leaderboard(board: pd.DataFrame, loss: str) -> pd.DataFrame:
    board = board.sort_values(loss, kind="stable", ignore_index=True)
    board.insert(len(COMPARISON_KEY), "rank", np.arange(len(board)) + 1)
    return board


def compare_with_benchmark(
    losses: np.ndarray, benchmark_index: int, overlap: int, alternative: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's Diebold-Mariano statistic against one column, and its Holm-corrected p-value."""
    results = np.array(
        [
            significance.run_diebold_mariano_test(column, losses[:, benchmark_index], overlap, alternative)
            for column in losses.T
        ]
    )
    results[benchmark_index] = np.nan
    return results[:, 0], significance.adjust_pvalues(results[:, 1])


def compute_skill(losses: np.ndarray, benchmark_index: int) -> np.ndarray:
    return 1 - losses / (losses[benchmark_index] or np.nan)


def _run_significance_tests(aligned: AlignedForecasts, benchmarks: Sequence[str]) -> dict[str, Any]:
    """One-sided p-values against each benchmark, the model confidence set and intervals on skill."""
    overlap = significance.count_overlap(aligned.shared)
    row_indices = significance.select_nonoverlapping_rows(aligned.shared)
    losses, squared_errors = aligned.stack_scores("crps"), aligned.stack_scores("error") ** 2
    means = significance.bootstrap_means(losses, overlap)
    direction_pvalues = [
        run_pesaran_timmermann_test(scores["change"][row_indices], scores["predicted_change"][row_indices])
        for scores in aligned.row_scores.values()
    ]
    columns = {
        "p_best": significance.compute_confidence_set(losses, means),
        "p_direction": np.array(direction_pvalues),
    }
    for name, index in aligned.get_model_indices(benchmarks).items():
        columns[f"crps_low_{name}"], columns[f"crps_high_{name}"] = significance.compute_skill_interval(
            means, index
        )
        for label, loss, values, alternative in (
            ("better", "crps", losses, "less"),
            ("worse", "crps", losses, "greater"),
            ("mse", "mse", squared_errors, "less"),
        ):
            statistics, columns[f"p_{label}_{name}"] = compare_with_benchmark(
                values, index, overlap, alternative
            )
            columns[f"dm_{loss}_{name}"] = statistics
    if len(row_indices) < MIN_OUTCOMES:
        columns = {name: np.full(len(values), np.nan) for name, values in columns.items()}
    return {"separate": len(row_indices), **columns}


def _score_without_extremes(aligned: AlignedForecasts, benchmarks: Sequence[str]) -> dict[str, Any]:
    """The weight of the largest moves (one in a thousand, at least two), and the scores without them."""
    magnitudes = np.abs(aligned.stack_scores("change")[:, 0])
    extreme_count = min(max(2, len(magnitudes) // 1000), len(magnitudes) - 1)
    is_extreme = np.zeros(len(magnitudes), dtype=bool)
    is_extreme[np.argsort(-magnitudes, kind="stable")[:extreme_count]] = True
    losses, squared_errors = aligned.stack_scores("crps"), aligned.stack_scores("error") ** 2
    trimmed = losses[~is_extreme].mean(axis=0)
    indices = aligned.get_model_indices(benchmarks)
    with np.errstate(invalid="ignore"):
        return {
            "extreme_dates": " ".join(map(str, aligned.targets[is_extreme])),
            "extreme_share_crps": losses[is_extreme].sum(axis=0) / losses.sum(axis=0),
            "extreme_share_mse": squared_errors[is_extreme].sum(axis=0) / squared_errors.sum(axis=0),
            "trimmed_crps": trimmed,
            "trimmed_rmse": np.sqrt(squared_errors[~is_extreme].mean(axis=0)),
            **{f"trimmed_skill_{name}": compute_skill(trimmed, index) for name, index in indices.items()},
        }
