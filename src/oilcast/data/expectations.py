"""The validation rules as Great Expectations suites, for the pipeline's validate stage."""

import datetime as dt
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.data.snapshot import Snapshot, create_snapshot
from oilcast.data.storage.inputs import list_inputs
from oilcast.data.storage.loading import InputLoader
from oilcast.data.summary import summarize_inputs
from oilcast.data.validation.evaluation import Evaluator, ValidationError, enforce_rules
from oilcast.data.validation.rules import RuleSet, build_feature_rules
from oilcast.params import Params


@cache
def _get_batch_definition() -> Any:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("oilcast").add_dataframe_asset("input")
    return asset.add_batch_definition_whole_dataframe("table")


def evaluate_expectations(rule_set: RuleSet) -> list[np.ndarray]:
    """The Great Expectations evaluator: the indices of the failing rows for each rule."""
    import great_expectations as gx

    table = pd.DataFrame({rule.column: rule_set.table[rule.column] for rule in rule_set.rules}, dtype=float)
    batch = _get_batch_definition().get_batch({"dataframe": table})
    expectations: list[Any] = []
    for index, rule in enumerate(rule_set.rules):
        arguments: dict[str, Any] = {"column": rule.column, "meta": {"rule": index}}
        bounds: dict[str, Any] = {"min_value": rule.minimum, "max_value": rule.maximum}
        expectations.append(gx.expectations.ExpectColumnValuesToBeBetween(**arguments, **bounds))
        if rule.required:
            expectations.append(gx.expectations.ExpectColumnValuesToNotBeNull(**arguments))
    suite = gx.ExpectationSuite("oilcast", expectations=expectations)
    failing_rows: list[set[int]] = [set() for _ in rule_set.rules]
    for result in batch.validate(suite, result_format="COMPLETE").results:
        if not result.success:
            row_indices = result.result["unexpected_index_list"]
            failing_rows[result.expectation_config.meta["rule"]].update(row_indices)
    return [np.array(sorted(row_indices), dtype=int) for row_indices in failing_rows]


def validate_directory(
    directory: Path, params: Params, today: dt.date, evaluator: Evaluator = evaluate_expectations
) -> tuple[Snapshot, list[dict[str, Any]]]:
    """The snapshot, and a reproducible summary of each input. The error lists every input's violations."""
    loader = InputLoader(*list_inputs(directory, params), params, today, evaluator)
    snapshot = create_snapshot(loader)
    input_summaries, errors = summarize_inputs(snapshot, params)
    lines, is_acceptable = [], False
    for error in errors:
        if not isinstance(error, ValidationError):
            raise error
        lines += error.lines
        is_acceptable |= error.is_acceptable
    if errors:
        raise ValidationError(lines, is_acceptable)
    summaries = []
    for summary in input_summaries:
        result = loader.results[summary.name]
        accepted = [asdict(violation) | {"date": str(violation.date)} for violation in result.accepted]
        fields = {key: getattr(summary, key) for key in ("name", "file", "role", "frequency", "rows")}
        dates = {"first": str(summary.first), "last": str(summary.last)}
        summaries.append(fields | dates | {"checks": list(result.checks), "accepted": accepted})
    return snapshot, summaries


def validate_features(market: str, frame: pd.DataFrame, evaluator: Evaluator = evaluate_expectations) -> None:
    """Validate `History.to_frame()`."""
    enforce_rules(build_feature_rules(frame), f"{market}'s features", evaluator=evaluator)
