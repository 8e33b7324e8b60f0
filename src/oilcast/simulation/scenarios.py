"""What-if scenarios: a price shock now, or a price that is reached by a date."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oilcast.errors import OilcastError, suggest_name
from oilcast.features.history import History
from oilcast.features.returns import compute_base, from_log, to_log
from oilcast.markets.periods import DAY, get_period_end
from oilcast.simulation.dependence import estimate_dependence, get_days_per_step
from oilcast.simulation.factors import (
    Factor,
    MarketModel,
    Models,
    get_joint_origin,
    list_market_factors,
)
from oilcast.simulation.moves import forecast_marginals
from oilcast.simulation.paths import get_last_date

SCENARIO_PATTERN = re.compile(
    r"(?P<market>[a-z][a-z0-9_]*)=(?P<value>[-+]?\d{1,9}(\.\d+)?)((?P<percent>%)| ?(?P<usd>usd))?"
    r"(@(?P<date>.+))?",
    re.ASCII,
)
MAX_SCENARIOS = 50
MAX_PRICE_RATIO = 10  # beyond it, a price is probably in another unit
# A shock lasts, so it spreads by a month's dependence. One day's is diluted by different closing hours.
SHOCK_DAYS = 21


@dataclass(frozen=True)
class Scenario:
    market: str
    value: float  # a price in the market's unit, or a change in percent
    is_relative: bool = False
    date: dt.date | None = None  # None for a shock now
    has_currency: bool = False  # written as -20usd, which cannot be a percentage or a change

    def __str__(self) -> str:
        value = f"{self.value:+g}%" if self.is_relative else f"{self.value:g}"
        value += "usd" if self.has_currency else ""
        return f"{self.market}={value}{f'@{self.date}' if self.date else ''}"

    def get_price(self, history: History, option: str = "scenario") -> float:
        """`option` names the argument in the error message."""
        last = history.prices[-1]
        if self.is_relative:
            return last + abs(last) * self.value / 100
        is_spread = history.additive_since is not None
        if self.value < 0 < last and not (self.has_currency or is_spread):
            prefix = f"{self.market}={self.value:g}"
            raise OilcastError(
                f"{option}={self} is ambiguous; expected {prefix}% for a fall of {-self.value:g}%, or "
                f"{prefix}usd for a negative price. The last price is {last:g}."
            )
        return self.value


@dataclass(frozen=True)
class ShiftSchedule:
    """Each factor's cumulative change on the scale of `to_log`. It is linear between `dates`."""

    dates: np.ndarray  # the origin, where the shocks apply, then each date of a scenario
    log_shifts: list[dict[Factor, float]]


def parse_scenarios(texts: str | Iterable[str | Scenario]) -> tuple[Scenario, ...]:
    """From `MARKET=PRICE` or `MARKET=+PERCENT%`, each with an optional `@YYYY-MM-DD`."""
    texts = [texts] if isinstance(texts, str) else list(texts)
    if len(texts) > MAX_SCENARIOS:
        raise OilcastError(f"There are {len(texts)} scenarios; expected at most {MAX_SCENARIOS}.")
    return tuple(text if isinstance(text, Scenario) else _parse_scenario(text) for text in texts)


def _parse_scenario(text: str) -> Scenario:
    match = SCENARIO_PATTERN.fullmatch(re.sub(r"\s*([=@%])\s*", r"\1", text[:100].strip().lower()))
    if match is None:
        raise OilcastError(
            f"scenario={text[:100]!r} is invalid; expected the form brent=130, brent=+30% or "
            "brent=130@2026-06-30."
        )
    is_signed = match["value"][0] in "+-"
    if (match["percent"] and not is_signed) or (not match["percent"] and match["value"][0] == "+"):
        raise OilcastError(
            f"scenario={text!r} is ambiguous; expected a price with no plus sign, such as 130, or a signed "
            "percentage, such as +30%."
        )
    try:
        date = dt.date.fromisoformat(match["date"]) if match["date"] else None
    except ValueError:
        raise OilcastError(f"scenario={text!r} has an invalid date; expected YYYY-MM-DD.") from None
    return Scenario(match["market"], float(match["value"]), bool(match["percent"]), date, bool(match["usd"]))


def list_required_markets(markets: Iterable[str], scenarios: Iterable[Scenario]) -> list[str]:
    return list(dict.fromkeys([*markets, *(scenario.market for scenario in scenarios)]))


def validate_scenarios(scenarios: Sequence[Scenario], models: Models) -> None:
    constrained = set()
    for scenario in scenarios:
        market = scenario.market
        if market not in models:
            raise OilcastError(
                f"scenario={scenario}: {market} has no forecast. {suggest_name(market, models)}"
            )
        history, step = models[market].history, 0
        if abs(scenario.get_price(history)) > MAX_PRICE_RATIO * history.bases[-1]:
            raise OilcastError(
                f"scenario={scenario} is over {MAX_PRICE_RATIO} times the last price, "
                f"{history.prices[-1]:g}. Give the price in {models[market].unit or 'the unit of the data'}."
            )
        if scenario.date:
            period_end = get_period_end(np.array([scenario.date], "datetime64[D]"), history.frequency)
            step = int(history.calendar.count_steps(history.dates[-1:], period_end)[0])
            if step < 1 or np.datetime64(scenario.date) > get_last_date(history):
                first_date = history.calendar.add_steps(history.dates[-1:], 1)[0]
                raise OilcastError(
                    f"scenario={scenario} is out of range; expected a date from {first_date} to "
                    f"{get_last_date(history)}."
                )
        if (market, step) in constrained:
            raise OilcastError(f"scenario={scenario} sets a price that another scenario sets. Remove one.")
        constrained.add((market, step))


