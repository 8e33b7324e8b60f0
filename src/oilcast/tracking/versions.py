"""Registered models and their versions as typed values. This module alone knows their tag names."""

import datetime as dt
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

from oilcast.params import parse_settings
from oilcast.params.base import Sampling

if TYPE_CHECKING:
    from oilcast.forecasting.specification import ModelSpec

type Alias = Literal["champion", "challenger"]
type DecisionKind = Literal["first", "promoted", "rejected", "refit", "forced", "rollback"]

SAMPLING_ORDER: tuple[Sampling, ...] = get_args(Sampling)
EVENT_TAG_PREFIX = "event."
OWNER_TAG = "workspace"
INPUTS_TAG = "inputs_run"


@dataclass(frozen=True)
class Decision:
    """Why a version received an alias."""

    kind: DecisionKind
    reason: str
    figures: Mapping[str, Any] = field(default_factory=dict)

    def to_tags(self) -> dict[str, str]:
        """An empty value stands for an absent tag."""
        figures = json.dumps(self.figures) if self.figures else ""
        return {"decision": self.kind, "reason": self.reason, "figures": figures}


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    location: str
    run_id: str
    tags: dict[str, str]
    is_override: bool = False  # assigned with --sampling, and another sampling has a different champion

    @property
    def market(self) -> str:
        return self.tags["market"]

    @property
    def sampling(self) -> Sampling:
        return cast(Sampling, self.tags["sampling"])

    @property
    def model(self) -> str:
        return self.tags["model"]

    @property
    def spec_id(self) -> str:
        return self.tags["recipe"]

    @cached_property
    def model_spec(self) -> ModelSpec:
        from oilcast.forecasting.specification import ModelSpec

        source = f"The model spec of {self.name} version {self.number}"
        return parse_settings(ModelSpec, json.loads(self.tags["recipe_json"]), source)

    @property
    def fit_key(self) -> str:
        return self.tags["fit"]

    @property
    def fitted_until(self) -> dt.date:
        return dt.date.fromisoformat(self.tags["fitted_until"])

    @property
    def tuned_until(self) -> dt.date | None:
        return dt.date.fromisoformat(text) if (text := self.tags.get("tuned_until")) else None

    @property
    def calibrated(self) -> bool:
        return self.tags["calibrated"] == "true"

    @property
    def coverage(self) -> dict[float, float]:
        """By central range, the fraction of the backtest's one-step outcomes that it held, if recorded."""
        values = json.loads(self.tags.get("coverage", "{}")) or self.figures.get("coverage", {})
        return {float(width): fraction for width, fraction in values.items()}

    @property
    def decision(self) -> DecisionKind:
        return cast(DecisionKind, self.tags["decision"])

    @property
    def reason(self) -> str:
        return self.tags["reason"]

    @property
    def figures(self) -> dict[str, Any]:
        """The gate's ratios, p-values and coverage. Empty if the gate did not evaluate this version."""
        return json.loads(self.tags.get("figures", "{}"))

    @property
    def rollback_reason(self) -> str | None:
        """Set if a rollback made this version champion. `reason` still explains its promotion."""
        return self.tags.get("rollback")

    @property
    def events(self) -> list[str]:
        """Every alias assignment, oldest first."""
        count = sum(key.startswith(EVENT_TAG_PREFIX) for key in self.tags)
        return [self.tags.get(f"{EVENT_TAG_PREFIX}{number}", "") for number in range(1, count + 1)]

    @property
    def inputs_run_id(self) -> str | None:
        """The run that holds the archive of the data and parameters."""
        return self.tags.get(INPUTS_TAG)


@dataclass(frozen=True)
class PromotionRecord:
    """What promotion stores on a registered model between runs."""

    previous_champions: tuple[int, ...] = ()  # version numbers, oldest first
    excluded: frozenset[str] = frozenset()  # model names and model spec ids that were rolled back
    evaluated: frozenset[str] = frozenset()  # an evaluation key, and the model spec ids evaluated under it
    pinned: bool = False  # the champion was assigned with --sampling

    @classmethod
    def from_tags(cls, tags: Mapping[str, str], champion: Version | None) -> PromotionRecord:
        # The first release had no `pinned` tag, and moved each sampling separately.
        is_manual = champion is not None and champion.reason.startswith(("forced:", "restored"))
        return cls(
            tuple(map(int, tags.get("reigns", "").split())),
            frozenset(tags.get("barred", "").split()),
            frozenset(tags.get("judged", "").split()),
            tags["pinned"] == "true" if "pinned" in tags else is_manual,
        )

    def to_tags(self) -> dict[str, str]:
        return {
            "reigns": " ".join(map(str, self.previous_champions)),
            "barred": " ".join(sorted(self.excluded)),
            "judged": " ".join(sorted(self.evaluated)),
            "pinned": str(self.pinned).lower(),
        }


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    champion: Version | None = None
    challenger: Version | None = None
    record: PromotionRecord = PromotionRecord()
    owner: str | None = None  # the id of the workspace that writes it on a shared server


def build_version_tags(
    model_spec: ModelSpec,
    sampling: Sampling,
    *,
    fit_key: str,
    fitted_until: dt.date,
    tuned_until: dt.date | None,
    calibrated: bool,
    coverage: Mapping[float, float],
) -> dict[str, str]:
    return {
        "market": model_spec.market,
        "sampling": sampling,
        "model": model_spec.model,
        "recipe": model_spec.id,
        "recipe_json": model_spec.model_dump_json(),
        "fit": fit_key,
        "fitted_until": str(fitted_until),
        "tuned_until": str(tuned_until or ""),
        "calibrated": str(calibrated).lower(),
        "coverage": json.dumps(dict(coverage)),
    }


def sort_versions(versions: Iterable[Version]) -> list[Version]:
    """WTI first, and daily before weekly and monthly."""
    return sorted(
        versions,
        key=lambda version: (version.market != "wti", version.market, SAMPLING_ORDER.index(version.sampling)),
    )
