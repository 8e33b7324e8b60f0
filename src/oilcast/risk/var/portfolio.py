"""A book's VaR and expected shortfall, by position and in total."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import batched
from numbers import Integral

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.features.returns import compute_base
from oilcast.markets.calendars import Calendar
from oilcast.markets.definitions import Sampling
from oilcast.markets.periods import DAY
from oilcast.notes import Note
from oilcast.risk.book.position import TOTAL_NAME
from oilcast.risk.measures import validate_confidence
from oilcast.risk.valuation import Legs, MarketState, get_inputs
from oilcast.risk.var.exposures import Exposures
from oilcast.risk.var.marks import Marks
from oilcast.risk.var.model.distribution import Distribution
from oilcast.risk.var.model.factor_model import FactorModel, list_nodes
from oilcast.risk.var.model.past_prices import PastPrices, list_stress_dates
from oilcast.risk.var.model.replay import add_replay
from oilcast.risk.var.notes import describe_factors, describe_settled, describe_stress, select_modelled_legs
from oilcast.risk.var.results import CRISIS_COLUMNS, RiskResult
from oilcast.risk.var.scenarios import apply_scenarios
from oilcast.risk.var.standalone import compute_standalone_risk, measure_tail
from oilcast.risk.var.stress import StressedVar, compute_stressed_var, replay_crises
from oilcast.runtime.console import track_progress
from oilcast.runtime.executors import Job, run_parallel
from oilcast.simulation.dependence import estimate_dependence, get_days_per_step
from oilcast.simulation.factors import Models, get_joint_origin
from oilcast.simulation.scenarios import SHOCK_DAYS, Scenario, validate_scenarios

MAX_HORIZON = 252
MAX_HORIZON_COUNT = 8
BATCH_COUNT, BATCH_SIZE = 16, 4096  # independent samples, whose spread gives the sampling error
MAX_COMPONENT_PATHS, MIN_COMPONENT_PATHS, MAX_COMPONENT_CELLS = 2000, 200, 10**7
MEASURES = ["var", "es", "component_var", "stressed_var", "sampling_error"]
VAR, ES, COMPONENT, STRESSED, SAMPLING_ERROR = range(len(MEASURES))


def validate_horizons(horizons: Sequence[int]) -> None:
    if not 1 <= len(horizons) <= MAX_HORIZON_COUNT:
        raise OilcastError(f"There are {len(horizons)} horizons; expected 1 to {MAX_HORIZON_COUNT}.")
    for horizon in horizons:
        if not (isinstance(horizon, Integral) and 1 <= int(horizon) <= MAX_HORIZON):
            raise OilcastError(
                f"horizon={horizon} is out of range; expected 1 to {MAX_HORIZON} trading days."
            )


def compute_risk(
    models: Models,
    book_legs: Legs,
    state: MarketState,
    *,
    horizons: Sequence[int] = (1, 10),
    confidence: float = 0.99,
    scenarios: Sequence[Scenario] = (),
    seed: int = 0,
) -> RiskResult:
    """Each market moves for `horizons` trading days. A position in a market without a model has NaN.

    With `scenarios`, `scenario_pnl` is the P&L of reaching their prices, and every move starts from there.
    """
    validate_confidence(confidence)
    validate_horizons(horizons)
    validate_scenarios(scenarios, models)
    legs, is_unmodelled, notes = select_modelled_legs(book_legs, state, models)
    names = [*(position.name for position in legs.positions), TOTAL_NAME]
    values = np.zeros((len(horizons := list(dict.fromkeys(horizons))), len(names), len(MEASURES)))
    crises = pd.DataFrame(columns=[column.name for column in CRISIS_COLUMNS])
    scenario_pnl, is_settled = np.zeros(len(legs.positions)), np.ones(len(legs.positions), bool)
    if len(legs):
        inputs = get_inputs(legs, state)
        marks = Marks.from_inputs(legs, state, inputs)
        if scenarios:
            marks, scenario_pnl = apply_scenarios(legs, state, inputs, models, scenarios)
        book = _LiveBook(models, marks, max(SHOCK_DAYS, *horizons), confidence, seed)
        values, crises, stress_notes = book.measure_horizons(horizons)
        notes, is_settled = [*notes, *stress_notes, *describe_factors(marks, models)], book.lives == 0
    notes += describe_settled(legs, is_settled & ~is_unmodelled)
    table = pd.DataFrame(values.reshape(-1, len(MEASURES)), columns=MEASURES)
    if scenarios:
        table["scenario_pnl"] = np.tile(np.r_[scenario_pnl, scenario_pnl.sum()], len(horizons))
    table[np.tile(np.r_[is_unmodelled, False], len(horizons))] = np.nan
    table.insert(0, "name", names * len(horizons))
    table.insert(1, "horizon", np.repeat(horizons, len(names)))
    return RiskResult(table, crises, state.date.item(), confidence, notes=tuple(dict.fromkeys(notes)))


class _LiveBook:
    """A book on its state's date."""

    def __init__(self, models: Models, marks: Marks, max_days: int, confidence: float, seed: int) -> None:
        self.marks, self.confidence, self.seed = marks, confidence, seed
        self.histories = {market: models[market].history for market in marks.legs.markets}
        self.models = {market: add_replay(models[market], max_days) for market in self.histories}
        self.origins = np.array([get_joint_origin(self.histories.values())])
        self.dependence = estimate_dependence(self.models, list_nodes([marks.legs]), self.origins, max_days)
        self.get_model = cache(self._build_model)

    @cached_property
    def lives(self) -> np.ndarray:
        """By position, the trading days until its value is fixed in the result's currency."""
        marks, legs, date = self.marks, self.marks.legs, self.marks.state.date
        unknown_dates = np.where(marks.fixings.weights[0] > 0, marks.fixings.dates[0], date)
        last_dates = unknown_dates.max(axis=1)[legs.underlying_indices]
        has_currency = (legs.currencies != "usd") | (marks.state.currency != "usd")
        last_dates = np.where(has_currency, np.fmax(last_dates, legs.payment_dates), last_dates)
        last_dates = np.minimum(last_dates, date + 2 * MAX_HORIZON * DAY)
        lives = np.zeros(len(legs.positions), int)
        for market, history in self.histories.items():
            is_open = (legs.leg_markets == market) & (last_dates > date)
            days = _get_daily_calendar(history).count_steps(np.array(date), last_dates[is_open])
            np.maximum.at(lives, legs.position_indices[is_open], days.clip(1))
        return lives

    def measure_horizons(self, horizons: Sequence[int]) -> tuple[np.ndarray, pd.DataFrame, list[Note]]:
        """MEASURES by horizon and position, with the total last; the crises; and the stress periods."""
        values, notes = np.zeros((len(horizons), len(self.lives) + 1, len(MEASURES))), []
        values[:, :-1, SAMPLING_ERROR] = np.nan
        # Nothing changes after a position's or the book's life.
        own_days = [min(horizon, int(self.lives.max())) for horizon in horizons if self.lives.any()]
        jobs: list[Job] = [partial(self._replay_crises, horizons[0])]
        for days in own_days:
            self.get_model(days)  # before the workers fork
            measures = (self._simulate_standalone, self._simulate_total, self._compute_stressed_var)
            jobs += [partial(measure, days) for measure in measures]
        crises, *results = track_progress(run_parallel(jobs), "risk: measures", len(jobs))
        for rows, horizon, (standalone, total, stress) in zip(
            values, horizons, batched(results, 3, strict=True), strict=False
        ):
            rows[:-1, [VAR, ES]], rows[:, STRESSED] = standalone, stress.values if stress else np.nan
            rows[-1, [VAR, ES, SAMPLING_ERROR]], rows[:, COMPONENT] = total
            notes += describe_stress(stress, horizon)
        return values, crises, notes

    def _replay_crises(self, horizon: int) -> pd.DataFrame:
        exposures, model = Exposures(self.marks, self._list_ends(0)), self.get_model(horizon)
        return replay_crises(
            exposures, PastPrices(model, exposures.factors, self._stress_dates[0], SHOCK_DAYS)
        )

    def _compute_stressed_var(self, days: int) -> StressedVar | None:
        exposures, (dates, frequency) = Exposures(self.marks, self._list_ends(days)), self._stress_dates
        past = PastPrices(self.get_model(days), exposures.factors, dates, days)
        return compute_stressed_var(exposures, past, frequency, self.confidence, self.seed)

    @cached_property
    def _stress_dates(self) -> tuple[np.ndarray, Sampling]:
        marks, legs = self.marks, self.marks.legs
        bases = compute_base(marks.fixings.averages[0], marks.floors[0])
        amounts = np.bincount(legs.underlying_indices, np.abs(marks.sizes[0])) * bases
        markets = np.array([item.market for item in legs.underlyings])
        return list_stress_dates(
            self.histories, {name: amounts[markets == name].sum() for name in self.histories}
        )

    def _build_model(self, days: int) -> FactorModel:
        rows = {market: np.array([len(history) - 1]) for market, history in self.histories.items()}
        steps = {
            market: np.array([days / get_days_per_step(history.frequency)])
            for market, history in self.histories.items()
        }
        return FactorModel(self.models, self.marks.state, self.dependence, self.origins, rows, steps, days)

    def _list_ends(self, days: int) -> dict[str, np.ndarray]:
        origins = self.marks.origins
        return {
            market: np.maximum(_get_daily_calendar(history).add_steps(origins, days), origins)
            for market, history in self.histories.items()
        }

    def _simulate_total(self, days: int) -> tuple[np.ndarray, np.ndarray]:
        """The book's VaR, expected shortfall and sampling error; and the components, with their total."""
        exposures = Exposures(self.marks, self._list_ends(days))
        distribution = self.get_model(days).build_distribution(exposures.factors)
        draws = distribution.draw_nodes(self.seed, self.origins[0], BATCH_COUNT * BATCH_SIZE, BATCH_COUNT)
        moves = exposures.add_bridges(distribution.draw_moves(exposures.deltas, draws, BATCH_COUNT))
        total = exposures.compute_total(moves)[0]
        measures = measure_tail(total.reshape(BATCH_COUNT, -1), self.confidence)
        (var, shortfall), sampling_error = measures.mean(axis=1), measures[0].std(ddof=1) / BATCH_COUNT**0.5
        components = _compute_components(exposures, distribution, moves, total, 1 - self.confidence, var)
        return np.array([var, shortfall, sampling_error]), np.r_[components, var]

    def _simulate_standalone(self, days: int) -> np.ndarray:
        """VaR and expected shortfall by position. Those that end together are measured together."""
        values, lives = np.zeros((len(self.lives), 2)), np.minimum(self.lives, days + 1)
        for life in np.unique(lives[lives > 0]).tolist():
            is_selected, own_days = lives == life, min(life, days)
            marks = self.marks.select_legs(is_selected[self.marks.legs.position_indices])
            exposures = Exposures(marks, self._list_ends(own_days))
            distribution = self.get_model(own_days).build_distribution(exposures.factors)
            risk = compute_standalone_risk(
                exposures, distribution, self.confidence, self.seed, self.origins[0]
            )
            values[is_selected] = risk.T[is_selected]
        return values


