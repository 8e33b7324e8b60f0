"""A hedging policy: what to minimise, with which instruments, and within which limits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from oilcast.errors import OilcastError
from oilcast.params import parse_settings, read_yaml
from oilcast.params.base import Name, Strict
from oilcast.params.book import CoverageLimit

type PolicySource = Policy | Path | str | Mapping[str, object]
HedgeInstrument = Literal["swap", "collar", "call", "put"]
DEFAULT_MAX_COVERAGE = 2.0  # a cross hedge can need more than its exposure's volume


class MarketTerms(Strict):
    """In the market's own units. A cost is the distance from the mid price at which one can trade."""

    cost: NonNegativeFloat = 0.0
    option_cost: NonNegativeFloat = 0.0  # for each option of a collar
    lot_size: PositiveFloat | None = None  # for each month


class Policy(Strict):
    """Money is in the result's currency."""

    objective: Literal["shortfall", "premium"] = "shortfall"
    instruments: tuple[HedgeInstrument, ...] = Field(("swap", "collar", "call", "put"), min_length=1)
    period: Literal["month", "quarter"] = "month"
    # How far a bought option is out of the money, as fractions of the forward price.
    strikes: tuple[Annotated[float, Field(ge=0, le=0.6)], ...] = Field(
        (0, 0.1, 0.2), min_length=1, max_length=8
    )
    markets: dict[Name, MarketTerms] = Field(default_factory=dict)
    coverage: tuple[CoverageLimit, ...] = ()
    worst_case: float | None = None  # the least total cash flow, on average over the tail
    max_premium: NonNegativeFloat | None = None
    max_collateral: NonNegativeFloat | None = None  # the peak, on average over the tail
    counterparty: str = Field("", max_length=200)

    @model_validator(mode="after")
    def _validate_settings(self) -> Self:
        months = [band.months for band in self.coverage]
        if months != sorted(set(months)):
            raise ValueError(f"coverage has months={months}; expected each band to end after the one before.")
        if self.objective == "premium" and self.worst_case is None:
            raise ValueError("objective=premium needs worst_case, the least acceptable total cash flow.")
        return self

    def find_band(self, tenor: int) -> CoverageLimit | None:
        """`tenor` is 1 for next month. None beyond the last band, where nothing is traded."""
        bands = self.coverage or (CoverageLimit(months=tenor, max=DEFAULT_MAX_COVERAGE),)
        return next((band for band in bands if tenor <= band.months), None)


def read_policy(source: PolicySource | None) -> Policy:
    """From a YAML file or a mapping."""
    if isinstance(source, Policy):
        return source
    if not isinstance(source, Path | str):
        return parse_settings(Policy, dict(source or {}), "policy")
    if not (path := Path(source)).is_file():
        raise OilcastError(f"The policy file {path} does not exist.")
    return parse_settings(Policy, read_yaml(path), path.name)
