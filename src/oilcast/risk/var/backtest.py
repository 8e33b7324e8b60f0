"""The walk-forward backtest of a book's VaR, beside the standard methods."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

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
from oilcast.evaluation.metrics import compute_pinball_loss, crps, is_covered
from oilcast.evaluation.risk_backtests import (
    backtest_risk,
    compute_expected_shortfall,
    compute_var,
    find_exceedances,
)
from oilcast.features.history import History
from oilcast.forecasting.predictor import Predictor
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.risk.book.position import Book
from oilcast.risk.measures import validate_confidence
from oilcast.risk.valuation.legs import Legs, split_book
from oilcast.risk.var.benchmarks import simulate_filtered, simulate_historical, simulate_riskmetrics
from oilcast.risk.var.exposures import Valuation, list_book_factors
from oilcast.risk.var.joint_scores import compute_energy_score, compute_variogram_score
from oilcast.risk.var.portfolio import MAX_HORIZON, validate_horizons, value_book
from oilcast.risk.var.replay import ReplayPredictor
from oilcast.risk.var.results import BookBacktest
from oilcast.risk.var.stress import PastPrices, get_coarsest_frequency
from oilcast.runtime.console import track_progress
from oilcast.runtime.executors import Executor, run_parallel
from oilcast.simulation.copula import compute_quantiles, create_generator, draw_innovations, draw_normals
from oilcast.simulation.dependence import estimate_dependence, get_days_per_step
from oilcast.simulation.factors import SPOT, Models, find_rows
from oilcast.simulation.moves import MoveDistribution

BOOK_MARKET = "book"
PATH_COUNT = 2048
MIN_SHARED_DATES = 24  # before the first origin, for the historical methods
JOINT_SCORES = ["energy", "variogram"]


@dataclass(frozen=True)
class FittedModel:
    predictor: Predictor
    history: History
    unit: str | None


def backtest_book(
    context: Context,
    models: Models,
    book: Book,
    *,
    horizon: int = 1,
    start: dt.date | None = None,
    end: dt.date | None = None,
    confidence: float = 0.99,
    with_benchmarks: bool = True,
    seed: int = 0,
    executor: Executor = run_parallel,
) -> BookBacktest:
    """Forecast the book's P&L over `horizon` shared dates, for the targets from `start` to `end`.

    The recipes of `models` are refitted each January. Quantities are constant, and so are each contract's
    distance from the origin and each strike's ratio to its forward price.
    """
    validate_confidence(confidence)
    validate_horizons([horizon])
    legs, markets = split_book(book, models), book.markets
    if not legs.underlyings:
        raise OilcastError(
            "Every position has settled, so there is no risk to backtest. Add an open position."
        )
    today = value_book(legs, models, list_book_factors(models, markets, np.datetime64(context.today)), 1)
    legs = legs.with_reference(today.prices[0], today.bases[0])
    frequency = get_coarsest_frequency([models[market].history for market in markets])
    if horizon > (max_steps := int(MAX_HORIZON / get_days_per_step(frequency))):
        raise OilcastError(
            f"horizon={horizon} is out of range for {frequency} prices; expected 1 to {max_steps}."
        )

    def build_history(model_spec: ModelSpec) -> History:
        history = models[model_spec.market].history
        if history.frequency != frequency:
            return model_spec.build_history(context.snapshot, frequency)
        return history.slice_rows(history.observed_count)

    def create_walk_forward(model_spec: ModelSpec) -> WalkForward:
        walk_forward = WalkForward(model_spec, histories[model_spec.market], context.cache, executor)
        if not models[
            model_spec.market
        ].predictor.out_of_sample_means.empty:  # a point model's years share earlier fits
            walk_forward.prepare_fits(years)
        return walk_forward

    def get_models(walks: Mapping[str, WalkForward], year: int) -> Models:
        return {
            market: FittedModel(walk.get_predictor(year), histories[market], models[market].unit)
            for market, walk in walks.items()
        }

    histories = {market: build_history(models[market].predictor.model_spec) for market in markets}
    past = PastPrices.from_histories(histories)
    origin_indices = _select_origins(past, horizon, start, end)
    years = np.unique(get_year(past.dates[origin_indices])).tolist()
    walks = {market: create_walk_forward(models[market].predictor.model_spec) for market in markets}
    garch_walks = {
        market: create_walk_forward(ModelSpec.from_params("garch", market, context.snapshot, context.params))
        for market in (markets if with_benchmarks else ())
    }
    name = "+".join(dict.fromkeys(walk.model_spec.model for walk in walks.values()))
    last_index = int(origin_indices[-1])

    def run_year(year: int) -> pd.DataFrame:
        # Every origin since January is forecast, so that `start` selects rows and changes none.
        indices = np.flatnonzero(get_year(past.dates[: last_index + 1]) == year)
        indices = indices[indices >= horizon + MIN_SHARED_DATES]
        year_models, garch_models = get_models(walks, year), get_models(garch_walks, year)
        return _backtest_year(legs, year_models, garch_models, past, indices, horizon, name, seed)

    results = track_progress(executor([partial(run_year, year) for year in years]), "book: years", len(years))
    table = pd.concat(results, ignore_index=True)
    table = table[table["origin"] >= past.dates[origin_indices[0]]]
    notes = (
        [] if frequency == "daily" else [f"The book is marked at {frequency} averages, which horizon counts."]
    )
    if skipped_count := table.loc[table["actual"].isna(), "origin"].nunique():
        notes.append(
            f"{skipped_count} dates are left out, because a curve has a gap there or began in that year."
        )
    if (table := table[table["actual"].notna()]).empty:
        raise OilcastError(
            "No date has a profit and loss: a curve has a gap, or began in that year. Change start or end."
        )
    return _summarize_methods(table, name, confidence, notes)


def _select_origins(past: PastPrices, horizon: int, start: dt.date | None, end: dt.date | None) -> np.ndarray:
    first_year = max(map(get_first_fit_year, past.histories.values()))
    start = start or min(map(get_default_start, past.histories.values()))
    indices = np.arange(horizon + MIN_SHARED_DATES, len(past.dates) - horizon)
    targets = past.dates[indices + horizon]
    is_selected = (targets >= np.datetime64(start)) & (targets <= np.datetime64(end or dt.date.max))
    if not len(indices := indices[is_selected & (get_year(past.dates[indices]) >= first_year)]):
        last_date = past.dates[-1] if len(past.dates) else "no shared date"
        raise OilcastError(
            f"There is nothing to backtest from start={start} to end={end}: the book's markets can be "
            f"backtested from {first_year} to {last_date}. Change start or end."
        )
    return indices


def _backtest_year(
    legs: Legs,
    models: Models,
    garch_models: Models,
    past: PastPrices,
    indices: np.ndarray,
    horizon: int,
    name: str,
    seed: int,
) -> pd.DataFrame:
    """Each method's forecast table and joint scores, for one year's origins, `past.dates[indices]`."""
    origins, targets = past.dates[indices], past.dates[indices + horizon]
    cutoff, days = get_cutoff(int(get_year(origins[0]))), horizon * get_days_per_step(past.frequency)
    rows = {market: find_rows(model.history, origins) for market, model in models.items()}
    steps = {
        market: model.history.calendar.count_steps(origins, targets).clip(1)
        for market, model in models.items()
    }
    models = {
        market: FittedModel(
            ReplayPredictor(**vars(model.predictor), min_length=int(steps[market].max())),
            model.history,
            model.unit,
        )
        for market, model in models.items()
    }
    valuation = Valuation(
        legs, models, rows, dict.fromkeys(models, targets), list_book_factors(models, tuple(models), cutoff)
    )
    valuation.select_factors(factors := valuation.list_used_factors())
    dependence = estimate_dependence(models, factors, origins, days)
    covariances = past.estimate_covariances(dependence, days, origins[0])
    generator = create_generator(seed, cutoff)

    def iter_methods() -> Iterator[tuple[str, np.ndarray]]:
        distribution = MoveDistribution.from_models(models, dependence, rows, steps, days)
        yield name, distribution.draw_moves(draw_innovations(generator, days, len(factors), PATH_COUNT))
        if garch_models:
            arguments = (past, factors, indices, horizon, covariances)
            yield "historical", simulate_historical(*arguments)
            yield (
                "riskmetrics",
                simulate_riskmetrics(*arguments, draw_normals(generator, len(factors), PATH_COUNT)),
            )
            yield "filtered_historical", simulate_filtered(*arguments, garch_models)

    labels = {
        "market": BOOK_MARKET,
        "sampling": past.frequency,
        "origin": origins,
        "target": targets,
        "horizon": horizon,
        "last": 0.0,
    }
    actual = valuation.compute_actual(
        {market: find_rows(model.history, targets) for market, model in models.items()}
    )
    is_spot = np.array([factor.rank == SPOT for factor in factors])
    outcomes = 100 * past.compute_moves(factors, indices, indices + horizon, covariances).T[:, is_spot]
    tables = []
    for method, moves in iter_methods():
        pnl = (valuation if method == name else valuation.remove_carry()).compute_total(moves)
        samples = 100 * moves[:, is_spot]
        is_historical = method != name and "historical" in method
        quantiles = np.quantile(pnl, LEVELS, axis=1).T if is_historical else compute_quantiles(pnl)
        columns = {"model": method, "mean": pnl.mean(axis=1, dtype=float), "actual": actual}
        columns |= {
            "energy": compute_energy_score(samples, outcomes),
            "variogram": compute_variogram_score(samples, outcomes),
        }
        tables.append(
            pd.concat(
                [pd.DataFrame(labels | columns), pd.DataFrame(quantiles, columns=QUANTILE_COLUMNS)], axis=1
            )
        )
    return pd.concat(tables)[[*COLUMNS, *JOINT_SCORES]]


def _summarize_methods(table: pd.DataFrame, name: str, confidence: float, notes: list[str]) -> BookBacktest:
    methods = {
        str(method): rows.reset_index(drop=True) for method, rows in table.groupby("model", sort=False)
    }
    tests = {method: backtest_risk(rows) for method, rows in methods.items()}
    scores = []
    for method, rows in methods.items():
        test = tests[method].set_index(["side", "confidence"])
        scores.append(
            {
                "model": method,
                "outcomes": len(rows),
                "crps": crps(rows).mean(),
                "tail_loss": (compute_pinball_loss(rows, 0.01) + compute_pinball_loss(rows, 0.99)).mean(),
                **rows[JOINT_SCORES].mean(),
                "coverage_80": is_covered(rows, 0.8).mean(),
                "exceeded_long": find_exceedances(rows, confidence, "long").mean(),
                "exceeded_short": find_exceedances(rows, confidence, "short").mean(),
                "p_kupiec": test.loc[("long", confidence), "p_kupiec"],
                "p_christoffersen": test.loc[("long", confidence), "p_christoffersen"],
                "p_shortfall": test.loc[("long", confidence), "p_shortfall"],
                "basel": test.loc[("long", 0.99), "basel"],
            }
        )
    own = methods.pop(name)
    var = own[["origin", "target"]].assign(
        var=compute_var(own, confidence, "long"),
        es=compute_expected_shortfall(own, confidence, "long"),
        pnl=own["actual"],
        exceeded=find_exceedances(own, confidence, "long"),
        **{f"var_{method}": compute_var(rows, confidence, "long") for method, rows in methods.items()},
    )
    test_table = pd.concat(tests, names=["model"]).reset_index("model").reset_index(drop=True)
    return BookBacktest(own[COLUMNS], pd.DataFrame(scores), test_table, var, confidence, notes=tuple(notes))
