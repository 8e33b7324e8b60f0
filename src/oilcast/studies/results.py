"""A study's scores, the published figures that they are compared with, and the verdicts on claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from oilcast.backtesting.sweeps import Sweep
from oilcast.params.base import Strict
from oilcast.studies.fits import FitResult
from oilcast.studies.scores import Scores

NEARLY_ALL_FRACTION = 0.8  # the threshold for a claim about "nearly all" cases


class ResultKey(NamedTuple):
    market: str
    sampling: str
    model: str
    variant: str


class Publication(Strict):
    title: str
    source: str
    figures: dict[str, Scores]  # by the fields of a ResultKey, joined with spaces

    def get_figures(self, key: ResultKey) -> Scores:
        """A variant's suffix is ignored: test-shuffled is compared with the paper's test."""
        return self.figures.get(" ".join(key._replace(variant=key.variant.partition("-")[0])), {})


@dataclass(frozen=True)
class Claim:
    text: str
    holds: bool | None  # None if it cannot be checked
    evidence: str

    @property
    def verdict(self) -> str:
        return "cannot be checked" if self.holds is None else "holds" if self.holds else "does not hold"


@dataclass
class Results:
    publication: Publication
    scores: dict[ResultKey, Scores] = field(default_factory=dict)
    fits: dict[ResultKey, FitResult] = field(default_factory=dict)  # of the first seed
    sweeps: dict[ResultKey, Sweep] = field(default_factory=dict)

    def add_scores(self, key: ResultKey, scores: Mapping[Any, Any], fits: Sequence[FitResult] = ()) -> None:
        self.scores.setdefault(key, {}).update({str(name): float(value) for name, value in scores.items()})
        if fits:
            self.fits[key] = fits[0]

    def get_figures(self, key: ResultKey) -> Scores:
        """Our METRIC, and the paper's as published_METRIC."""
        published = self.publication.get_figures(key)
        return self.scores[key] | {f"published_{name}": value for name, value in published.items()}

    def select_variant(self, variant: str) -> dict[str, Scores]:
        """The figures by model."""
        return {key.model: self.get_figures(key) for key in self.scores if key.variant == variant}

    def to_wide_table(self) -> pd.DataFrame:
        return pd.DataFrame(key._asdict() | self.get_figures(key) for key in self.scores)

    def to_long_table(self, study_name: str) -> pd.DataFrame:
        rows = [
            (study_name, *key, metric, value, self.publication.get_figures(key).get(metric))
            for key, scores in self.scores.items()
            for metric, value in scores.items()
        ]
        return pd.DataFrame(rows, columns=["study", *ResultKey._fields, "metric", "value", "published"])
