"""The stages promote and forecast."""

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.production.promotion.promote import promote
from oilcast.runtime.console import print_note
from oilcast.runtime.files import write_json
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store
from oilcast.workspace.versioning import is_dvc_experiment


def save_champions(context: Context) -> None:
    """Promote, and write champions.json so that a change of champion invalidates the later stages."""
    workspace = context.require_workspace()
    for line in promote(context):
        print_note(line)
    context.cache.prune()
    champions = {
        version.name: {
            "market": version.market,
            "sampling": version.sampling,
            "model": version.model,
            "recipe": version.spec_id,
            "fit": version.fit_key,
            "fitted_until": version.fitted_until,
            "decision": version.decision,
            "reason": version.reason,
            "version": version.number,
            "calibrated": version.calibrated,
        }
        for version in Registry(Store(workspace)).list_active_champions()
    }
    write_json(Outputs(workspace).champions, dict(sorted(champions.items())))


def save_forecast(context: Context) -> None:
    from oilcast.production.issuing import issue_forecast
    from oilcast.production.live import LiveOptions, forecast_champions

    workspace = context.require_workspace()
    # An experiment registers no model, so before the first promotion it has no champion to load.
    needs_benchmark = is_dvc_experiment(workspace) and not Registry(Store(workspace)).list_active_champions()
    options = LiveOptions(model="garch" if needs_benchmark else None)
    issue_forecast(context, forecast_champions(context, options))
