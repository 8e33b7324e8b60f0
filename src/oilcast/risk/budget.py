"""A book's cash flows by period, with and without its hedges, and the best hedge ratios."""

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError, suggest_name
from oilcast.forecasting.predictor import build_forecast_table
from oilcast.forecasting.targets import build_targets
from oilcast.markets.periods import DAY, MONTH
from oilcast.markets.units import convert_quantity, format_price
from oilcast.risk.book.position import TOTAL_NAME, Book, Position
from oilcast.risk.measures import validate_confidence
from oilcast.risk.notes import describe_curves, describe_origins, format_names
from oilcast.risk.valuation.legs import OPTION_SIGNS, convert_position
from oilcast.risk.var.underlyings import Fixings, price_futures
from oilcast.simulation.copula import BATCH_COUNT, compute_quantiles
from oilcast.simulation.factors import Models, get_joint_origin
from oilcast.simulation.forwards import Forwards
from oilcast.simulation.paths import MarketPaths, get_last_date, simulate_paths
from oilcast.simulation.scenarios import Scenario, add_scenario_end_dates, sample_targets

PATH_COUNT = 2**14
MAX_CURVE_GAP = 0.1  # of the forward price; a model's mean that is further from it gets a note
HEDGE_RATIOS = np.arange(201) / 100  # of the ratio that minimises variance
HEDGE_COLUMNS = [
    "exposure",
    "hedge",
    "current_ratio",
    "optimal_ratio",
    "correlation",
    "unhedged_cfar",
    "residual_cfar",
]

type MonthlyPrices = dict[tuple[str, np.datetime64], np.ndarray]


@dataclass(frozen=True)
class BudgetResult:
    """Money is in dollars, and a payment is negative.

    In `table`, `low` and `high` are the quantiles at 1 - confidence and at confidence, and `cfar`, the cash
    flow at risk, is `mean` less `low`.
    """

    table: pd.DataFrame
    hedges: pd.DataFrame
    origin: dt.date
    confidence: float
    notes: tuple[str, ...]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"budget": self.table, "hedges": self.hedges}


def compute_budget(
    models: Models,
    book: Book,
    *,
    confidence: float = 0.95,
    scenarios: Sequence[Scenario] = (),
    hedge_markets: Sequence[str] = (),
    seed: int = 0,
) -> BudgetResult:
    """`hedge_markets` are evaluated as hedges beside the book's own markets."""
    validate_confidence(confidence)
    book.validate_markets(list(models))
    for market in hedge_markets:
        if market not in models:
            raise OilcastError(f"hedge={market!r} has no forecast. {suggest_name(market, models)}")
    positions = [position for position in book.positions if position.instrument != "spot"]
    if not positions:
        raise OilcastError("The book has only spot positions, so no cash flow. Add a physical position.")
    quantities = [convert_position(position, models) for position in positions]
    markets = list(dict.fromkeys([*(position.market for position in positions), *hedge_markets]))
    forwards = {market: Forwards(models[market].history) for market in markets}
    cash_months = [_list_cash_months(position, forwards[position.market]) for position in positions]
    first_month, last_month = (
        min(months[0] for months in cash_months),
        max(months[-1] for months in cash_months),
    )
    months = np.arange(first_month, last_month + MONTH)

    last_date = (last_month + MONTH).astype("datetime64[D]") - DAY
    end_dates = {market: min(last_date, get_last_date(models[market].history)) for market in markets}
    max_ranks = {position.market: 1 for position in positions if position.instrument == "future"}
    paths = simulate_paths(
        models, add_scenario_end_dates(end_dates, models, scenarios), PATH_COUNT, seed, max_ranks
    )
    averages = _sample_averages(
        models, paths, {market: end_dates[market] for market in markets}, months, scenarios
    )

    unhedged, hedges = np.zeros((2, len(months), PATH_COUNT))
    for position, quantity, position_months in zip(positions, quantities, cash_months, strict=True):
        flows = unhedged if position.instrument == "physical" else hedges
        for month in position_months:
            flows[int((month - first_month) / MONTH)] += quantity * _compute_payoff(
                position, month, averages, paths
            )
    table = _summarize_periods(months, {"unhedged": unhedged, "hedged": unhedged + hedges}, confidence)

    future_markets = dict.fromkeys(
        position.market for position in positions if position.instrument == "future"
    )
    notes = [*describe_origins(models, markets), *describe_curves(models, future_markets)]
    notes += [] if scenarios else _describe_curve_gaps(models, forwards, averages, first_month)
    if names := [position.name for position in book.positions if position.instrument == "spot"]:
        notes.append(f"Inventory has no cash flow, and is left out: {format_names(names)}.")
    if names := [p.name for p in positions if p.instrument in OPTION_SIGNS and not p.premium]:
        notes.append(f"These options have no premium, so their cost is left out: {format_names(names)}.")
    batch_cfars = _compute_cfar((unhedged + hedges).sum(axis=0).reshape(BATCH_COUNT, -1), confidence)
    sampling_error = batch_cfars.std(ddof=1) / BATCH_COUNT**0.5
    notes.append(f"The hedged total's cash flow at risk has a sampling error of ${sampling_error:,.0f}.")
    origin = get_joint_origin(models[market].history for market in markets)
    hedge_table = _optimize_hedges(positions, quantities, markets, averages, models, confidence)
    return BudgetResult(table, hedge_table, origin.item(), confidence, tuple(notes))


