"""The keys that every study's params.yaml has."""

import datetime as dt
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from oilcast.params.base import Probability, Strict
from oilcast.params.tuning import Space

QUICK_RUN_LIMIT = 2  # the maximum number of trials, folds, epochs and seeds with `quick: true`


class StudyProtocol(Strict):
    quick: bool
    end: dt.date
    train: Probability  # the training fraction of the sample
    seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], Field(min_length=1)]

    def limit_count(self, count: int) -> int:
        return min(count, QUICK_RUN_LIMIT) if self.quick else count


class SearchPlan(Strict):
    sampler: Literal["gp", "tpe", "random", "grid"]
    trials: Annotated[int, Field(ge=1, le=1000)]
    space: Annotated[Space, Field(min_length=1)]
    parallel: PositiveInt = 2
