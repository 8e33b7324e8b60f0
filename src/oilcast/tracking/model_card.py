"""A version's model card, in Markdown: its data, scores by horizon, calibration and limits."""

import re
from collections.abc import Iterable, Mapping

from oilcast.forecasting.artifact import ModelArtifact
from oilcast.tracking.versions import Version

CARD_FILE = "MODEL_CARD.md"
CARD_HEADING = "### Data"
SCORE_COLUMNS = {
    "crps": ("CRPS", "{:.4g}"),
    "crps_skill_garch": ("skill against garch", "{:+.1%}"),
    "crps_skill_no_change": ("skill against no_change", "{:+.1%}"),
    "coverage_80": ("in 80% range", "{:.1%}"),
    "coverage_95": ("in 95% range", "{:.1%}"),
    "outcomes": ("outcomes", "{:.0f}"),
}
MIN_COVERAGE_80 = 0.7


def format_model_card(version: Version, artifact: ModelArtifact, metrics: Mapping[str, float]) -> str:
    """`metrics` are those of the version's backtest run."""
    pattern = re.compile(rf"{version.sampling}/h(\d+)/crps")
    horizons = sorted(int(match[1]) for match in map(pattern.fullmatch, metrics) if match)
    scores = {
        horizon: {name: metrics.get(f"{version.sampling}/h{horizon}/{name}") for name in SCORE_COLUMNS}
        for horizon in horizons
    }
    sections = [
        f"{CARD_HEADING}\n\n{_describe_data(version, artifact)}",
        f"### Scores\n\n{_describe_scores(version, scores)}",
        f"### Calibration\n\n{_describe_calibration(version)}",
        "### Limits\n\n" + "\n".join(f"- {text}" for text in _list_limits(version, artifact, scores)),
    ]
    return "\n\n".join(sections) + "\n"


def _describe_data(version: Version, artifact: ModelArtifact) -> str:
    model_spec, snapshot = artifact.predictor.model_spec, artifact.series
    rows = [
        (
            name,
            "target" if name == model_spec.market else "driver",
            dates[0].date(),
            dates[-1].date(),
            len(dates),
        )
        for name in (model_spec.market, *artifact.predictor.drivers)
        if name in snapshot and len(dates := snapshot[name][: str(version.fitted_until)].index)
    ]
    text = f"Fitted on data up to {version.fitted_until}."
    if version.tuned_until:
        text += f" Its settings were tuned on data up to {version.tuned_until}."
    if snapshot.curves:
        text += f" It carries the futures curves of {', '.join(snapshot.curves)}."
    return f"{text}\n\n{_format_table(('series', 'role', 'first', 'last', 'values'), rows)}"


def _describe_scores(version: Version, scores: Mapping[int, Mapping[str, float | None]]) -> str:
    if not scores:
        return f"Its run has no {version.sampling} scores."
    rows = [
        (
            horizon,
            *("" if value is None else SCORE_COLUMNS[name][1].format(value) for name, value in row.items()),
        )
        for horizon, row in scores.items()
    ]
    table = _format_table(
        (f"{version.sampling} horizon", *(label for label, _ in SCORE_COLUMNS.values())), rows
    )
    unit = version.model_spec.series[version.market].unit or "the price's unit"
    return f"From its run's walk-forward backtest. CRPS is in {unit}; a positive skill is better.\n\n{table}"


def _describe_calibration(version: Version) -> str:
    coverage = [f"the {width:.0%} range held {fraction:.1%}" for width, fraction in version.coverage.items()]
    text = f"Its backtest {'met' if version.calibrated else 'missed'} the gate's coverage limits"
    return f"{text}: one step ahead, {' and '.join(coverage)} of outcomes." if coverage else f"{text}."


def _list_limits(
    version: Version, artifact: ModelArtifact, scores: Mapping[int, Mapping[str, float | None]]
) -> list[str]:
    limits = [
        f"The fit is for origins in {version.fitted_until.year + 1}, and for {artifact.frequency} prices.",
        "The backtest knew each origin's price. A forecast from a nowcast has larger errors.",
    ]
    if scores:
        limits.append(f"Horizons beyond {max(scores)} are not backtested.")
    if worse := [str(horizon) for horizon, row in scores.items() if (row["crps_skill_garch"] or 0) < -0.005]:
        limits.append(f"Its CRPS was higher than garch's at horizon {', '.join(worse)}.")
    coverages = {horizon: row["coverage_80"] for horizon, row in scores.items()}
    if narrow := [str(horizon) for horizon, value in coverages.items() if (value or 0) < MIN_COVERAGE_80]:
        limits.append(f"Its 80% range held under {MIN_COVERAGE_80:.0%} at horizon {', '.join(narrow)}.")
    return limits


def _format_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    labels = list(header)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (labels, ["---"] * len(labels), *rows))
