"""Hyperparameter searches."""

from dataclasses import replace
from typing import Literal

from oilcast.backtesting.sweeps import Sweep
from oilcast.context import DataSource
from oilcast.environment import create_context
from oilcast.models.base import Model
from oilcast.params import parse_settings

__all__ = ["Sweep", "tune"]


def tune(
    model: str | type[Model] | None = None,
    market: str | None = None,
    trials: int | None = None,
    *,
    data: DataSource | None = None,
    seconds: float | None = None,
    sampler: Literal["gp", "tpe", "random", "grid"] | None = None,
    folds: int | None = None,
    parallel: int | None = None,
    asha: bool | None = None,
    address: str | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
) -> list[Sweep]:
    """Search for a model's settings on data before the backtest, and return a Sweep for each market.

    The defaults are the models that have trials in params.yaml, and the daily markets. The other options
    override the `tune` and `compute` keys of the same name; `seconds` without `trials` lifts the trial
    budget. With `data`, a directory or pandas objects, no workspace is needed and nothing is tracked.
    """
    from oilcast.pipeline.tune import MAX_TRIALS, tune_models

    context = create_context(data)
    overrides: dict[str, dict[str, object]] = {
        "tune": {"seconds": seconds, "sampler": sampler, "folds": folds, "parallel": parallel, "asha": asha},
        "compute": {"cpus": cpus, "gpus": gpus},
    }
    sections = {}
    for key, options in overrides.items():
        section = getattr(context.params, key)
        values = dict(section) | {name: value for name, value in options.items() if value is not None}
        sections[key] = parse_settings(type(section), values, "options")
    context = replace(context, params=context.params.model_copy(update=sections))
    return tune_models(context, model, market, MAX_TRIALS if seconds and trials is None else trials, address)
