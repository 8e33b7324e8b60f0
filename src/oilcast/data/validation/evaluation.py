"""The evaluation of the validation rules, and the error that lists their violations."""

import datetime as dt
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from oilcast.data.validation.rules import Rule, RuleSet, build_series_rules
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams

MAX_LISTED_VIOLATIONS = 10
ACCEPT_ADVICE = (
    "If a gap, a stuck value or a jump is real, give the series `accept: ['YYYY-MM-DD']` in params.yaml, "
    "or --accept YYYY-MM-DD in `oilcast data add`. A new entry needs its `role` too."
)

# Gives the indices of the failing rows for each rule.
type Evaluator = Callable[[RuleSet], list[np.ndarray]]


@dataclass(frozen=True)
class RuleViolation:
    check: str
    date: dt.date
    value: float
    problem: str


@dataclass(frozen=True)
class ValidationResult:
    """The checks that an input passed, and the violations that its `accept` dates cover."""

    checks: tuple[str, ...]
    accepted: tuple[RuleViolation, ...]


class ValidationError(OilcastError):
    """An input broke a validation rule. `lines` has one line for each violation.

    `is_acceptable` is true if `accept` can cover any of them.
    """

    def __init__(self, lines: list[str], is_acceptable: bool = False) -> None:
        super().__init__(lines, is_acceptable)
        self.lines, self.is_acceptable = lines, is_acceptable

    def __str__(self) -> str:
        text = "\n  ".join(["The data failed validation.", *self.lines]) + "\nCorrect the data."
        return f"{text} {ACCEPT_ADVICE}" if self.is_acceptable else text


def find_failing_rows(rule_set: RuleSet) -> list[np.ndarray]:
    """The NumPy evaluator."""
    failing_rows = []
    for rule in rule_set.rules:
        column = rule_set.table[rule.column]
        fails = np.isnan(column) if rule.required else np.zeros(len(column), dtype=bool)
        if rule.minimum is not None:
            fails |= column < rule.minimum
        if rule.maximum is not None:
            fails |= column > rule.maximum
        failing_rows.append(np.flatnonzero(fails))
    return failing_rows


def enforce_rules(
    rule_set: RuleSet,
    label: str,
    accepted_dates: Collection[dt.date] = (),
    evaluator: Evaluator = find_failing_rows,
    build_trusted_rules: Callable[[], RuleSet] | None = None,
) -> ValidationResult:
    """Raise a ValidationError that names the input as `label`, unless every violation is accepted.

    `build_trusted_rules` describes an earlier version that passed validation: its violations are accepted.
    """
    failing_rows, known_violations = evaluator(rule_set), set()
    if build_trusted_rules and any(map(len, failing_rows)):
        trusted = build_trusted_rules()
        known_violations = {
            _build_violation(trusted, rule, row_index)
            for rule, row_indices in zip(trusted.rules, find_failing_rows(trusted), strict=True)
            for row_index in row_indices
        }
    dates = rule_set.table["date"]
    accepted: list[RuleViolation] = []
    lines: list[str] = []
    is_acceptable = False
    for rule, row_indices in zip(rule_set.rules, failing_rows, strict=True):
        for violation in (_build_violation(rule_set, rule, row_index) for row_index in row_indices):
            if rule.acceptable and (violation.date in accepted_dates or violation in known_violations):
                accepted.append(violation)
            elif rule.whole_table:
                lines.insert(
                    0, f"{label} ({len(dates):,} values, {dates[0]} to {dates[-1]}) {violation.problem}."
                )
            else:
                is_acceptable |= rule.acceptable
                lines.append(f"{label}, {violation.date}: {violation.value:.10g} {violation.problem}.")
    if len(lines) > MAX_LISTED_VIOLATIONS:
        lines[MAX_LISTED_VIOLATIONS:] = [f"{label} has {len(lines) - MAX_LISTED_VIOLATIONS:,} more findings."]
    if lines:
        raise ValidationError(lines, is_acceptable)
    return ValidationResult(tuple(dict.fromkeys(rule.check for rule in rule_set.rules)), tuple(accepted))


def enforce_series_rules(
    series: pd.Series,
    series_params: SeriesParams,
    today: dt.date,
    label: str,
    evaluator: Evaluator = find_failing_rows,
    trusted: pd.Series | None = None,
) -> ValidationResult:
    """`trusted` is an earlier version that passed validation: its own violations count as accepted."""
    if series.empty:
        raise ValidationError([f"{label} has no values."])
    build_trusted_rules = (
        None if trusted is None else partial(build_series_rules, trusted, series_params, today)
    )
    rule_set = build_series_rules(series, series_params, today)
    return enforce_rules(rule_set, label, series_params.accept, evaluator, build_trusted_rules)


def _build_violation(rule_set: RuleSet, rule: Rule, row_index: int) -> RuleViolation:
    row = {name: column[row_index] for name, column in rule_set.table.items()}
    problem = rule.problem.format_map(row).removeprefix("after nan ")
    return RuleViolation(rule.check, row["date"].item(), float(row.get("value", row[rule.column])), problem)
