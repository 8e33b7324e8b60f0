"""Hyperparameter searches: on demand, and as a pipeline stage."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from oilcast.backtesting.outputs import Outputs
from oilcast.backtesting.sweeps import Sweep, SweepListener
from oilcast.context import Context
from oilcast.errors import OilcastError, ShortHistoryError, suggest_name
from oilcast.models.catalog import find_user_code, get_import_path
from oilcast.params.tuning import ModelParams
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_json

if TYPE_CHECKING:
    from oilcast.features.history import History
    from oilcast.models.base import Model
    from oilcast.tracking.runs.sweeps import SweepTracker

DEFAULT_TRIALS = 12
MAX_TRIALS = 1000


def save_sweeps(context: Context) -> None:
    """Write outputs/tune/MODEL.json for every model, with one start of Ray."""
    outputs, names = Outputs(context.require_workspace()), list(context.params.models)
    for name in names:
        get_import_path(name, context.params)  # rejects an unknown name
    sweeps = []
    if budgets := [(name, trials) for name in names if (trials := _get_trial_count(context, name))]:
        histories = [history for history in outputs.read_histories().values() if history.frequency == "daily"]
        sweeps = _run_model_sweeps(context, budgets, histories, force_ray=True)
    for name in names:
        own = [sweep for sweep in sweeps if sweep.model == name]
        write_json(outputs.get_sweep_file(name), {sweep.market: sweep.to_dict() for sweep in own})
        if trial_count := sum(len(sweep.trials) for sweep in own):
            markets = ", ".join(sweep.market for sweep in own if sweep.trials)
            print_note(f"{name}: {trial_count} trials on {markets}")


def tune_models(
    context: Context,
    model: str | type[Model] | None = None,
    market: str | None = None,
    trials: int | None = None,
    address: str | None = None,
) -> list[Sweep]:
    """Search on the context's data. On a workspace's own data, each trial becomes an MLflow run."""
    from oilcast.tuning.search import TrialPrinter

    models = [model] if model else [name for name, entry in context.params.models.items() if entry.trials]
    if not models:
        raise OilcastError("No model in params.yaml has trials. Select one with --model.")
    if trials is not None and trials < 1:
        raise OilcastError(f"trials={trials} is out of range; expected 1 to {MAX_TRIALS}.")
    budgets = [(name, trials or _get_trial_count(context, name) or DEFAULT_TRIALS) for name in models]
    return _run_model_sweeps(context, budgets, _select_histories(context, market), address, [TrialPrinter()])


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


def _open_tracker(context: Context, histories: Sequence[History]) -> SweepTracker | nullcontext[None]:
    if context.data is not None:
        return nullcontext()
    from oilcast.reporting.plots import render_sweep_plots
    from oilcast.tracking.runs.sweeps import SweepTracker
    from oilcast.tracking.store import Store

    by_market = {history.market: history for history in histories}
    return SweepTracker(Store(context.require_workspace()), render_sweep_plots, by_market.__getitem__)


def _run_model_sweeps(
    context: Context,
    budgets: Sequence[tuple[str | type[Model], int]],
    histories: Sequence[History],
    address: str | None = None,
    listeners: Sequence[SweepListener] = (),
    force_ray: bool = False,
) -> list[Sweep]:
    """Return a Sweep for each model and market, including those that cannot be tuned."""
    from oilcast.forecasting.specification import ModelSpec
    from oilcast.tuning.cluster import Cluster
    from oilcast.tuning.objective import create_search
    from oilcast.tuning.search import needs_ray, run_sweeps

    params, sweeps, searches, code_paths = context.params, {}, [], []
    for model, trials in budgets:
        if trials > MAX_TRIALS:
            raise OilcastError(f"trials={trials} is out of range; expected 1 to {MAX_TRIALS}.")
        for history in histories:
            market = history.market
            model_spec = ModelSpec.from_params(model, market, [market, *history.published.columns], params)
            try:
                searches.append(create_search(model_spec, history, params, trials, context.cache))
                sweeps[model_spec.model, market] = searches[-1].sweep
            except ShortHistoryError as error:
                sweeps[model_spec.model, market] = Sweep(
                    model_spec.model, market, history.frequency, reason=str(error)
                )
            code_paths.append(find_user_code(model_spec.import_path))
    with (
        _open_tracker(context, histories) as tracker,
        Cluster(params.compute, filter(None, code_paths), address) as cluster,
    ):
        backend = cluster if force_ray or needs_ray(searches, cluster) else None
        for sweep in run_sweeps(searches, backend, [tracker, *listeners] if tracker else listeners):
            sweeps[sweep.model, sweep.market] = sweep
            if tracker:
                tracker.log_sweep(sweep)
    for sweep in sweeps.values():
        if not sweep.is_tuned:
            print_note(f"{sweep.title}: not tuned, so the default settings apply. {sweep.reason}")
    return list(sweeps.values())
