"""A model with its settings and drivers, which with the data determines every forecast."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic.alias_generators import to_snake

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.features.builder import build_history, build_live_history, select_series_params
from oilcast.features.history import History
from oilcast.features.nowcast import list_proxy_sources
from oilcast.features.quotes import Quotes
from oilcast.models.base import Model
from oilcast.models.catalog import (
    BUILT_IN,
    get_import_path,
    hash_user_code,
    load_model_class,
    register_model_class,
)
from oilcast.params import Params, parse_settings
from oilcast.params.base import Sampling, Strict
from oilcast.params.forecasting import FeatureParams
from oilcast.params.series import SeriesParams
from oilcast.params.tuning import ModelParams
from oilcast.runtime.files import hash_values

NO_FEATURES = FeatureParams(lags=0, windows=(), driver_lags=0)
# How a file is parsed is not part of a model spec; when its values are known, and as what, is.
PARSING_FIELDS: dict[str, Any] = {"column": None, "date_order": None, "decimal": None, "accept": []}
# Stored tags refer to `id`, so these lists must not change. A later field is hashed only when set.
HASHED_FIELDS = {"market", "model", "import_path", "own_code", "settings", "seed"}
HASHED_SERIES_FIELDS = {"role", "transform", "lag", "stale", "calendar"}
SOURCE_FIELDS = {"unit", "release", "futures", "expiry", "front_month", "timing_verified"}
HASHED_FEATURE_FIELDS = {"lags", "windows", "driver_lags", "interactions", "drivers"}


class ModelSpec(Strict):
    market: str
    model: str
    import_path: str
    own_code: str  # the hash of a user's model code
    settings: dict[str, Any]
    series: dict[str, SeriesParams]
    features: FeatureParams
    seed: int

    @classmethod
    def from_params(
        cls,
        model: str | type[Model],
        market: str,
        series_names: Iterable[str],
        params: Params,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """The model spec that params.yaml describes, for the series that are present."""
        name, path = _resolve_model(model, params)
        user_code_hash, model_class = hash_user_code(path), load_model_class(path)
        series_params = select_series_params(market, series_names, params)
        model_spec = cls(
            market=market,
            model=name,
            import_path=path,
            own_code=user_code_hash,
            settings=params.models.get(name, ModelParams()).settings,
            series={},
            features=params.features if model_class.uses_features else NO_FEATURES,
            seed=params.seed,
        ).with_settings(settings or {})
        uses_driver = model_spec.create_model().uses_driver
        series = {
            series_name: SeriesParams(**entry.model_dump(exclude=set(PARSING_FIELDS)))
            for series_name, entry in series_params.items()
            if series_name == market or uses_driver(series_name, entry)
        }
        return model_spec.model_copy(update={"series": series})

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        schema = load_model_class(self.import_path).Settings
        settings = parse_settings(schema, self.settings | dict(changes), f"settings of {self.model}")
        return self.model_copy(update={"settings": settings.model_dump(mode="json")})

    @property
    def id(self) -> str:
        fields = self.model_dump(mode="json", include=HASHED_FIELDS)
        fields["features"] = self.features.model_dump(mode="json", include=HASHED_FEATURE_FIELDS)
        fields["series"] = {
            name: PARSING_FIELDS | entry.model_dump(mode="json", include=HASHED_SERIES_FIELDS)
            for name, entry in self.series.items()
        }
        if (changes := self.series[self.market].changes) != "auto":
            fields["changes"] = changes
        if self.features.curve:
            fields["features"]["curve"] = True
        return hash_values(fields)[:12]

    @property
    def drivers(self) -> tuple[str, ...]:
        return tuple(sorted(name for name in self.series if name != self.market))

    @property
    def depends_on_curve(self) -> bool:
        """Whether its forecasts do. Its fits do only with `uses_curve`, or through their features."""
        model_class = load_model_class(self.import_path)
        return model_class.uses_curve or model_class.follows_curve

    @property
    def is_current(self) -> bool:
        """Whether a user's model code is unchanged since the model spec was created."""
        try:
            return hash_user_code(self.import_path) == self.own_code
        except OilcastError:
            return False

    def list_retimed_series(self, params: Params) -> list[str]:
        """The series whose lag, stale, calendar or changes differs now, which invalidates the backtest."""
        fields = {"lag", "stale", "calendar", "changes"}
        return [
            name
            for name, entry in self.series.items()
            if name in params.series
            # The entry as written counts too, since a model spec may predate a known market's defaults.
            and entry.model_dump(include=fields)
            not in [
                present.model_dump(include=fields)
                for present in (params.series[name], params.get_series(name))
            ]
        ]

    def create_model(self, model_class: type[Model] | None = None) -> Model:
        model_class = model_class or load_model_class(self.import_path)
        settings = parse_settings(model_class.Settings, self.settings, f"settings of {self.model}")
        try:
            return model_class(settings, self.seed)
        except Exception as error:  # such as a user's class with no `predict`
            raise OilcastError(f"Cannot instantiate the model '{self.import_path}': {error}") from error

    def build_history(self, snapshot: Snapshot, resample: Sampling | None = None) -> History:
        return build_history(self.market, snapshot, self.series, self.features, resample)

    def build_live_history(self, snapshot: Snapshot, quotes: Quotes | None = None) -> History:
        """With nowcast rows up to the newest price information."""
        return build_live_history(self.market, snapshot, self.series, self.features, quotes)

    def select_inputs(self, snapshot: Snapshot) -> Snapshot:
        """The model spec's series, and the series and curves that their nowcasts and rolls may read."""
        sources = list_proxy_sources(self.market, self.series[self.market])
        sources += [entry.futures for entry in self.series.values() if entry.role == "both" and entry.futures]
        names = dict.fromkeys([*self.series, *sources, *(f"{source}_futures" for source in sources)])
        names = dict.fromkeys(
            name for name in names if name in snapshot and not snapshot.is_mistimed(name, self.market)
        )
        sources += [entry.futures for entry in self.series.values() if entry.front_month and entry.futures]
        return Snapshot(
            {name: snapshot[name] for name in names},
            {market: snapshot.curves[market] for market in sources if market in snapshot.curves},
            {name: snapshot.vintages[name] for name in names if name in snapshot.vintages},
        )

    def with_sources(self, params: Params) -> Self:
        """With each series' present unit, release schedule and futures, which are not part of the id."""
        series = {
            name: entry.model_copy(update=params.get_series(name).model_dump(include=SOURCE_FIELDS))
            for name, entry in self.series.items()
        }
        return self.model_copy(update={"series": series})

    def narrow_history(self, history: History) -> History:
        """A history that was built for all models, reduced to this model spec's inputs."""
        model_class = load_model_class(self.import_path)
        if not model_class.uses_features:
            history = replace(history, features=history.features[[]])
        if not self.depends_on_curve:
            history = history.drop_futures()
        return history.with_drivers(self.drivers)


def _resolve_model(model: str | type[Model], params: Params) -> tuple[str, str]:
    """The model's name and import path."""
    if isinstance(model, str):
        return model, get_import_path(model, params)
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise OilcastError(f"model={model!r} must be a model's name or a subclass of oilcast.api.Model.")
    path = register_model_class(model)
    names = {entry.import_path: name for name, entry in BUILT_IN.items()}
    name = to_snake(model.__name__)
    return names.get(path) or (f"own_{name}" if name in BUILT_IN or name in params.models else name), path
