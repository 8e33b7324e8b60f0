"""The section `book`."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, StringConstraints, model_validator

from oilcast.params.base import Name, Strict

MAX_COVERAGE = 3  # a larger bound is a percentage
Currency = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{3}$", to_lower=True)]


class CoverageLimit(Strict):
    """Bounds on the hedged fraction of each month's exposure, up to `months` ahead."""

    months: PositiveInt
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        if not bounds or bounds != sorted(bounds) or max(map(abs, bounds)) > MAX_COVERAGE:
            raise ValueError(f"min={self.min} and max={self.max} are invalid; expected rising fractions.")
        return self


class LimitParams(Strict):
    """Money is in `book.currency`."""

    var: PositiveFloat | None = None  # one day, at 99%
    delta: dict[Name, PositiveFloat] = Field(default_factory=dict)  # long or short, in the market's quantity
    coverage: tuple[CoverageLimit, ...] = ()
    collateral: NonNegativeFloat | None = None


class BookParams(Strict):
    columns: dict[str, str] = Field(default_factory=dict)  # a file's header: its column, or "ignore"
    currency: Currency = "usd"
    # By counterparty, the amount that may be owed without collateral.
    thresholds: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=True)]] = Field(default_factory=dict)
    tracked: tuple[str, ...] = ("positions.csv",)  # the books that the daily job records and checks
    limits: LimitParams = Field(default_factory=LimitParams)
