"""The samplings that the pipeline backtests, and the description of a backtest's fits."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from oilcast.backtesting.walk_forward import WalkForward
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


def list_backtest_samplings(history: History, params: Params) -> list[Sampling]:
    return [sampling for sampling in list_samplings(history) if sampling in params.backtest.samplings]


def describe_fits(
    walk: WalkForward, years: Iterable[int], known_fits: Mapping[str, FitDescription]
) -> BacktestDescription:
    """Loads only the fits whose keys `known_fits` lacks."""
    fits: list[FitDescription] = []
    for year in years:
        if (key := walk.get_fit_key(year)) in known_fits:
            fits.append({**known_fits[key], "year": year})
            continue
        fit = walk.load_fit(year)
        curves, importance = fit.model.curves, fit.model.importance
        fits.append(
            FitDescription(year=year, key=key, drivers=fit.drivers, curves=curves, importance=importance)
        )
    return {
        "recipe": walk.model_spec.model_dump(mode="json"),
        "error": None,
        "history": walk.history.fingerprint,
        "fits": fits,
    }
