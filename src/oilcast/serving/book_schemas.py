"""The request and response types of the routes on a book."""

import datetime as dt
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from oilcast.params.book import Currency
from oilcast.risk.book.reader import MAX_COLUMNS, MAX_POSITIONS
from oilcast.serving.schemas import (
    MAX_SCENARIOS,
    ChampionSummary,
    Confidence,
    Horizons,
    RequestModel,
    Scenarios,
)

Date = Annotated[dt.date | None, BeforeValidator(lambda text: _parse_date(text))]
Text = Annotated[str, Field(max_length=200)]
Rows = list[dict[str, Any]]
Record = Annotated[dict[str, str | float | bool | None], Field(max_length=MAX_COLUMNS)]
Positions = Annotated[
    list[Record],
    Field(
        min_length=1,
        max_length=MAX_POSITIONS,
        fail_fast=True,
        description="Rows with the columns of a positions file.",
        examples=[[{"name": "tank", "market": "wti", "instrument": "spot", "quantity": 200000}]],
    ),
]
HedgeMarkets = Annotated[list[Text], Field(max_length=20, description="Further markets to hedge with.")]


def _parse_date(text: object) -> object:
    return dt.date.fromisoformat(text) if isinstance(text, str) else text


class FileOptions(RequestModel):
    map: Annotated[
        list[Text], Field(max_length=MAX_COLUMNS, description="HEADER=COLUMN or HEADER=ignore.")
    ] = Field([])


class SaveOptions(FileOptions):
    base_revision: Annotated[int | None, Field(ge=0, description="The one that was edited; 0 if new.")] = None


class BookOptions(FileOptions):
    as_of: Date = None
    currency: Currency | None = None


class PnlOptions(BookOptions):
    start: Date = None
    end: Date = None


class ValueOptions(BookOptions):
    shift: Annotated[list[Text], Field(max_length=MAX_SCENARIOS, description="+10%, wti=-30% or vol=+5.")] = (
        Field([])
    )


class RiskOptions(ValueOptions):
    horizon: Annotated[Horizons, Field(min_length=1)] = Field([1, 10])
    confidence: Confidence = 0.99
    scenario: Scenarios = Field([])


class CollateralOptions(ValueOptions):
    confidence: Confidence = 0.95
    scenario: Scenarios = Field([])


class BudgetOptions(CollateralOptions):
    hedge: HedgeMarkets = Field([])
    mean: Literal["curve", "model"] = "curve"


class HedgeOptions(BudgetOptions):
    policy: Annotated[
        dict[str, Any] | None,
        BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value),
        Field(description="The content of a policy file; in a query, as JSON."),
    ] = None


class BookResponse(BaseModel, extra="allow"):
    """Each of the result's tables is a further key, with a list of rows."""

    origin: dt.date
    currency: str
    confidence: float | None = None
    champions: list[ChampionSummary]
    notes: list[str]


class PositionsResponse(BaseModel):
    positions: Annotated[Rows, Field(description="With the standard columns.")]
    descriptions: Annotated[list[str], Field(description="Each position in words.")]
    notes: list[str]


class BookSummary(BaseModel):
    name: str
    revision: Annotated[int | None, Field(description="Null for the workspace's positions.csv.")]


class BookList(BaseModel):
    books: list[BookSummary]
