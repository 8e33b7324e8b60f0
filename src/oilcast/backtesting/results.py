"""What a backtest produces."""

from typing import TypedDict

import pandas as pd

from oilcast.backtesting.walk_forward import WalkForward, get_year
from oilcast.features.builder import list_samplings
from oilcast.features.history import History
from oilcast.params import Params
from oilcast.params.base import Sampling


class FitDescription(TypedDict):
    """One year's entry in fits.json."""

    year: int
    key: str
    drivers: tuple[str, ...]
    curves: dict[str, list[float]]  # losses by epoch
    importance: dict[str, float]


class BacktestDescription(TypedDict):
    """The content of fits.json."""

    recipe: dict[str, object]  # the model spec
    error: str | None
    history: str  # its fingerprint
    fits: list[FitDescription]


def run_pipeline_backtest(walk: WalkForward, params: Params) -> pd.DataFrame | None:
    """The tasks and dates that params.yaml asks for; None if the market has none of those tasks."""
    samplings = list_tasks(walk.history, params)
    return walk.backtest(samplings, None, params.backtest.start, params.backtest.end) if samplings else None


def list_tasks(history: History, params: Params) -> list[Sampling]:
    return [sampling for sampling in list_samplings(history) if sampling in params.backtest.samplings]


def describe_fits(walk: WalkForward, table: pd.DataFrame) -> BacktestDescription:
    fits = []
    for year in sorted(set(get_year(table["origin"]).tolist())):
        fit = walk.load_fit(year)
        key, model = walk.get_fit_key(year), fit.model
        fits.append(
            FitDescription(
                year=year, key=key, drivers=fit.drivers, curves=model.curves, importance=model.importance
            )
        )
    return {
        "recipe": walk.model_spec.model_dump(mode="json"),
        "error": None,
        "history": walk.history.fingerprint,
        "fits": fits,
    }
