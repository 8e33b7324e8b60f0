"""Comparisons of the workspace's backtests and of forecasts made elsewhere, one market at a time."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.evaluation import breakdown
from oilcast.evaluation.leaderboard import (
    COMPARISON_KEY,
    AlignedForecasts,
    iter_aligned_forecasts,
    rank_models,
)
from oilcast.evaluation.partial import has_partial_forecasts, rank_partial_models
from oilcast.evaluation.stored_backtests import list_fit_failures
from oilcast.evaluation.submitted import attach_outcomes, list_matching_targets, read_submitted
from oilcast.features.builder import build_history
from oilcast.features.history import History
from oilcast.models.base import Model
from oilcast.notes import Note
from oilcast.params import BENCHMARKS
from oilcast.reporting.summaries import list_averaging_caveats
from oilcast.reporting.tables import join_names

BREAKDOWNS: dict[str, Callable[[AlignedForecasts], pd.DataFrame]] = {
    "years": breakdown.score_by_year,
    "stress": breakdown.score_stress_periods,
    "risk": breakdown.backtest_all_risk,
}
PARTIAL_VIEWS = ("leaderboard", "point")
DEFAULT_MODELS = (*BENCHMARKS, "ensemble")
FORECAST_KEY = [*COMPARISON_KEY, "origin"]


@dataclass(frozen=True)
class Selection:
    """The rows to compare. None selects all."""

    market: str | None = None
    sampling: str | None = None
    horizons: Sequence[int] | None = None
    start: dt.date | None = None
    end: dt.date | None = None

    def filter_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        mask = table["target"].between(
            np.datetime64(self.start or dt.date.min), np.datetime64(self.end or dt.date.max)
        )
        if self.sampling:
            mask &= table["sampling"] == self.sampling
        return table[mask & table["horizon"].isin(self.horizons) if self.horizons else mask]

    def filter_markets(self, markets: Sequence[str]) -> Sequence[str]:
        if self.market and self.market not in markets:
            raise OilcastError(
                f"There are no forecasts of market={self.market!r}. {suggest_name(self.market, markets)}"
            )
        return [self.market] if self.market else markets


@dataclass
class ComparisonResult:
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[Note] = field(default_factory=list)
    data_ends: dict[str, dt.date] = field(default_factory=dict)  # by market

    def record_history(self, history: History) -> None:
        self.data_ends[history.market] = history.dates[-1].item()
        self.add_notes(
            "averages_only", history.market, *list_averaging_caveats(history.market, history.frequency)
        )

    def add_notes(self, code: str, market: str, *texts: str) -> None:
        self.notes += [
            Note(code, market, "info" if code == "reference_models" else "warning", text) for text in texts
        ]


def compare_models(
    context: Context,
    sources: Sequence[Path | pd.DataFrame],
    selection: Selection,
    view: str = "leaderboard",
    alone: bool = False,
    models: Sequence[str | type[Model]] = (),
) -> ComparisonResult:
    """With `sources`, only their tasks and horizons; `models` then forecast from their origins.

    `alone` uses neither the workspace's models nor its data.
    """
    if not sources and (alone or models or context.data is not None):
        raise OilcastError(
            "--alone, --model and --data need the forecast tables to compare: `oilcast compare FILE...`. "
            "`oilcast backtest --out FILE` writes one."
        )
    if alone and (models or context.data is not None):
        raise OilcastError(
            "--alone compares the files only with each other, so it excludes --model and --data."
        )
    result, parts = ComparisonResult(), []
    if sources:
        tables = _iter_submitted_tables(context, sources, selection, alone, models, result)
    else:
        tables = _iter_stored_tables(context, selection, result)
    for table in tables:
        outcome_counts = table[[*COMPARISON_KEY, "actual"]].dropna().groupby(COMPARISON_KEY).size()
        for aligned in iter_aligned_forecasts(table):
            parts.append(_score_view(aligned, view))
            key = tuple(aligned.key.values())
            if omitted := outcome_counts.pop(key) - len(aligned.shared) * len(aligned.tables):
                text = f"{omitted:,} forecasts are left out, as not all models made them."
                result.add_notes("forecasts_omitted", key[0], f"{_format_key(key)}: {text}")
        for key in outcome_counts.index:
            result.add_notes("no_common_date", key[0], f"{_format_key(key)}: the models share no date.")
    if not parts:
        advice = "Check --sampling, --horizon, --start and --end, and that some outcomes are known."
        raise OilcastError(" ".join(["There is nothing to compare.", *result.notes, advice]))
    result.table = pd.concat(parts, ignore_index=True)
    return result


def _score_view(aligned: AlignedForecasts, view: str) -> pd.DataFrame:
    if not has_partial_forecasts(aligned):
        return BREAKDOWNS.get(view, rank_models)(aligned)
    if view not in PARTIAL_VIEWS:
        raise OilcastError(
            f"--show {view} needs all 105 quantiles, and a table has only points or a few. "
            f"Use --show {join_names(PARTIAL_VIEWS, 'or')}."
        )
    return rank_partial_models(aligned)


def _iter_stored_tables(
    context: Context, selection: Selection, result: ComparisonResult
) -> Iterator[pd.DataFrame]:
    outputs = Outputs(context.require_workspace())
    fits = outputs.read_fits()
    for market in selection.filter_markets(outputs.list_markets()):
        result.add_notes("fit_failed", market, *list_fit_failures(fits, market))
        result.record_history(outputs.read_history(market))
        if len(table := outputs.read_backtests(market, horizons=selection.horizons)):
            yield selection.filter_rows(table)


def _iter_submitted_tables(
    context: Context,
    sources: Sequence[Path | pd.DataFrame],
    selection: Selection,
    alone: bool,
    models: Sequence[str | type[Model]],
    result: ComparisonResult,
) -> Iterator[pd.DataFrame]:
    has_data = not alone and (context.workspace is not None or context.data is not None)
    submitted = _read_sources(sources)
    for market in selection.filter_markets(list(submitted)):
        history = _build_price_history(context, market) if has_data and market in context.snapshot else None
        rows = attach_outcomes(submitted[market], history)
        if history is None:
            result.data_ends[market] = (
                rows["target"].where(rows["actual"].notna(), rows["origin"]).max().date()
            )
            text = f"The outcomes of {market} are the tables' own: they were checked only against each other."
            result.add_notes("unverified_outcomes", market, text)
            yield selection.filter_rows(rows)
            continue
        result.record_history(history)
        rows = selection.filter_rows(rows).dropna(subset="actual")
        if rows.empty:
            continue
        references = None if models else _read_matching_backtests(context, rows, result)
        if references is None:
            references = _forecast_from_origins(context, rows, models or DEFAULT_MODELS)
            result.add_notes(
                "reference_models",
                market,
                f"{join_names(references['model'].unique())} forecast {market} from the tables' origins, "
                "with their settings in params.yaml and the fit of the January before.",
            )
        is_taken = rows["model"].isin(references["model"].unique())
        suffixes = " (file " + submitted[market]["file_number"].astype(str) + ")"
        yield pd.concat(
            [references, rows.assign(model=rows["model"].mask(is_taken, rows["model"] + suffixes))]
        )


def _read_sources(sources: Sequence[Path | pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows by market. A model that repeats an earlier file's forecasts gets its file's number."""
    tables, seen = [], set[tuple[Any, ...]]()
    for number, source in enumerate(sources, start=1):
        table = read_submitted(source, f"table {number}")
        keys = set(
            table[["model", "market", "sampling", "origin", "target"]].itertuples(index=False, name=None)
        )
        is_taken = table["model"].isin({key[0] for key in keys & seen})
        names = table["model"].mask(is_taken, table["model"] + f" (file {number})")
        tables.append(
            pd.concat([table.assign(model=names), pd.Series(number, table.index, name="file_number")], axis=1)
        )
        seen |= keys
    return dict(list(pd.concat(tables, ignore_index=True).groupby("market", sort=False)))


