"""The features stage's validation."""

import pytest
from workspaces import SERIES, make_workspace, write_data

from oilcast.data import expectations
from oilcast.data.validation.evaluation import ValidationError, find_failing_rows
from oilcast.environment import create_context
from oilcast.pipeline.stages import run_stages


def test_new_day_is_validated_without_great_expectations(tmp_path, monkeypatch):
    rule_sets = []

    def record_evaluation(rule_set):
        rule_sets.append(rule_set)
        return find_failing_rows(rule_set)

    def count_evaluations(series, until):
        rule_sets.clear()
        write_data(tmp_path, series, until)
        run_stages(create_context(directory=tmp_path), ["prepare"])
        return len(rule_sets)

    def scale_price(date, factor):
        return SERIES | {"brent": SERIES["brent"].mask(SERIES["brent"].index == date, lambda x: factor * x)}

    make_workspace(tmp_path, with_database=False)
    monkeypatch.setattr(expectations, "evaluate_expectations", record_evaluation)
    assert count_evaluations(SERIES, "2015-11-20") == len(SERIES) + 1  # and the market's features
    assert count_evaluations(SERIES, "2015-11-23") == 0
    with pytest.raises(ValidationError, match=r"2015-11-24.*decimal point"):
        count_evaluations(scale_price("2015-11-24", 100), "2015-11-24")
    assert count_evaluations(scale_price("2014-06-02", 1.01), "2015-11-23") == 2
    assert count_evaluations(SERIES, "2016-01-04") == len(SERIES) + 1
