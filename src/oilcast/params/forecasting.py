"""The sections `features`, `backtest` and `gate`."""

import datetime as dt
from typing import Annotated, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from oilcast.params.base import Name, Probability, Sampling, Strict


class FeatureParams(Strict):
    lags: NonNegativeInt = 5
    windows: tuple[Annotated[int, Field(ge=2)], ...] = (5, 10, 20)
    driver_lags: NonNegativeInt | dict[Name, NonNegativeInt] = 1
    interactions: tuple[Name, ...] = ()
    drivers: tuple[Name, ...] | None = None
    curve: bool = False


class BacktestParams(Strict):
    start: dt.date | None = None
    end: dt.date | None = None
    samplings: tuple[Sampling, ...] = Field(("daily", "weekly", "monthly"), min_length=1)

    @pydantic.model_validator(mode="after")
    def _validate_date_order(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start={self.start} must not be after end={self.end}.")
        return self


class GateParams(Strict):
    significance: Probability = 0.05
    max_loss: NonNegativeFloat = 0.03
    coverage: dict[Probability, Probability] = Field(default_factory=lambda: {0.8: 0.05, 0.95: 0.025})
