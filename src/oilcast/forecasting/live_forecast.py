"""A fitted model at the newest origin, and its forecast table."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.features.curve_inputs import get_step_dates
from oilcast.features.history import History
from oilcast.forecasting.explanation import explain_forecast
from oilcast.forecasting.predictor import Predictor
from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS
from oilcast.forecasting.targets import MAX_HORIZONS, LiveSampling, build_target_columns, label_periods
from oilcast.markets.forward_curve import MAX_CURVE_AGE_DAYS
from oilcast.markets.periods import MIN_TRAINING_ROWS
from oilcast.markets.units import get_decimals
from oilcast.notes import Note

# The columns that follow the forecast table's, with their MLflow types.
LIVE_COLUMNS = {
    **dict.fromkeys(["observed_date", "unit", "period"], "string"),
    **dict.fromkeys(["observed_price", "nowcast_error", "curve"], "double"),
    **dict.fromkeys(["known_days", "period_days"], "long"),
    **dict.fromkeys(["fitted_until", "drivers", "stale_drivers", "late_drivers"], "string"),
}


@dataclass(frozen=True, eq=False)
class LiveForecaster:
    predictor: Predictor
    history: History  # ends at the origin

    def __post_init__(self) -> None:
        history, cutoff = self.history, self.predictor.cutoff
        min_rows = MIN_TRAINING_ROWS[history.frequency]
        if history.dates[-1] >= cutoff and history.count_rows_until(cutoff) < min_rows:
            raise OilcastError(
                f"This model needs the history of {history.market} that it was fitted on: at least "
                f"{min_rows} prices up to {cutoff}."
            )

    @property
    def market(self) -> str:
        return self.history.market

    @property
    def unit(self) -> str | None:
        return self.predictor.model_spec.series[self.market].unit

    def with_snapshot(self, snapshot: Snapshot) -> Self:
        """The same fit, with its cached past errors, on other data."""
        return replace(self, history=self.predictor.model_spec.build_live_history(snapshot))

    def forecast(self, sampling: LiveSampling, horizons: Iterable[int] | None = None) -> pd.DataFrame:
        """The forecast table with LIVE_COLUMNS. Monthly horizons default to all 24."""
        return pd.DataFrame(self.forecast_columns(sampling, horizons))

    def forecast_columns(
        self, sampling: LiveSampling, horizons: Iterable[int] | None = None
    ) -> dict[str, Any]:
        """The same by column: an array, or one value for all rows."""
        history, predictor = self.history, self.predictor
        targets = self._build_targets(sampling, horizons)
        table = targets | {"market": predictor.model_spec.market, "model": predictor.model_spec.model}
        table |= zip(["mean", *QUANTILE_COLUMNS], predictor.forecast(history, targets).T, strict=True)
        observed_row = history.observed_count - 1
        published, late = (
            dict(zip(drivers, drivers.to_numpy()[-1], strict=True))
            for drivers in (history.published, history.late)
        )
        step_counts = targets["known_count"] + targets["last_step"] - targets["first_step"] + 1
        is_daily = history.frequency == "daily"  # a weekly or monthly series has no daily prices to count
        return {name: table[name] for name in COLUMNS} | {
            "observed_date": history.frame.index[observed_row],
            "unit": self.unit or "",
            "period": label_periods(targets["target"], sampling),
            "observed_price": history.prices[observed_row],
            "nowcast_error": history.nowcast_errors[-1],
            "curve": self._average_curve(targets),
            "known_days": np.where(is_daily, targets["known_count"], 0),
            "period_days": np.where(is_daily, step_counts, 0),
            "fitted_until": str(predictor.cutoff),
            "drivers": " ".join(predictor.drivers),
            "stale_drivers": " ".join(name for name in predictor.drivers if np.isnan(published[name])),
            "late_drivers": " ".join(name for name in predictor.drivers if late[name]),
        }

    def explain(
        self, sampling: LiveSampling | None = None, horizons: Iterable[int] | None = None
    ) -> pd.DataFrame:
        """Rows of `cause`, `median` and `width_80` for each target, which add up to the row `total`.

        By default, one step ahead at the market's own frequency.
        """
        targets = self._build_targets(
            sampling or self.history.frequency, horizons or (None if sampling else [1])
        )
        return explain_forecast(self.predictor, self.history, pd.DataFrame(targets)).assign(
            unit=self.unit or ""
        )

    def describe_origin(self, today: dt.date) -> Note:
        """The age of the market's newest price, and its source."""
        history, market = self.history, self.market
        origin, observed_row = history.dates[-1].item(), history.observed_count - 1
        day_count = (today - origin).days
        age = (
            f"{day_count} {'day' if day_count == 1 else 'days'} before {today}"
            if day_count > 0
            else "the same day"
        )
        if not history.nowcast_count:
            return Note("origin", market, "info", f"The newest price of {market} is of {origin}, {age}.")
        price, error = history.prices[-1], history.nowcast_errors[-1]
        decimals = get_decimals(self.unit, price)
        source = f"a nowcast with a standard error of {error:.{decimals}f}" if error else "your quote"
        text = (
            f"The last published price of {market} is {history.prices[observed_row]:z.{decimals}f}, of "
            f"{history.dates[observed_row]}. {price:z.{decimals}f} on {origin}, {age}, is {source}."
        )
        return Note("origin", market, "info", text)

    def list_input_warnings(self) -> list[Note]:
        """An outdated fit, a missing or old curve, and overdue or missing drivers."""
        history, market, predictor = self.history, self.market, self.predictor
        texts = {}
        if predictor.cutoff.item().year < history.dates[history.observed_count - 1].item().year - 1:
            texts["outdated_fit"] = (
                f"The model of {market} was fitted on data to {predictor.cutoff}, and is out of date: "
                "run `oilcast update`."
            )
        forward_curve = history.forward_curve
        if history.frequency == "daily" and history.curve_market:
            if matrix := forward_curve.matrix:
                if forward_curve.get_ages(history.dates[-1:])[0] > MAX_CURVE_AGE_DAYS:
                    texts["old_curve"] = (
                        f"The newest futures curve of {market} is of {matrix.dates[-1]}, "
                        "so it has less weight in the forecast."
                    )
            elif history.expiry_rule or forward_curve.is_followed:
                texts["no_curve"] = f"{market} has no futures curve, so its forecast has no market slope."
        drivers = list(predictor.drivers)
        if late := [name for name in drivers if history.late[name].iloc[-1]]:
            texts["late_drivers"] = (
                f"Overdue drivers of {market}, whose missing change is ignored: {', '.join(late)}."
            )
        if stale := [name for name in drivers if np.isnan(history.published[name].iloc[-1])]:
            texts["stale_drivers"] = (
                f"Drivers of {market} with no recent value, which are left out: {', '.join(stale)}."
            )
        return [Note(code, market, "warning", text) for code, text in texts.items()]

    def _build_targets(self, sampling: LiveSampling, horizons: Iterable[int] | None) -> dict[str, Any]:
        if not horizons and sampling == "monthly":
            horizons = range(1, MAX_HORIZONS["monthly"] + 1)
        return build_target_columns(self.history, sampling, horizons, np.array([len(self.history) - 1]))

    def _average_curve(self, targets: dict[str, Any]) -> np.ndarray:
        """Each target's forward price; NaN if the curve is old or does not reach it."""
        history, forward_curve = self.history, self.history.forward_curve
        origin = history.dates[-1:]
        if history.frequency != "daily" or forward_curve.get_ages(origin)[0] > MAX_CURVE_AGE_DAYS:
            return np.full(len(targets["row"]), np.nan)
        dates = get_step_dates(history, targets["row"][:1], np.arange(1, targets["last_step"].max() + 1))[0]
        is_listed = forward_curve.get_prompt_months(dates) <= forward_curve.get_last_months(origin)
        prices = np.where(is_listed, forward_curve.price_spot(origin, dates), np.nan)
        spans = zip(
            *(targets[name] for name in ("first_step", "last_step", "known_count", "known_sum")), strict=True
        )
        return np.array(
            [
                (total + prices[first_step - 1 : last_step].sum()) / (count + last_step - first_step + 1)
                for first_step, last_step, count, total in spans
            ]
        )
