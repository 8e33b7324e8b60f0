"""The model registry."""

from pathlib import Path

from oilcast.environment import create_context
from oilcast.params.base import Sampling

__all__ = ["promote", "restore", "rollback", "ui"]


def promote(
    market: str | None = None,
    sampling: Sampling | None = None,
    *,
    model: str | None = None,
    force: str | None = None,
) -> list[str]:
    """Publish the backtests, refit the champions and run the gate where it is due.

    `force` is the reason for making `model` champion without the gate; by default, the model with the
    lowest one-step CRPS. With `force`, `sampling` moves one registered model only. Returns a line for each
    market.
    """
    from oilcast.production.promotion import promote as promotion

    return promotion.promote(create_context(), market, sampling, model=model, force=force)


def rollback(market: str | None = None, sampling: Sampling | None = None) -> str:
    """Restore the previous champion of a market (by default WTI), or of one of its samplings."""
    from oilcast.production.promotion.rollback import roll_back

    return "\n".join(roll_back(create_context(), market, sampling))


def restore(
    directory: Path | str,
    market: str | None = None,
    sampling: Sampling | None = None,
    version: int | None = None,
) -> str:
    """Write the data/ and params.yaml of a version (by default WTI's daily champion) to a new directory."""
    from oilcast.errors import OilcastError
    from oilcast.tracking.registry import Registry, filter_champions
    from oilcast.tracking.runs.inputs import restore_inputs
    from oilcast.tracking.store import Store

    registry = Registry(Store(create_context().require_workspace()))
    source = filter_champions(registry.list_champions(), market, sampling)[0]
    if version is not None:
        versions = {registered.number: registered for registered in registry.list_versions(source.name)}
        if version not in versions:
            raise OilcastError(f"{source.name} has no version {version}; expected one of {list(versions)}.")
        source = versions[version]
    restore_inputs(registry.store, source, Path(directory))
    return f"Wrote the data and parameters of {source.name} version {source.number} to {directory}."


def ui(host: str = "127.0.0.1", port: int = 5000) -> None:
    """Print a link to the workspace's runs, and serve MLflow's UI until interrupted."""
    from oilcast.tracking.store import Store
    from oilcast.tracking.ui import run_ui

    run_ui(Store(create_context().require_workspace()), host, port)