def _describe_curve_gaps(
    models: Models, forwards: Mapping[str, Forwards], averages: MonthlyPrices, first_month: np.datetime64
) -> list[str]:
    """A model that ignores the curve, as garch does, budgets at prices that no hedge can fix."""
    notes = []
    for market, market_forwards in forwards.items():
        model, months = (
            models[market],
            [month for name, month in averages if name == market and month >= first_month],
        )
        rows = np.array([len(model.history) - 1])
        if not months or not market_forwards.has_curve(rows)[0]:
            continue
        mean = np.mean([averages[market, month].mean() for month in months])
        forward = Fixings.from_months(market_forwards, rows, np.array([months])).averages.mean()
        if abs(mean - forward) > MAX_CURVE_GAP * abs(forward):
            prices = [format_price(price, model.unit) for price in (mean, forward)]
            notes.append(
                f"{model.predictor.model_spec.model} expects {market} to average {prices[0]}, "
                f"and its forward price is {prices[1]}. The expected cash flows are the model's."
            )
    return notes


def _list_cash_months(position: Position, forwards: Forwards) -> np.ndarray:
    """The months in which the position pays. A future pays in the month of its expiry."""
    history, months = forwards.history, position.months
    if position.instrument == "future":
        months = forwards.get_expiries(months).astype("datetime64[M]")
    first_month, last_month = (
        date.astype("datetime64[M]") for date in (history.dates[0], get_last_date(history))
    )
    if months[0] < first_month or months[-1] > last_month:
        raise position.create_error(
            f"{months[0]} to {months[-1]} is out of range; the prices and forecasts of {position.market} "
            f"cover {first_month} to {last_month}."
        )
    return months


def _sample_averages(
    models: Models,
    paths: Mapping[str, MarketPaths],
    end_dates: Mapping[str, np.datetime64],
    months: np.ndarray,
    scenarios: Sequence[Scenario],
) -> MonthlyPrices:
    """Each month's average price on each path. A finished month has its observed average."""
    tables, averages = [], {}
    for market, end_date in end_dates.items():
        history, predictor = models[market].history, models[market].predictor
        first_month = history.calendar.add_steps(history.dates[-1:], 1)[0].astype("datetime64[M]")
        known = pd.Series(history.prices).groupby(history.dates.astype("datetime64[M]").astype(int)).mean()
        for month in months[(months < first_month) & np.isin(months.astype(int), known.index)]:
            averages[market, month] = np.full(PATH_COUNT, known[month.astype(int)])
        if (month_count := int((end_date.astype("datetime64[M]") - first_month) / MONTH) + 1) > 0:
            targets = build_targets(
                history, "monthly", range(1, month_count + 1), np.array([len(history) - 1])
            )
            tables.append(
                build_forecast_table(predictor.model_spec, targets, predictor.forecast(history, targets))
            )
    if tables:
        table = pd.concat(tables, ignore_index=True)
        keys = zip(table["market"], np.asarray(table["target"], dtype="datetime64[M]"), strict=True)
        samples, _ = sample_targets(table, paths, models, scenarios)
        averages |= zip(keys, samples, strict=True)
    return averages


def _compute_payoff(
    position: Position, month: np.datetime64, averages: MonthlyPrices, paths: Mapping[str, MarketPaths]
) -> np.ndarray | float:
    """The cash flow of one unit in `month`."""
    if position.instrument == "future":
        market_paths = paths[position.market]
        forwards, origin_rows = Forwards(market_paths.history), np.array([len(market_paths.history) - 1])
        price = price_futures(forwards, origin_rows, position.months[None])[0, 0]
        step = market_paths.find_steps(forwards.get_expiries(position.months))[0]
        settlements = price if step < 0 else market_paths.price_contract(step, position.months[0])
        return settlements - (price if position.strike is None else position.strike)
    if (position.market, month) not in averages:
        raise position.create_error(
            f"{position.market} has no price in {month}. Add its prices, or change start."
        )
    payoff = averages[position.market, month] - (position.strike or 0)
    if position.instrument in OPTION_SIGNS:
        return np.maximum(OPTION_SIGNS[position.instrument] * payoff, 0) - position.premium
    return payoff