def _get_daily_calendar(history: History) -> Calendar:
    return history.calendar if history.frequency == "daily" else Calendar("daily")


def _compute_components(
    exposures: Exposures,
    distribution: Distribution,
    moves: np.ndarray,
    total: np.ndarray,
    tail: float,
    total_var: float,
) -> np.ndarray:
    """Euler's allocation: the derivative of `total_var` by each position's size.

    That is its expected loss given that the book loses `total_var`: a regression on the paths around that
    quantile, whose slopes add up to one. To it comes the position's effect on the book's correction.
    """
    paths = np.argsort(total)[int(0.3 * tail * len(total)) : int(2.5 * tail * len(total))]
    count = np.clip(MAX_COMPONENT_CELLS // len(exposures.legs), MIN_COMPONENT_PATHS, MAX_COMPONENT_PATHS)
    losses = -exposures.compute_positions(moves[..., paths[:: len(paths) // count + 1]])
    deviations = losses.sum(axis=0) - losses.sum(axis=0).mean()
    slopes = losses @ deviations / (deviations @ deviations or 1)
    legs, rate = exposures.legs, exposures.marks.result_rates[0]
    gaps, linear_var = distribution.compute_gradient_gaps(exposures.deltas, tail)
    sensitivities = exposures.compute_sensitivities(legs.position_indices, len(legs.positions))[0]
    linear_share = np.clip(linear_var / rate / (total_var or 1), 0, 1)
    gaps = linear_share * exposures.loadings[0, :, : len(gaps)] @ gaps / rate
    components = losses.mean(axis=1) + sensitivities @ gaps
    return components + slopes * (total_var - components.sum())
