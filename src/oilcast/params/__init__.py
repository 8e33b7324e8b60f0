"""The schema of params.yaml."""

import copy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import Field
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from oilcast.errors import OilcastError, suggest_name
from oilcast.params.base import Name, Strict
from oilcast.params.book import BookParams
from oilcast.params.forecasting import BacktestParams, FeatureParams, GateParams
from oilcast.params.production import MonitorParams, RegistryParams
from oilcast.params.series import FetchParams, SeriesEntries, SeriesParams, complete_entry
from oilcast.params.tuning import ComputeParams, ModelParams, TuneParams
from oilcast.params.tuning import Range as Range  # documented for searches over a user's objective

TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "template"

BENCHMARKS = ("no_change", "garch")


class Params(Strict):
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    series: SeriesEntries
    features: FeatureParams
    backtest: BacktestParams
    models: dict[Name, ModelParams]
    tune: TuneParams
    compute: ComputeParams
    gate: GateParams
    monitor: MonitorParams = Field(default_factory=MonitorParams)
    fetch: FetchParams = Field(default_factory=FetchParams)
    registry: RegistryParams = Field(default_factory=RegistryParams)
    book: BookParams = Field(default_factory=BookParams)
    outputs: str = "outputs"

    @pydantic.model_validator(mode="after")
    def _validate_driver_names(self) -> Self:
        lags = self.features.driver_lags
        driver_names = [
            *(self.features.drivers or ()),
            *self.features.interactions,
            *(lags if isinstance(lags, dict) else ()),
        ]
        for name in driver_names:
            if name not in self.series:
                raise ValueError(
                    f"features: '{name}' has no entry under series. {suggest_name(name, self.series)}"
                )
        return self

    def get_series(self, name: str) -> SeriesParams:
        """The entry of `name`, completed with the defaults of a known series."""
        return complete_entry(name, self.series.get(name), self.fetch.addresses.get(name, ()))


def parse_settings[Schema: pydantic.BaseModel](schema: type[Schema], values: Any, location: str) -> Schema:
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        first_error = error.errors()[0]
        path = ".".join(str(part) for part in first_error["loc"])
        cause = first_error["msg"].removeprefix("Value error, ")
        if first_error["type"] not in ("value_error", "missing"):
            cause += f", not {first_error['input']!r}."
        raise OilcastError(": ".join(filter(None, (location, path, cause)))) from None


class _Constructor(SafeConstructor):
    def construct_date(self, node: Any) -> Any:
        """An impossible date stays a string, so that the schema's error names its key."""
        try:
            return self.construct_yaml_timestamp(node)
        except ValueError:
            return node.value

    yaml_constructors = SafeConstructor.yaml_constructors | {"tag:yaml.org,2002:timestamp": construct_date}


def read_yaml(path: Path) -> dict[str, Any]:
    # YAML 1.2, as DVC reads it: 1e-3 is a number, and a repeated key is an error.
    yaml = YAML(typ="safe")
    yaml.Constructor = _Constructor
    try:
        values = yaml.load(path) or {}
    except YAMLError as error:
        # The parser's full message quotes the line, which may contain a password.
        mark = getattr(error, "problem_mark", None)
        location = f", line {mark.line + 1}" if mark else ""
        cause = (getattr(error, "problem", None) or "not UTF-8 text").partition(" with value")[0]
        raise OilcastError(f"{path.name} is not valid YAML{location}: {cause}") from None
    if not isinstance(values, dict):
        raise OilcastError(
            f"{path.name} must contain a mapping of keys to values, not a {type(values).__name__}."
        )
    return values


@cache
def _read_template() -> dict[str, Any]:
    return read_yaml(TEMPLATE_DIRECTORY / "params.yaml")


def load_params(*paths: Path) -> Params:
    """Each file's sections replace those of the files before it, and of the template."""
    values = copy.deepcopy(_read_template())
    for path in paths:
        values |= read_yaml(path)
    return parse_settings(Params, values, "params.yaml")