def _build_price_history(context: Context, market: str) -> History:
    return build_history(
        market, context.snapshot, {market: context.params.get_series(market)}, context.params.features
    )


def _read_matching_backtests(
    context: Context, rows: pd.DataFrame, result: ComparisonResult
) -> pd.DataFrame | None:
    """The stored backtests of the rows' tasks and horizons, if they cover at least half of the rows."""
    if context.workspace is None or context.data is not None:
        return None
    outputs, market = Outputs(context.workspace), rows["market"].iloc[0]
    if not all(outputs.get_backtest_directory(name).exists() for name in context.params.models):
        return None
    stored = outputs.read_backtests(market)
    if stored.empty or _match_keys(rows, stored, FORECAST_KEY).mean() < 0.5:
        return None
    result.add_notes("fit_failed", market, *list_fit_failures(outputs.read_fits(), market))
    return stored[_match_keys(stored, rows, COMPARISON_KEY)]


def _match_keys(table: pd.DataFrame, other: pd.DataFrame, key: list[str]) -> np.ndarray:
    return pd.MultiIndex.from_frame(table[key]).isin(pd.MultiIndex.from_frame(other[key]).unique())


def _forecast_from_origins(
    context: Context, rows: pd.DataFrame, models: Sequence[str | type[Model]]
) -> pd.DataFrame:
    """Each model's walk-forward forecasts of the rows' targets, from the rows' origins."""
    from oilcast.backtesting.walk_forward import WalkForward, get_first_fit_year
    from oilcast.forecasting.specification import ModelSpec

    market, tables = rows["market"].iloc[0], []
    for model in dict.fromkeys([*BENCHMARKS, *models]):
        model_spec = ModelSpec.from_params(model, market, context.snapshot, context.params)
        history = model_spec.build_history(context.snapshot)
        unique_rows = rows[rows["origin"].dt.year >= get_first_fit_year(history)].drop_duplicates(
            FORECAST_KEY
        )
        if unique_rows.empty:
            raise OilcastError(
                f"{market} can be backtested from {get_first_fit_year(history)}, after every origin. "
                "Add older prices, or compare the files with --alone."
            )
        targets = [
            list_matching_targets(group, history, sampling)
            for sampling, group in unique_rows.groupby("sampling")
        ]
        tables.append(
            WalkForward(model_spec, history, context.cache).forecast(pd.concat(targets, ignore_index=True))
        )
    return pd.concat(tables, ignore_index=True)


def _format_key(key: tuple[Any, ...]) -> str:
    return "{} {}, horizon {}".format(*key)
