"""The request and response types, from which the OpenAPI description is generated."""

import datetime as dt
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, SkipValidation, model_validator, with_config

from oilcast.errors import suggest_name
from oilcast.forecasting.request import MAX_ROWS
from oilcast.forecasting.targets import LiveSampling

MAX_SCENARIOS = 20
MAX_HORIZONS = 64
UNKNOWN_KEY_HINTS = {
    "market": "Select a market in the URL, as in /invocations?market=brent.",
    "sampling": "Select a sampling in the URL, as in /invocations?sampling=monthly.",
}

Scenarios = Annotated[
    list[Annotated[str, Field(max_length=100)]],
    Field(
        max_length=MAX_SCENARIOS,
        description="MARKET=130, MARKET=+30% or MARKET=130@DATE.",
        examples=[["brent=+30%"]],
    ),
]
Horizons = Annotated[list[Annotated[int, Field(ge=1, le=1000)]], Field(max_length=MAX_HORIZONS)]
Confidence = Annotated[float, Field(gt=0, lt=1)]


class RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def reject_unknown_key(cls, values: Any) -> Any:
        """Stops at the first, where pydantic would collect an error for each of any number of keys."""
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                hint = UNKNOWN_KEY_HINTS.get(key) or suggest_name(key[:40], cls.model_fields)
                raise ValueError(f"{key[:40]!r} is not a known key. {hint}")
        return values


@with_config(extra="forbid")
class PriceRow(TypedDict):
    date: Annotated[str, Field(description="YYYY-MM-DD; a time may follow.", examples=["2019-01-04"])]
    value: Annotated[float, Field(examples=[47.76])]
    series: NotRequired[Annotated[str | None, Field(description="By default the market.", examples=["wti"])]]
    contract: NotRequired[
        Annotated[str | None, Field(description="YYYY-MM: the value is this futures contract's settlement.")]
    ]


@with_config(extra="forbid")
class PriceColumns(TypedDict):
    date: list[str]
    value: list[float]
    series: NotRequired[list[str | None]]
    contract: NotRequired[list[str | None]]


class SplitTable(RequestModel):
    columns: Annotated[list[Literal["date", "value", "series", "contract"]], Field(max_length=4)]
    data: SkipValidation[list[list[str | float | None]]]
    index: Any = None


class InvocationParams(RequestModel):
    extend: Annotated[bool, Field(description="False: the request is the whole history.")] = True
    confidence: Confidence = 0.99


# forecasting.request validates the rows, as it does for an exported model.
PriceRows = SkipValidation[Annotated[list[PriceRow], Field(max_length=MAX_ROWS)] | None]


class Invocation(RequestModel):
    """Price rows under exactly one of the first four keys."""

    dataframe_records: PriceRows = None
    dataframe_split: SplitTable | None = None
    instances: PriceRows = None
    inputs: SkipValidation[list[PriceRow] | PriceColumns | None] = None
    params: InvocationParams | None = None


class VersionQuery(RequestModel):
    alias: Literal["champion", "challenger"] | None = None
    version: Annotated[int | None, Field(ge=1, le=10**9, description="A registered version's number.")] = None

    @model_validator(mode="after")
    def reject_two_selectors(self) -> Self:
        if self.alias and self.version:
            raise ValueError("Give alias or version, not both.")
        return self

    @property
    def selector(self) -> Literal["champion", "challenger"] | int:
        return self.version or self.alias or "champion"


class InvocationQuery(VersionQuery):
    market: str | None = None
    sampling: LiveSampling | None = None


class ForecastQuery(VersionQuery):
    horizon: Horizons = []
    confidence: Confidence = 0.99
    price: Annotated[FiniteFloat | None, Field(description="Your own quote for today.")] = None
    barrels: Annotated[FiniteFloat | None, Field(ge=-1e15, le=1e15, description="Negative if short.")] = None
    above: FiniteFloat | None = None
    below: FiniteFloat | None = None
    touch: Annotated[FiniteFloat | None, Field(description="A price that a close may reach on the way.")] = (
        None
    )
    scenario: Scenarios = []


class ForecastRow(BaseModel, extra="allow"):
    """A row of the forecast table. The quantiles are the further keys qLEVEL, such as q0.5."""

    market: str
    sampling: LiveSampling
    model: str
    version: int | None
    calibrated: bool | None
    unit: str | None
    origin: dt.date
    target: dt.date
    horizon: int
    last: float
    mean: float
    confidence: float
    var_long: float
    es_long: float
    var_short: float
    es_short: float


class ForecastResponse(BaseModel):
    predictions: list[ForecastRow]
    notes: list[str]


class ChampionSummary(BaseModel):
    market: str
    sampling: LiveSampling
    model: str
    version: int
    calibrated: bool
    unit: str | None
    origin: dt.date


class Health(BaseModel):
    status: Annotated[Literal["ok", "degraded"], Field(description="degraded: the last reload failed.")]
    champions: list[ChampionSummary] = []
    errors: list[str] = []


class ErrorResponse(BaseModel):
    error_code: str
    message: str
    errors: Annotated[list[dict[str, Any]], Field(description="Of positions: row, column and message.")] = []
    mapping: Annotated[dict[str, str], Field(description="The proposed column for each unknown header.")] = {}
