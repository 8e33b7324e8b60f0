"""A champion as the server holds it: loaded, with its data and its latest forecast."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from oilcast.context import Context
from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.forecasting.overlay import apply_request, list_input_names
from oilcast.forecasting.request import parse_request
from oilcast.forecasting.targets import LiveSampling
from oilcast.production.live import DERIVED_SAMPLINGS, LiveModel, LiveOptions, list_live_tasks
from oilcast.serving.bodies import Columns
from oilcast.serving.schemas import ChampionSummary
from oilcast.tracking.versions import Alias


@dataclass(frozen=True, eq=False)
class Champion:
    model: LiveModel
    sampling: LiveSampling
    context: Context  # the last one whose data for this market was valid
    inputs: Snapshot  # the part of its data that the model uses

    @property
    def is_registered(self) -> bool:
        return self.sampling not in DERIVED_SAMPLINGS

    @cached_property
    def summary(self) -> ChampionSummary:
        return summarize_model(self.model)

    @cached_property
    def input_names(self) -> set[str]:
        """Excludes the workspace's series that `inputs` omits, such as a misdated driver."""
        names = list_input_names(self.model.predictor.model_spec)
        return {name for name in names if name in self.inputs or name not in self.context.snapshot}

    @cached_property
    def series_names(self) -> list[str]:
        """The series that a request may name. They do not depend on the model."""
        return sorted({*self.context.params.series, *self.context.snapshot, *self.input_names})

    def forecast_request(self, columns: Columns, extend: bool) -> tuple[dict[str, Any], Sequence[str]]:
        """The forecast from a request's prices, merged into the workspace's data if `extend`, and notes."""
        market, params, today = self.model.market, self.context.params, self.context.today
        request = parse_request(columns, market, self.series_names, today)
        series = dict(self.inputs)
        for name in request.series.keys() - series.keys():
            with suppress(OilcastError):  # the model does not use it, so its file may be absent or invalid
                series[name] = self.context.snapshot[name]
        base = replace(self.inputs, series=series) if extend else Snapshot({})
        snapshot = apply_request(request, base, market, self.input_names, params, today)
        model = self.model.with_snapshot(snapshot)
        if model.history.frequency != (expected := self.model.history.frequency):
            raise OilcastError(f"The prices of {market} are {model.history.frequency}; expected {expected}.")
        return model.forecast_columns(self.sampling), snapshot.notes


def summarize_model(model: LiveModel) -> ChampionSummary:
    version = model.version
    assert version is not None
    return ChampionSummary(
        market=model.market,
        sampling=version.sampling,
        model=version.model,
        version=version.number,
        calibrated=version.calibrated,
        unit=model.unit,
        origin=model.history.dates[-1].item(),
    )


def load_market_champions(
    context: Context, market: str, sampling: LiveSampling | None = None, version: Alias | int = "champion"
) -> list[Champion]:
    """By default, one for each sampling. Forecasting here proves that it works, and warms its caches."""
    champions = []
    for model, task in list_live_tasks(context, market, sampling, LiveOptions(version=version)):
        champion = Champion(model, task, context, model.predictor.model_spec.select_inputs(context.snapshot))
        if champion.is_registered:
            model.forecast(task)
        champions.append(champion)
    return champions
