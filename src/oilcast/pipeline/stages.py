"""The stages that `oilcast stage` runs, by name."""

from collections.abc import Sequence
from pkgutil import resolve_name

from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.workspace.upgrade import reject_outdated_pipeline

# Imported on demand, so that a process loads only its own stages' libraries.
STAGE_FUNCTIONS = {
    "fingerprint": "oilcast.pipeline.prepare:save_fingerprints",
    "prepare": "oilcast.pipeline.prepare:save_validated_features",
    "tune": "oilcast.pipeline.tune:save_sweeps",
    "diagnose": "oilcast.pipeline.evaluation:save_diagnostics",
    "backtest": "oilcast.pipeline.backtest:save_backtests",
    "compare": "oilcast.pipeline.evaluation:save_comparison",
    "publish": "oilcast.production.publishing:publish_runs",
    "promote": "oilcast.pipeline.production:save_champions",
    "forecast": "oilcast.pipeline.production:save_forecast",
    "report": "oilcast.services.report.page:save_report",
}


def run_stages(context: Context, arguments: Sequence[str]) -> None:
    """Run the named stages in order on one context. The arguments after `backtest` are model names."""
    reject_outdated_pipeline(context.require_workspace().root / "dvc.yaml")
    names = list(arguments)
    model_index = names.index("backtest") + 1 if "backtest" in names else len(names)
    names, models = names[:model_index], names[model_index:]
    for name in names:
        if name not in STAGE_FUNCTIONS:
            raise OilcastError(f"Unknown stage '{name}'. {suggest_name(name, STAGE_FUNCTIONS)}")
    for name in names:
        resolve_name(STAGE_FUNCTIONS[name])(context, *(models if name == "backtest" else ()))
