"""The ensemble's inputs. Each is dimensionless, and is zero when its driver has no value."""

import re

import numpy as np

from oilcast.features.history import History
from oilcast.features.smoothing import compute_decayed_products, compute_decayed_sum, compute_ewma
from oilcast.markets.periods import DAY, STEPS_PER_YEAR
from oilcast.models.location_scale import Design, clip_inputs

LOCATION_PRIOR, SCALE_PRIOR, WIDE_PRIOR = 0.02, 0.08, 0.3
# The half-life in steps and the ridge penalty of the rolling regression on related prices' lead.
LEAD_HALF_LIFE, LEAD_PENALTY = 150, 60
WEEKDAYS = ("Wed", "Thu", "Fri")  # stocks are reported in midweek


def shift_rows(values: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
    """The previous row's values, along the last axis."""
    return np.concatenate([np.full_like(values[..., :1], fill_value), values[..., :-1]], axis=-1)


def compute_implied_gap(history: History, name: str) -> np.ndarray:
    """The log of an index of annual volatility in percent, such as OVX, over the history's own estimate."""
    per_step = history.published[name].to_numpy().clip(1) / 100 / np.sqrt(STEPS_PER_YEAR[history.frequency])
    return np.log(per_step / history.volatility)


def get_cause(feature: str, implied: str) -> str:
    """The group that explanations count a feature in."""
    # A dot before a digit is a decimal point, as in size_1.5.
    driver, kind = match.groups() if (match := re.fullmatch(r"(\w+)\.(\D.*)", feature)) else ("", feature)
    if feature in ("days_to_next", *WEEKDAYS):
        return "calendar"
    if driver == implied:
        return "recent moves" if kind.startswith(("size_", "known")) else implied
    return "other drivers" if driver or feature == "lead" else "recent moves"


class Signals:
    """The features of the rows from `first_row` on.

    `related` drivers are prices that move with the market; `log_level_drivers` are in logs, as VIX is.
    """

    def __init__(
        self, history: History, related: list[str], log_level_drivers: list[str], implied: str, first_row: int
    ) -> None:
        self.history, self.first_row, self.rows = history, first_row, slice(first_row, None)
        self.implied, self.volatility = implied, history.volatility[self.rows]
        self.location: dict[str, np.ndarray] = {}
        self.scale: dict[str, np.ndarray] = {"level": np.ones(len(self.volatility))}
        self.absolute_returns = {
            half_life: self._compute_log_absolute_mean(history.returns, half_life)
            for half_life in (1.5, 5, 20, 100, 500)
        }
        self._add_own_features()
        drivers = dict(zip(history.drivers.columns, history.drivers.to_numpy().T, strict=True))
        for name, values in drivers.items():
            if name in related:
                self._add_related_features(name, values)
                continue
            if name in log_level_drivers:
                previous_values = shift_rows(values)
                for half_life in (1, 5, 20):
                    change = values[self.rows] - compute_ewma(previous_values, half_life, first_row)
                    self.scale[f"{name}.change_{half_life}"] = change * (3 if name == implied else 1.5)
                values = values - previous_values
            deviation = np.sqrt(compute_ewma(values**2, 60, first_row))
            self.location[f"{name}.move"] = values[self.rows] / (deviation + 1e-12)
        if implied in drivers:
            self._add_implied_features(implied)
        if related:
            self._add_lead_feature(np.array([drivers[name] for name in related]))

    def to_designs(self) -> tuple[Design, Design]:
        wide_priors = {"level": 1.0, f"{self.implied}.known": WIDE_PRIOR, f"{self.implied}.gap": WIDE_PRIOR}
        location = Design.from_inputs(self.location, LOCATION_PRIOR, {"lead": WIDE_PRIOR / 2})
        return location, Design.from_inputs(self.scale, SCALE_PRIOR, wide_priors)

    def _add_own_features(self) -> None:
        history, returns, rows = self.history, self.history.returns, self.rows
        half_life: float
        self.location["return"] = returns[rows] / self.volatility
        self.location["return_before"] = shift_rows(returns)[rows] / self.volatility
        for half_life in (5, 20, 100):
            self.location[f"trend_{half_life}"] = self._compute_trend(half_life)
        for half_life, absolute_mean in self.absolute_returns.items():
            self.scale[f"size_{half_life}"] = absolute_mean
        for half_life in (2, 10, 50):
            self.scale[f"leverage_{half_life}"] = 0.3 * clip_inputs(self._compute_trend(half_life))
        self.scale["downside_volatility"] = self._compute_log_absolute_mean(2 * np.minimum(returns, 0), 10)
        if history.frequency == "daily":
            days_to_next = history.frame["days_to_next"].to_numpy()[rows]
            self.scale["days_to_next"] = np.log(days_to_next)
            next_dates = history.dates[rows] + days_to_next.astype(int) * DAY
            for day in WEEKDAYS:
                self.scale[day] = np.is_busday(next_dates, weekmask=day) * 1.0

    def _add_related_features(self, name: str, driver_returns: np.ndarray) -> None:
        volatility, rows, spread = self.volatility, self.rows, driver_returns - self.history.returns
        known = _mark_new_prices(driver_returns[rows])
        half_life: float
        self.location[f"{name}.return"] = driver_returns[rows] / volatility
        self.location[f"{name}.return_before"] = shift_rows(driver_returns)[rows] / volatility
        gaps = {
            half_life: known * compute_decayed_sum(spread, half_life, self.first_row) / volatility
            for half_life in (0.7, 2, 10, 50)
        }
        for half_life in (2, 10, 50):
            self.location[f"{name}.spread_{half_life}"] = gaps[half_life] / np.sqrt(min(half_life, 10))
        # A wide spread reverts faster than a narrow one, and raises volatility.
        gap = clip_inputs(gaps[2] / np.sqrt(2))
        self.location[f"{name}.wide_spread"] = gap - gap.clip(-1, 1)
        self.location[f"{name}.fresh_spread"] = gaps[0.7]
        self.scale[f"{name}.spread"] = 0.3 * np.abs(gap)
        for half_life in (1.5, 5, 20):
            excess = (
                self._compute_log_absolute_mean(driver_returns, half_life) - self.absolute_returns[half_life]
            )
            self.scale[f"{name}.size_{half_life}"] = known * excess
        self.scale[f"{name}.leverage"] = 0.3 * clip_inputs(driver_returns[rows] / volatility)
        self.scale[f"{name}.spread_volatility_ratio"] = known * (
            self._compute_log_absolute_mean(spread, 5) - self._compute_log_absolute_mean(spread, 100)
        )

    def _add_implied_features(self, name: str) -> None:
        gap = compute_implied_gap(self.history, name)
        known = np.where(np.isnan(gap[self.rows]), np.nan, 1.0)
        self.scale[f"{name}.known"] = known
        self.scale[f"{name}.gap"] = gap[self.rows]
        premium = gap - self._compute_log_absolute_mean(self.history.returns, 20, all_rows=True)
        self.scale[f"{name}.premium"] = known * compute_ewma(premium, 100, self.first_row)
        # Past absolute returns matter less beside implied volatility, and get their weight back if it stops.
        for half_life, absolute_mean in self.absolute_returns.items():
            self.scale[f"{name}.size_{half_life}"] = known * absolute_mean

    def _add_lead_feature(self, drivers: np.ndarray) -> None:
        """A ridge regression, solved at each step because the lead of one price over another varies."""
        returns, volatility = self.history.returns, self.history.volatility
        spreads = _mark_new_prices(drivers) * compute_decayed_sum(drivers - returns, 2) / np.sqrt(2)
        inputs = clip_inputs(np.concatenate([drivers, spreads]) / volatility)
        inputs[np.isnan(inputs)] = 0
        lagged_inputs = shift_rows(inputs, 0)
        outcome = (returns / shift_rows(volatility, np.inf)).clip(-2.5, 2.5)
        products = compute_decayed_products(
            np.vstack([lagged_inputs, outcome]), lagged_inputs, LEAD_HALF_LIFE, self.first_row
        ).T
        weights = np.linalg.solve(products[..., :-1] + LEAD_PENALTY * np.eye(len(inputs)), products[..., -1:])
        self.location["lead"] = (weights[..., 0] * inputs[:, self.rows].T).sum(axis=1)

    def _compute_log_absolute_mean(
        self, changes: np.ndarray, half_life: float, all_rows: bool = False
    ) -> np.ndarray:
        first_row = 0 if all_rows else self.first_row
        absolute_mean = compute_ewma(np.abs(changes), half_life, first_row)
        return np.log(absolute_mean / self.history.volatility[first_row:] + 0.15)

    def _compute_trend(self, half_life: float) -> np.ndarray:
        mean = compute_ewma(self.history.returns, half_life, self.first_row)
        return mean / self.volatility * np.sqrt(3 * half_life)


def _mark_new_prices(driver_returns: np.ndarray) -> np.ndarray:
    """1, or NaN for a price that is carried forward over a holiday or from a late file: it is no spread."""
    return np.where(np.isnan(driver_returns) | (driver_returns == 0), np.nan, 1.0)
