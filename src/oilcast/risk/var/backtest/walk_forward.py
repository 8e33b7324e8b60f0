"""The walk-forward backtest of a book's VaR, beside the standard methods."""

import datetime as dt
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from oilcast.backtesting.walk_forward import (
    WalkForward,
    get_cutoff,
    get_default_start,
    get_first_fit_year,
    get_year,
)
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.markets.forward_curve import ForwardCurve
from oilcast.markets.periods import SAMPLINGS
from oilcast.models.levels import LEVELS
from oilcast.notes import Note
from oilcast.risk.measures import validate_confidence
from oilcast.risk.valuation import Legs, MarketState, get_inputs
from oilcast.risk.var.backtest.benchmarks import Benchmarks
from oilcast.risk.var.backtest.joint_scores import compute_energy_score, compute_variogram_score
from oilcast.risk.var.backtest.scores import JOINT_SCORES, summarize_methods
from oilcast.risk.var.exposures import Exposures
from oilcast.risk.var.marks import Marks, mark_past
from oilcast.risk.var.model.factor_model import FactorModel, list_nodes
from oilcast.risk.var.model.past_prices import PastPrices
from oilcast.risk.var.model.replay import add_replay
from oilcast.risk.var.notes import select_modelled_legs
from oilcast.risk.var.portfolio import MAX_HORIZON, validate_horizons
from oilcast.risk.var.results import BookBacktest
from oilcast.runtime.console import track_progress
from oilcast.runtime.executors import Executor, run_parallel
from oilcast.simulation.copula import compute_quantiles, create_generator
from oilcast.simulation.dependence import estimate_dependence, get_days_per_step
from oilcast.simulation.factors import SPOT, FittedModel, Models, find_rows

BOOK_MARKET = "book"
PATH_COUNT = 1024
MIN_SHARED_DATES = 24  # before the first origin, for the historical methods
MAX_CHUNK_LEGS = 20_000  # legs times origins in one calculation


class DatedBook(NamedTuple):
    legs: Legs
    state: MarketState  # on the date from which the legs are held


def backtest_book(
    context: Context,
    models: Models,
    books: Sequence[DatedBook],
    *,
    is_rolled: bool = True,
    horizon: int = 1,
    start: dt.date | None = None,
    end: dt.date | None = None,
    confidence: float = 0.99,
    with_benchmarks: bool = True,
    seed: int = 0,
    executor: Executor = run_parallel,
) -> BookBacktest:
    """Forecast the P&L over `horizon` shared dates, for the targets from `start` to `end`.

    The model specs of `models` are refitted each January. With `is_rolled`, the only book is rolled back in
    time: see `mark_past`. Otherwise each origin has the latest of `books`, which are in time order.
    """
    validate_confidence(confidence)
    validate_horizons([horizon])
    marks, notes = {}, []
    for book_legs, state in books:
        legs, _, book_notes = select_modelled_legs(book_legs, state, models)
        marks[state.date] = Marks.from_inputs(legs, state, get_inputs(legs, state)) if len(legs) else None
        notes += book_notes
    if not (markets := sorted({market for item in marks.values() if item for market in item.legs.markets})):
        raise OilcastError(
            "Every position has settled, so there is no risk to backtest. Add an open position."
        )
    frequency = max((models[market].history.frequency for market in markets), key=SAMPLINGS.index)
    if horizon > (max_steps := int(MAX_HORIZON / get_days_per_step(frequency))):
        raise OilcastError(
            f"horizon={horizon} is out of range for {frequency} prices; expected 1 to {max_steps}."
        )
    snapshot = books[0].state.data.snapshot

    def build_history(model_spec: ModelSpec) -> History:
        history = models[model_spec.market].history
        if history.frequency != frequency:
            return model_spec.build_history(snapshot, frequency)
        return history.slice_rows(history.observed_count)

    def create_walk_forward(model_spec: ModelSpec) -> WalkForward:
        walk_forward = WalkForward(model_spec, histories[model_spec.market], context.cache, executor)
        if not models[model_spec.market].predictor.out_of_sample_means.empty:
            walk_forward.prepare_fits(years)  # a point model's years share earlier fits
        return walk_forward

    def get_models(walks: Mapping[str, WalkForward], year: int) -> Models:
        # Another market's holidays lengthen a daily step.
        days = (horizon + 3 * (frequency == "daily")) * get_days_per_step(frequency)
        return {
            market: add_replay(
                FittedModel(walk.get_predictor(year), histories[market], models[market].unit), days
            )
            for market, walk in walks.items()
        }

    histories = {market: build_history(models[market].predictor.model_spec) for market in markets}
    dates = reduce(np.intersect1d, (history.dates for history in histories.values()))
    origin_indices = _select_origins(histories.values(), dates, horizon, start, end)
    if not is_rolled and not len(origin_indices := origin_indices[dates[origin_indices] >= min(marks)]):
        raise OilcastError(
            f"No {horizon}-day outcome in that period follows the first recorded book, of {min(marks)}."
        )
    years = np.unique(get_year(dates[origin_indices])).tolist()
    walks = {market: create_walk_forward(models[market].predictor.model_spec) for market in markets}
    garch_walks = {
        market: create_walk_forward(ModelSpec.from_params("garch", market, snapshot, context.params))
        for market in (markets if with_benchmarks else ())
    }
    name = "+".join(dict.fromkeys(walk.model_spec.model for walk in walks.values()))
    backtest = _Backtest(name, marks, is_rolled, histories, dates, horizon, seed)

    def run_year(year: int) -> list[pd.DataFrame]:
        indices = origin_indices[get_year(dates[origin_indices]) == year]
        return list(backtest.iter_tables(get_models(walks, year), get_models(garch_walks, year), indices))

    results = track_progress(executor([partial(run_year, year) for year in years]), "book: years", len(years))
    tables = [table for year_tables in results for table in year_tables]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["actual"])
    if (table := table[table["actual"].notna()]).empty:
        raise OilcastError(
            "No date has a profit and loss: a curve or an exchange rate is missing. Change start or end."
        )
    notes += _describe_outcomes(table[table["model"] == name], len(origin_indices))
    return summarize_methods(table, name, confidence, list(dict.fromkeys(notes)))


