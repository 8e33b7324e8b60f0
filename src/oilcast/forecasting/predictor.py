"""One fit of a model spec, and the forecasts that it makes after its cut-off."""

from collections.abc import Set
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from oilcast.errors import FitError, OilcastError
from oilcast.features.history import History
from oilcast.forecasting.fitting import wrap_model_errors
from oilcast.forecasting.marginals import PastErrors, compute_span_distribution
from oilcast.forecasting.moments import StepMoments, validate_steps
from oilcast.forecasting.specification import ModelSpec
from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS, TableLike
from oilcast.forecasting.targets import SPAN_COLUMNS
from oilcast.models.base import Model, Steps
from oilcast.models.curve_drift import extend_along_curve
from oilcast.models.state import load_state

BURN_IN_ROWS = 60  # before volatility estimates are reliable


def load_fitted_model(model_spec: ModelSpec, state: bytes, model_class: type[Model] | None = None) -> Model:
    with wrap_model_errors(model_spec, "loading its fit"):
        return load_state(model_spec.create_model(model_class), state)


@dataclass
class Predictor:
    model_spec: ModelSpec
    model: Model
    cutoff: np.datetime64  # the last date of the training data
    drivers: tuple[str, ...]
    # A point model's step means by origin, from the fits before this one.
    out_of_sample_means: pd.DataFrame = field(default_factory=pd.DataFrame)
    _errors: dict[str | History, PastErrors] = field(default_factory=dict, repr=False)

    @property
    def recipe(self) -> ModelSpec:
        """Read by the wrapper that models of format 2 carry."""
        return self.model_spec

    def predict_steps(
        self, history: History, origins: np.ndarray, length: int, without: Set[str] = frozenset()
    ) -> Steps:
        """The model's validated output, extended along the curve. `without` names causes to neutralise."""
        model, known = self.model, history.slice_rows(origins.max() + 1)
        own_length = length if model.extrapolates else min(length, history.calendar.max_steps)
        with wrap_model_errors(self.model_spec, f"forecasting up to {known.dates[-1]}"):
            causes = without & set(model.list_causes())
            steps = model.predict_without(self._select_inputs(known), origins, own_length, causes)
            steps = validate_steps(steps, len(origins), own_length)
        if "curve" in without or not self._is_extended(history):
            return steps
        return extend_along_curve(steps, history, origins, length)

    def list_causes(self, history: History) -> tuple[str, ...]:
        causes = self.model.list_causes()
        return (*causes, "curve") if self._is_extended(history) else causes

    def forecast(self, history: History, targets: TableLike, steps: Steps | None = None) -> np.ndarray:
        """Each target's mean, then its quantiles. `steps` replaces the model's output."""
        origin_rows, first_steps, last_steps, known_counts, known_sums, nowcast_errors = (
            np.asarray(targets[name]) for name in SPAN_COLUMNS
        )
        origins, origin_indices = np.unique(origin_rows, return_inverse=True)
        if history.dates[origins[0]] < self.cutoff:
            raise OilcastError(
                f"origin={history.dates[origins[0]]} is before this model's cut-off, {self.cutoff}. "
                "Use a later origin."
            )
        length = int(last_steps.max())
        steps = steps or self.predict_steps(history, origins, length)
        moments = StepMoments(steps, history, origins, length)
        needs_errors = length > 1 or steps.shape is None
        errors = self._get_past_errors(history, steps, length) if needs_errors else None
        values = np.empty((len(origin_rows), 1 + len(QUANTILE_COLUMNS)))
        for first_step, last_step in set(zip(first_steps.tolist(), last_steps.tolist(), strict=True)):
            rows = np.flatnonzero((first_steps == first_step) & (last_steps == last_step))
            has_shape = last_step == 1 and steps.shape is not None
            values[rows] = compute_span_distribution(
                moments,
                origin_indices[rows],
                first_step,
                last_step,
                None if has_shape else errors,
                nowcast_errors[rows],
            )
        future_count = (last_steps - first_steps + 1)[:, None]
        known_count, known_sum = known_counts[:, None], known_sums[:, None]
        averages = (known_sum + future_count * values) / (known_count + future_count)
        values = np.where(known_count > 0, averages, values)
        if not np.isfinite(values).all():
            raise FitError(
                f"{self.model_spec.model} gave a forecast of {self.model_spec.market} that is not finite."
            )
        return values

    def _is_extended(self, history: History) -> bool:
        return history.curve is not None and self.model.follows_curve and not self.model.uses_curve

    def _select_inputs(self, history: History) -> History:
        if not self.model.uses_curve:
            history = history.drop_futures()
        return history.with_drivers(self.drivers)

    def _get_past_errors(self, history: History, current: Steps, length: int) -> PastErrors:
        # The history itself is a key too, so that its other samplings need not hash the training data.
        if (errors := self._errors.get(history)) and errors.length >= length:
            return errors
        is_extended = self._is_extended(history)
        inputs = history.with_drivers(self.drivers) if is_extended else self._select_inputs(history)
        training = inputs.truncate_after(self.cutoff)
        key = training.fingerprint  # independent of later prices, so a server keeps the entry
        errors = self._errors.get(key)
        if errors is None or errors.length < length:
            rows = np.arange(min(BURN_IN_ROWS, len(training) // 10), len(training))
            if current.volatility is not None and self.model.replays:
                without = {"curve"} if self._is_extended(training) else frozenset()
                past, forecast_count = self.predict_steps(training, rows, length, without), len(rows)
            else:
                means = self.out_of_sample_means.iloc[:, :length].reindex(training.frame.index[rows])
                forecast_count = int(means.notna().any(axis=1).sum())
                past = Steps(means.fillna(0.0).to_numpy() if forecast_count else np.zeros((len(rows), 1)))
            moments = StepMoments(past, training, rows, length, limit_variance=False)
            errors = PastErrors(moments, training, forecast_count, self._is_extended(training))
        self._errors = {key: errors, history: errors}
        return errors


def build_forecast_table(model_spec: ModelSpec, targets: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    labels = targets.reset_index(drop=True).assign(market=model_spec.market, model=model_spec.model)
    return pd.concat([labels, pd.DataFrame(values, columns=["mean", *QUANTILE_COLUMNS])], axis=1)[COLUMNS]
