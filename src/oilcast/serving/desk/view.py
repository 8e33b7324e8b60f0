"""What a page of the desk shows. All of it is in the URL's query."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from oilcast.errors import OilcastError
from oilcast.params.book import Currency
from oilcast.reporting.tables import format_count, join_names
from oilcast.results import Inputs
from oilcast.risk.hedging.policy import Policy, read_policy
from oilcast.risk.valuation.splitting import MAX_MONTHS_AHEAD
from oilcast.serving.book_schemas import Date, Record, Text
from oilcast.serving.schemas import MAX_SCENARIOS, RequestModel

MAX_TRIAL_TRADES = 150  # a request's headers hold 64 kB
TRADES = TypeAdapter(Annotated[list[Record], Field(max_length=MAX_TRIAL_TRADES)])

Texts = Annotated[str, Field(max_length=2000)]  # separated by spaces
Amount = FiniteFloat | None
POLICY_FIELDS = (
    "instruments",
    "period",
    "max_coverage",
    "max_premium",
    "max_collateral",
    "worst_case",
    "counterparty",
)


class View(RequestModel):
    book: Text = ""
    revision: int | None = None
    date: Date = None
    currency: Currency | None = None
    scenario: Texts = ""
    shift: Texts = ""
    trades: str = ""  # trial trades: a JSON list of the rows of a positions file
    run: Texts = ""  # the panels that are computed only on request
    start: Date = None  # of the P&L
    held: bool = False  # the P&L and the VaR's backtest use the positions that the daily job recorded
    # The hedging policy.
    hedge: Texts = ""
    instruments: Texts = "swap collar call put"
    period: Literal["month", "quarter"] = "quarter"
    max_coverage: Amount = None  # in percent
    max_premium: Amount = None
    max_collateral: Amount = None
    worst_case: Amount = None
    counterparty: Text = ""

    @model_validator(mode="before")
    @classmethod
    def drop_empty_fields(cls, values: Any) -> Any:
        return {name: value for name, value in values.items() if value != ""}

    @property
    def has_changes(self) -> bool:
        return bool(self.scenario.strip() or self.shift.strip() or self.trades)

    def list_trades(self) -> list[Record]:
        try:
            return TRADES.validate_json(self.trades or "[]")
        except ValidationError:
            raise OilcastError(
                f"trades is invalid; expected a JSON list of up to {MAX_TRIAL_TRADES} rows."
            ) from None

    def build_policy(self) -> Policy:
        settings = {name: getattr(self, name) for name in POLICY_FIELDS} | {
            "instruments": self.instruments.split()
        }
        del settings["max_coverage"]
        if (percent := self.max_coverage) is not None:
            settings["coverage"] = [{"months": MAX_MONTHS_AHEAD, "max": percent / 100}]
        return read_policy(settings | {"objective": "shortfall" if self.worst_case is None else "premium"})

    def describe_book(self, with_trades: bool = True) -> str:
        name = f"{self.book} (revision {self.revision})" if self.revision else self.book
        count = len(self.list_trades()) if with_trades else 0
        return f"{name} with {format_count(count, 'trial trade')}" if count else name

    def describe_inputs(self, currency: str) -> str:
        texts = tuple(split_texts(self.scenario)), tuple(split_texts(self.shift))
        text = str(Inputs(self.describe_book(), self.date, self.currency or currency, *texts))
        return text if self.date else f"{text}, latest prices"

    def describe_changes(self) -> str:
        changes = [
            f"the {name} {text}"
            for name, text in (("scenario", self.scenario), ("shift", self.shift))
            if text
        ]
        changes += [format_count(len(self.list_trades()), "trial trade")] if self.trades else []
        return f"the book with {join_names(changes)}"

    def format_query(self, **changes: object) -> str:
        fields = self.model_dump(exclude_defaults=True) | changes
        query = urlencode({name: value for name, value in fields.items() if value not in (None, "")})
        return f"?{query}" if query else ""


def split_texts(text: str) -> list[str]:
    """Scenarios or shifts, separated by spaces or semicolons."""
    texts = re.findall(r"[^\s;]+", re.sub(r" ?([=@]) ?", r"\1", " ".join(text.split())))
    if len(texts) > MAX_SCENARIOS:
        raise OilcastError(f"There are {len(texts)} scenarios or shifts; the limit is {MAX_SCENARIOS}.")
    return texts