def _compute_cfar(flows: np.ndarray, confidence: float) -> np.ndarray:
    return flows.mean(axis=-1) - compute_quantiles(flows, np.array([1 - confidence]))[..., 0]


def _summarize_periods(
    months: np.ndarray, flows: Mapping[str, np.ndarray], confidence: float
) -> pd.DataFrame:
    periods = pd.PeriodIndex(months.astype(str), freq="M")
    labels = {
        "monthly": periods.strftime("%Y-%m"),
        "quarterly": periods.strftime("%Y-Q%q"),
        "yearly": periods.strftime("%Y"),
        TOTAL_NAME: pd.Index([TOTAL_NAME] * len(months)),
    }
    tables = []
    for sampling, month_labels in labels.items():
        codes, period_labels = pd.factorize(month_labels)
        columns = {"period": period_labels, "sampling": sampling, "months": np.bincount(codes)}
        for name, monthly_flows in flows.items():
            totals = np.add.reduceat(monthly_flows, np.unique(codes, return_index=True)[1])
            means, (low, high) = (
                totals.mean(axis=1),
                compute_quantiles(totals, np.array([1 - confidence, confidence])).T,
            )
            statistics = {"mean": means, "low": low, "high": high, "cfar": means - low}
            columns |= {f"{name}_{label}": values.round(2) + 0.0 for label, values in statistics.items()}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _optimize_hedges(
    positions: Sequence[Position],
    quantities: Sequence[float],
    markets: Sequence[str],
    averages: MonthlyPrices,
    models: Models,
    confidence: float,
) -> pd.DataFrame:
    """For each market's physical volumes, the best ratio of opposite swaps on each market, month by month."""
    volumes: dict[str, dict[np.datetime64, float]] = defaultdict(lambda: defaultdict(float))
    hedge_volumes: dict[str, float] = defaultdict(float)
    is_open = {key: bool(np.ptp(samples)) for key, samples in averages.items()}
    for position, quantity in zip(positions, quantities, strict=True):
        open_months = [month for month in position.months if is_open.get((position.market, month), False)]
        if position.instrument == "physical":
            for month in open_months:
                volumes[position.market][month] += quantity
        elif position.instrument == "swap":
            hedge_volumes[position.market] += quantity * len(open_months)
    records = []
    for market, monthly_volumes in volumes.items():
        exposure = sum(volume * averages[market, month] for month, volume in monthly_volumes.items())
        for hedge_market in markets:
            if not np.ptp(exposure) or not all(
                is_open.get((hedge_market, month)) for month in monthly_volumes
            ):
                continue
            conversion = _get_volume_conversion(models, market, hedge_market)
            hedge = conversion * sum(
                volume * averages[hedge_market, m] for m, volume in monthly_volumes.items()
            )
            covariance = np.cov(exposure, hedge)
            ratios = HEDGE_RATIOS * covariance[0, 1] / covariance[1, 1]
            cfars = _compute_cfar(exposure - ratios[:, None] * hedge, confidence)
            # With several exposures, the book does not say which of them a swap hedges.
            total_volume = conversion * sum(monthly_volumes.values()) if len(volumes) == 1 else 0
            current_ratio = -hedge_volumes[hedge_market] / total_volume + 0.0 if total_volume else np.nan
            correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
            best = int(cfars.argmin())
            records.append(
                (
                    market,
                    hedge_market,
                    current_ratio,
                    ratios[best],
                    correlation,
                    *cfars[[0, best]].round(2) + 0.0,
                )
            )
    return pd.DataFrame(records, columns=HEDGE_COLUMNS)


def _get_volume_conversion(models: Models, market: str, hedge_market: str) -> float:
    """The quantity in the hedge market's unit that has the volume of one unit of `market`."""
    unit, hedge_unit = models[market].unit or "", models[hedge_market].unit
    if unit == hedge_unit:
        return 1.0
    try:
        return convert_quantity(
            convert_quantity(1.0, unit.removeprefix("usd/"), "usd/bbl", market),
            "bbl",
            hedge_unit,
            hedge_market,
        )
    except OilcastError:
        return 1.0  # the ratio is then between the two markets' own units