def compute_log_shifts(
    models: Models, markets: Iterable[str], scenarios: Sequence[Scenario], days: float = SHOCK_DAYS
) -> dict[Factor, float]:
    """Each factor's expected change on the scale of `to_log`, given that all scenarios apply now."""
    markets = list_required_markets(markets, scenarios)
    given = {scenario.market: _compute_log_change(scenario, models) for scenario in scenarios}
    log_shifts = estimate_factor_shifts(models, markets, given, days)
    _validate_implied_prices(models, markets, scenarios, log_shifts)
    return log_shifts


def compute_shift_schedule(
    models: Models, markets: Iterable[str], scenarios: Sequence[Scenario]
) -> ShiftSchedule:
    """The shocks apply at once. From there, factors follow the mean of a random walk that reaches every
    dated price on its date.
    """
    markets = list_required_markets(markets, scenarios)
    origin = get_joint_origin(models[market].history for market in markets)
    shocks = compute_log_shifts(models, markets, [scenario for scenario in scenarios if not scenario.date])
    if not (dated := [scenario for scenario in scenarios if scenario.date]):
        return ShiftSchedule(np.array([origin]), [shocks])
    scenario_dates = np.array([scenario.date for scenario in dated], "datetime64[D]").clip(origin + DAY)
    dates = np.unique(scenario_dates)
    days = max(int(np.busday_count(origin, dates[-1])), SHOCK_DAYS)
    factors, covariances = _estimate_covariances(models, markets, [s.market for s in dated], days)
    indices = [factors.index(Factor(scenario.market)) for scenario in dated]
    times = (scenario_dates - origin) / DAY
    residuals = [_compute_log_change(s, models) - shocks[Factor(s.market)] for s in dated]
    kernel = covariances[indices] * np.minimum.outer(times, times)
    weights, log_shifts = np.linalg.solve(kernel, residuals), [shocks]
    for time in (dates - origin) / DAY:
        changes = covariances * np.minimum(times, time) @ weights
        log_shifts.append({f: shocks[f] + float(change) for f, change in zip(factors, changes, strict=True)})
        _validate_implied_prices(models, markets, scenarios, log_shifts[-1])
    return ShiftSchedule(np.r_[origin, dates], log_shifts)


def _compute_log_change(scenario: Scenario, models: Models) -> float:
    history = models[scenario.market].history
    before, after = to_log(np.array([history.prices[-1], scenario.get_price(history)]), history.floors[-1])
    return after - before


def _validate_implied_prices(
    models: Models, markets: Iterable[str], scenarios: Sequence[Scenario], log_shifts: Mapping[Factor, float]
) -> None:
    for market in markets:
        history = models[market].history
        if abs(price := get_shocked_price(history, log_shifts)) > MAX_PRICE_RATIO * history.bases[-1]:
            raise OilcastError(
                f"scenario={' '.join(map(str, scenarios))} implies {market}={price:.4g}, "
                f"over {MAX_PRICE_RATIO} times its last price. Add a scenario for {market}."
            )


def estimate_factor_shifts(
    models: Models, markets: Iterable[str], spot_shifts: Mapping[str, float], days: float
) -> dict[Factor, float]:
    """Each factor's expected shift over `days`, given those of some markets' spot prices."""
    factors, columns = _estimate_covariances(models, markets, list(spot_shifts), days)
    indices = [factors.index(Factor(market)) for market in spot_shifts]
    shifts = columns @ np.linalg.solve(columns[indices], list(spot_shifts.values()))
    return dict(zip(factors, shifts.tolist(), strict=True))


def _estimate_covariances(
    models: Models, markets: Iterable[str], given_markets: Sequence[str], days: float
) -> tuple[list[Factor], np.ndarray]:
    """Each factor's covariance with the spot price of each of `given_markets`.

    Markets are estimated one at a time, so that none depends on which others are in a book.
    """
    factors = list_market_factors(markets := list(markets))
    if not given_markets:
        return factors, np.zeros((len(factors), 0))
    deviations, blocks = {market: _forecast_deviation(models[market], days) for market in markets}, []
    for market in markets:
        own_factors, history = list_market_factors([market]), models[market].history
        joint = list(dict.fromkeys([*own_factors, *map(Factor, given_markets)]))
        origin = get_joint_origin(models[name].history for name in (market, *given_markets))
        covariances = estimate_dependence(models, joint, np.array([origin]), days).get_covariances(
            days, deviations
        )
        # The priors describe the curves of commodities. A spread without a curve moves in parallel.
        is_flat = history.additive_since is not None and not history.curve
        rows = [0 if is_flat else index for index in range(len(own_factors))]
        blocks.append(covariances[np.ix_(rows, [joint.index(Factor(name)) for name in given_markets])])
    return factors, np.vstack(blocks)


def _forecast_deviation(model: MarketModel, days: float) -> float:
    """The mean absolute return over `days`."""
    history = model.history
    steps = min(days, 252) / get_days_per_step(history.frequency)
    marginals = forecast_marginals(model, np.array([len(history) - 1]), np.array([np.ceil(steps)], int))
    deviation = marginals.mean_deviations[0] * np.sqrt(steps / np.ceil(steps))
    return float(deviation / compute_base(marginals.means[0], history.floors[-1]))


def shift_prices(prices: np.ndarray, log_shifts: np.ndarray | float, floor: float) -> np.ndarray:
    floors = np.asarray(floor, dtype=prices.dtype)
    return from_log(to_log(prices, floors) + log_shifts, floors)


def get_shocked_price(history: History, shifts: Mapping[Factor, float]) -> float:
    shift = shifts.get(Factor(history.market))
    return float(shift_prices(history.prices[-1], shift, history.floors[-1]) if shift else history.prices[-1])
