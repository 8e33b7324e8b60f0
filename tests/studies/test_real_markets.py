"""The naive rows under the shipped protocols, against figures computed without oilcast."""

import numpy as np
import pytest
from workspaces import REPOSITORY

from oilcast.environment import create_context
from oilcast.params import parse_settings, read_yaml
from oilcast.studies.bayesian_dl.reproduction import build_naive_forecasts, build_task, compute_scores
from oilcast.studies.ml_comparison.reproduction import split_rows
from oilcast.studies.run import STUDIES
from oilcast.studies.study import Study


@pytest.fixture(scope="module")
def create_study(real_data, tmp_path_factory):
    context = create_context(real_data / "markets", tmp_path_factory.mktemp("no-workspace"))

    def create_from_shipped_protocol(name):
        values = read_yaml(REPOSITORY / "pipelines" / name / "params.yaml")
        return Study(name, context, parse_settings(STUDIES[name][0], values, name), None)

    return create_from_shipped_protocol


@pytest.mark.parametrize(
    ("market", "sampling", "expected_dollars", "expected_standardised"),
    [
        ("wti", "daily", 2.329, [0.0761]),
        ("wti", "weekly", 3.092, [0.1012, 0.0855]),
        ("wti", "monthly", 6.037, [0.1977, 0.1357]),
        ("brent", "daily", 1.736, [0.0511]),
        ("brent", "weekly", 3.181, [0.0933, 0.0773]),
        ("brent", "monthly", 6.784, [0.1991, 0.1406]),
    ],
)
def test_bayesian_dl_naive_rmse(create_study, market, sampling, expected_dollars, expected_standardised):
    study = create_study("bayesian-dl")
    prices = study.select_series({market: study.protocol.markets[market]})[market]
    task = build_task(study, prices, market, sampling, "gru")
    scores = [compute_scores(task, [forecast]) for forecast in build_naive_forecasts(task, prices).values()]
    assert round(scores[0]["rmse_usd"], 3) == expected_dollars
    assert [round(score["rmse"], 4) for score in scores] == expected_standardised


def test_ml_comparison_naive_rmse(create_study):
    study = create_study("ml-comparison")
    changes = np.diff(study.select_series({"brent": study.protocol.start})["brent"])
    _, test_rows = split_rows(len(changes), study.protocol.train, None)
    assert round(np.sqrt(np.mean(changes[test_rows] ** 2)), 3) == 2.474
