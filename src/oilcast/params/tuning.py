"""The sections `models`, `tune` and `compute`."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from oilcast.params.base import Strict


class Range(Strict):
    """Both bounds are inclusive. Two integer bounds give a range of integers."""

    low: int | float
    high: int | float
    log: bool = False

    @pydantic.model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(
                f"low must be below high, and above 0 on a log scale; got low={self.low}, high={self.high}."
            )
        return self


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]


class ModelParams(Strict):
    import_path: str | None = Field(None, alias="class")
    settings: dict[str, Any] = Field(default_factory=dict)
    trials: NonNegativeInt = 0
    space: Space | None = None


class TuneParams(Strict):
    sampler: Literal["gp", "tpe", "random", "grid"] = "gp"
    folds: PositiveInt = 3
    parallel: PositiveInt = 2
    seconds: PositiveFloat | None = None
    asha: bool = False


class ComputeParams(Strict):
    address: str | None = None
    cpus: PositiveFloat = 1
    gpus: Annotated[float, Field(ge=0)] | None = None