def _select_origins(
    histories: Collection[History],
    dates: np.ndarray,
    horizon: int,
    start: dt.date | None,
    end: dt.date | None,
) -> np.ndarray:
    first_year = max(map(get_first_fit_year, histories))
    start = start or min(map(get_default_start, histories))
    indices = np.arange(horizon + MIN_SHARED_DATES, len(dates) - horizon)
    targets = dates[indices + horizon]
    is_selected = (targets >= np.datetime64(start)) & (targets <= np.datetime64(end or dt.date.max))
    if not len(indices := indices[is_selected & (get_year(dates[indices]) >= first_year)]):
        last_date = dates[-1] if len(dates) else "no shared date"
        raise OilcastError(
            f"There is nothing to backtest from start={start} to end={end}: the book's markets can be "
            f"backtested from {first_year} to {last_date}. Change start or end."
        )
    return indices


def _describe_outcomes(table: pd.DataFrame, origin_count: int) -> Iterator[Note]:
    if (frequency := table["sampling"].iloc[0]) != "daily":
        yield Note(
            "coarse_prices", "", "info", f"The book is marked at {frequency} averages, which horizon counts."
        )
    if skipped_count := origin_count - len(table):
        text = f"{skipped_count:,} dates are left out: a curve has a gap, or a rate or a position is missing."
        yield Note("skipped_dates", "", "info", text)
    for markets, count in table.loc[table["flat_markets"] != "", "flat_markets"].value_counts().items():
        text = (
            f"On {count:,} dates there is no curve for {markets}. Its contracts then move as spot does, in "
            "the P&L and in the VaR, so their basis and spread risks are not tested."
        )
        yield Note("flat_curve", str(markets), "warning", text)


