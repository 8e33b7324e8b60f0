"""Hyperparameter searches: on demand, and as a pipeline stage."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from oilcast.backtesting.outputs import Outputs
from oilcast.backtesting.sweeps import Sweep, Trial
from oilcast.context import Context
from oilcast.errors import OilcastError, ShortHistoryError, suggest_name
from oilcast.models.catalog import find_user_code, get_import_path
from oilcast.params.tuning import ModelParams
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_json

if TYPE_CHECKING:
    from oilcast.features.history import History
    from oilcast.models.base import Model

type TrialCallback = Callable[[Sweep, Trial], None]

DEFAULT_TRIALS = 12
MAX_TRIALS = 1000


def save_sweeps(context: Context, model: str | None = None) -> None:
    """Write outputs/tune/MODEL.json for `model`, or for every model with one start of Ray."""
    outputs, params = Outputs(context.require_workspace()), context.params
    names = [model] if model else list(params.models)
    for name in names:
        get_import_path(name, params)  # rejects an unknown name
    sweeps = []
    if budgets := {name: trials for name in names if (trials := _get_trial_count(context, name))}:
        histories = [history for history in outputs.read_histories().values() if history.frequency == "daily"]
        sweeps = _run_model_sweeps(context, list(budgets.items()), histories)
    for name in names:
        by_market = {sweep.market: sweep.to_dict() for sweep in sweeps if sweep.model == name}
        write_json(outputs.get_sweep_file(name), by_market)


def tune_models(
    context: Context,
    model: str | type[Model] | None = None,
    market: str | None = None,
    trials: int | None = None,
    address: str | None = None,
    on_trial: TrialCallback = lambda sweep, trial: None,
) -> list[Sweep]:
    """Search on the context's data. On a workspace's own data, each trial becomes an MLflow run."""
    models = [model] if model else [name for name, entry in context.params.models.items() if entry.trials]
    if not models:
        raise OilcastError("No model in params.yaml has trials. Select one with --model.")
    if trials is not None and trials < 1:
        raise OilcastError(f"trials={trials} is out of range; expected 1 to {MAX_TRIALS}.")
    budgets = [(name, trials or _get_trial_count(context, name) or DEFAULT_TRIALS) for name in models]
    histories = _select_histories(context, market)
    if context.data is not None:
        return _run_model_sweeps(context, budgets, histories, address, on_trial)
    from oilcast.reporting.plots import render_sweep_plots
    from oilcast.tracking.store import Store
    from oilcast.tracking.sweeps import SweepTracker

    tracker = SweepTracker(Store(context.require_workspace()), render_sweep_plots)

    def track_trial(sweep: Sweep, trial: Trial) -> None:
        tracker.log_trial(sweep, trial)
        on_trial(sweep, trial)

    sweeps = _run_model_sweeps(context, budgets, histories, address, track_trial)
    for sweep in sweeps:
        tracker.log_sweep(sweep)
    return sweeps


def _get_trial_count(context: Context, model: str | type[Model]) -> int:
    return context.params.models.get(model, ModelParams()).trials if isinstance(model, str) else 0


def _select_histories(context: Context, market: str | None) -> list[History]:
    from oilcast.features.builder import build_all_histories

    histories = {history.market: history for history in build_all_histories(context.snapshot, context.params)}
    if market:
        if market not in histories:
            raise OilcastError(f"market='{market}' is not in the data. {suggest_name(market, histories)}")
        return [histories[market]]
    if not (daily := [history for history in histories.values() if history.frequency == "daily"]):
        raise OilcastError(f"No market has daily prices. Select one with --market: {', '.join(histories)}.")
    return daily


def _run_model_sweeps(
    context: Context,
    budgets: Sequence[tuple[str | type[Model], int]],
    histories: Sequence[History],
    address: str | None = None,
    on_trial: TrialCallback | None = None,
) -> list[Sweep]:
    """Return a Sweep for each model and market, including those that cannot be tuned."""
    from oilcast.forecasting.specification import ModelSpec
    from oilcast.tuning.cluster import Cluster
    from oilcast.tuning.objective import create_search, select_folds
    from oilcast.tuning.sweeps import run_sweeps

    params, sweeps, requests, code_paths = context.params, {}, [], []
    for model, trials in budgets:
        if trials > MAX_TRIALS:
            raise OilcastError(f"trials={trials} is out of range; expected 1 to {MAX_TRIALS}.")
        for history in histories:
            spec = ModelSpec.from_params(model, history.market, [history.market, *history.published], params)
            fixed = params.models.get(spec.model, ModelParams()).settings
            sweeps[spec.model, spec.market] = sweep = Sweep(
                spec.model, spec.market, history.frequency, fixed=fixed
            )
            try:
                search = create_search(spec, history, params, trials, context.cache)
            except ShortHistoryError as error:
                sweeps[spec.model, spec.market] = replace(sweep, reason=str(error))
            else:
                requests.append((replace(sweep, folds=select_folds(history, params)), search))
                code_paths.append(find_user_code(spec.import_path))
    with Cluster(params.compute, filter(None, code_paths), address) as cluster:
        sweeps |= {(sweep.model, sweep.market): sweep for sweep in run_sweeps(requests, cluster, on_trial)}
    for sweep in sweeps.values():
        if not sweep.is_tuned:
            print_note(f"{sweep.title}: not tuned, so the default settings apply. {sweep.reason}")
    return list(sweeps.values())