@dataclass(frozen=True, eq=False)
class _Backtest:
    name: str
    books: Mapping[np.datetime64, Marks | None]  # None where no position is open
    is_rolled: bool
    histories: Mapping[str, History]
    dates: np.ndarray
    horizon: int
    seed: int

    def iter_tables(
        self, models: Models, garch_models: Models, indices: np.ndarray
    ) -> Iterator[pd.DataFrame]:
        """Each method's forecast table and joint scores, for consecutive origins of one year."""
        # Estimates that are made once a year are those of its first origin, whichever origins are selected.
        first_index = np.searchsorted(get_year(self.dates), get_year(self.dates[indices[0]]))
        first_index = max(int(first_index), self.horizon + MIN_SHARED_DATES)
        year_indices, books = np.arange(first_index, indices[-1] + 1), list(self.books.values())
        origins, targets = self.dates[year_indices], self.dates[year_indices + self.horizon]
        days = self.horizon * get_days_per_step(next(iter(self.histories.values())).frequency)
        open_books = [book for book in books if book]
        dependence = estimate_dependence(models, list_nodes(book.legs for book in open_books), origins, days)
        rows = {market: find_rows(history, origins) for market, history in self.histories.items()}
        steps = {
            market: history.calendar.count_steps(origins, targets).clip(1)
            for market, history in self.histories.items()
        }
        model = FactorModel(models, open_books[0].state, dependence, origins, rows, steps, days)

        book_indices = np.searchsorted(np.array(list(self.books)), self.dates[indices], "right").clip(1) - 1
        is_flat = {
            market: np.isinf(history.forward_curve.get_ages(self.dates[indices]))
            | (history.frequency != "daily")
            for market, history in self.histories.items()
        }
        chunk_size = MAX_CHUNK_LEGS // max(len(book.legs) for book in open_books) + 1
        keys = np.column_stack([book_indices, np.arange(len(indices)) // chunk_size, *is_flat.values()])
        for start, stop in pairwise(
            [0, *np.flatnonzero(np.diff(keys, axis=0).any(axis=1)) + 1, len(indices)]
        ):
            if book := books[book_indices[start]]:
                dated_markets = {item.market for item in book.legs.underlyings if item.kind != "spot"}
                flat_markets = sorted(market for market in dated_markets if is_flat[market][start])
                yield from self._iter_chunk_tables(
                    book, flat_markets, model, garch_models, indices[start:stop], first_index
                )

    def _iter_chunk_tables(
        self,
        book: Marks,
        flat_markets: list[str],
        model: FactorModel,
        garch_models: Models,
        indices: np.ndarray,
        first_index: int,
    ) -> Iterator[pd.DataFrame]:
        origins, targets = self.dates[indices], self.dates[indices + self.horizon]
        curves = {market: self.histories[market].forward_curve for market in book.legs.markets}
        for market in flat_markets:
            curve = curves[market]
            curves[market] = ForwardCurve(curve.dates, curve.prices, curve.calendar, expiry_rule=curve.rule)
        marks = mark_past(book, self.histories, curves, origins, self.is_rolled)
        actual = self._compute_actual(marks, targets, flat_markets)
        if np.isnan(actual).all():
            return
        exposures = Exposures(marks, dict.fromkeys(curves, targets), flat_markets)
        past = PastPrices(model, exposures.factors, self.dates, model.days)
        cutoff = get_cutoff(int(get_year(origins[0])))
        distribution = model.build_distribution(
            exposures.factors, slice(indices[0] - first_index, indices[-1] + 1 - first_index)
        )
        deltas = np.nan_to_num(exposures.deltas)
        draws = distribution.draw_nodes(self.seed, cutoff, PATH_COUNT)
        methods: dict[str, Callable[[], np.ndarray]] = {
            self.name: partial(distribution.draw_moves, deltas, draws)
        }
        if garch_models:
            benchmarks = Benchmarks(past, indices, self.horizon, first_index - self.horizon + 1)
            methods |= {
                "historical": benchmarks.simulate_historical,
                "riskmetrics": partial(
                    benchmarks.simulate_riskmetrics, deltas, create_generator(self.seed, cutoff), PATH_COUNT
                ),
                "filtered_historical": partial(benchmarks.simulate_filtered, garch_models),
            }
        is_spot = np.array([factor.rank == SPOT for factor in exposures.factors])
        outcomes = 100 * past.read_moves(indices, indices + self.horizon)[is_spot].T
        labels = {"market": BOOK_MARKET, "sampling": model.frequency, "origin": origins, "target": targets}
        labels |= {"horizon": self.horizon, "last": 0.0, "actual": actual}
        labels |= {"flat_markets": ", ".join(flat_markets)}
        for method, simulate_moves in methods.items():
            moves, is_own = simulate_moves().astype(np.float32, copy=False), method == self.name
            pnl = (exposures if is_own else exposures.remove_carry()).compute_total(
                exposures.add_bridges(moves, self.horizon)
            )
            is_historical = not is_own and "historical" in method
            quantiles = np.quantile(pnl, LEVELS, axis=1).T if is_historical else compute_quantiles(pnl)
            samples = 100 * moves[:, is_spot]
            scores = (compute_energy_score(samples, outcomes), compute_variogram_score(samples, outcomes))
            table = pd.DataFrame({**labels, "model": method, "mean": pnl.mean(axis=1)})
            values = np.column_stack([quantiles, *scores])
            yield table.join(pd.DataFrame(values, columns=[*QUANTILE_COLUMNS, *JOINT_SCORES]))

    def _compute_actual(self, marks: Marks, targets: np.ndarray, flat_markets: list[str]) -> np.ndarray:
        """The P&L that followed each origin. NaN where a curve that it needs is old."""
        later, legs = marks.move_to(targets, self.histories), marks.legs
        start_values, end_values = marks.values.sum(axis=1), later.values.sum(axis=1)
        for index, (market, kind, *_) in enumerate(legs.underlyings):
            history = self.histories[market]
            if kind == "spot":  # a front-month series changes contracts, which is no gain
                rolls = np.diff(
                    history.cumulative_rolls[find_rows(history, np.array([marks.origins, targets]))], axis=0
                )
                end_values -= rolls[0] * marks.sizes[:, legs.underlying_indices == index].sum(axis=1)
        for market in {item.market for item in legs.underlyings if item.kind != "spot"} - {*flat_markets}:
            end_values[marks.curves[market].get_ages(np.array([marks.origins, targets])).any(axis=0)] = np.nan
        return end_values / later.result_rates - start_values / marks.result_rates
