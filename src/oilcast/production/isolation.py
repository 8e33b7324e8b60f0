"""Whether a run may change production: the aliases, the ledger and what is served."""

import datetime as dt
from pathlib import Path

import pydantic

from oilcast.context import Context
from oilcast.data.storage.directory import CURVE_SUFFIX
from oilcast.errors import OilcastError
from oilcast.runtime.files import write_atomic
from oilcast.tracking.registry import Registry
from oilcast.tracking.store import Store
from oilcast.workspace.paths import Workspace
from oilcast.workspace.versioning import is_dvc_experiment, is_head_behind, query_git

CHECKPOINT_PATH = ".oilcast/production.json"  # ignored by git, so a checkout does not revert it


class Checkpoint(pydantic.BaseModel):
    """The data and the commit of the latest production run."""

    last_dates: dict[str, dt.date] = {}
    commit: str | None = None
    branch: str | None = None


def is_production_run(context: Context) -> bool:
    """False in a DVC experiment, with `--data`, and in a rerun of an earlier commit or of earlier data."""
    return explain_isolation(context) is None


def explain_isolation(context: Context) -> str | None:
    """Why this run must not change production, or None if it may."""
    workspace = context.require_workspace()
    if context.data is not None:
        return "it does not use the workspace's data/"
    if is_dvc_experiment(workspace):
        return "it is a DVC experiment"
    champions = Registry(Store(workspace)).list_active_champions()
    if not champions:
        return None
    current, previous = _build_checkpoint(context), _read_checkpoint(workspace)
    if current.branch is None:
        branches = query_git(workspace.root, "for-each-ref", "--format=%(refname:short)", "refs/heads") or ""
        for branch in branches.split():
            if is_head_behind(workspace.root, branch):
                return f"HEAD is detached at a commit before the branch {branch}"
    # Without a checkpoint, a champion's cut-off is a lower bound on the last date that production saw.
    previous_dates = {version.market: version.fitted_until for version in champions} | previous.last_dates
    markets = sorted(current.last_dates.keys() & previous_dates.keys())
    if any(
        current.last_dates[market] > previous_dates[market]
        for market in markets
        if market in previous.last_dates
    ):
        return None
    reset_hint = f"delete {CHECKPOINT_PATH} if this is the present state"
    for market in markets:
        if current.last_dates[market] < previous_dates[market]:
            hint = reset_hint if market in previous.last_dates else "`oilcast promote --force` accepts it"
            return (
                f"{market} ends on {current.last_dates[market]}, and production has used prices up to "
                f"{previous_dates[market]} ({hint})"
            )
    for revision in filter(None, (previous.branch, previous.commit)):
        if is_head_behind(workspace.root, revision):
            return f"HEAD is a commit before {revision}, where production last ran ({reset_hint})"
    return None


def reject_experiment(workspace: Workspace) -> None:
    """For manual changes, which an earlier commit or earlier data does not prevent."""
    if is_dvc_experiment(workspace):
        raise OilcastError(
            "A DVC experiment cannot move a champion. Run this command in the workspace itself."
        )


def record_production_run(context: Context) -> None:
    """Save the checkpoint against which later runs are compared."""
    workspace, checkpoint = context.require_workspace(), _build_checkpoint(context)
    if checkpoint != _read_checkpoint(workspace):
        write_atomic(_get_checkpoint_file(workspace), checkpoint.model_dump_json(indent=1))


def _build_checkpoint(context: Context) -> Checkpoint:
    root, snapshot = context.require_workspace().root, context.snapshot
    markets = [name for name in snapshot if context.params.get_series(name).is_market]
    last_dates = {market: snapshot[market].index[-1].date() for market in markets}
    # Futures advance the origin on the days between two releases of spot prices.
    last_dates |= {
        f"{market}{CURVE_SUFFIX}": curve.dates[-1].item() for market, curve in snapshot.curves.items()
    }
    return Checkpoint(
        last_dates=last_dates,
        commit=query_git(root, "rev-parse", "HEAD"),
        branch=query_git(root, "symbolic-ref", "--short", "HEAD"),
    )


def _read_checkpoint(workspace: Workspace) -> Checkpoint:
    try:
        return Checkpoint.model_validate_json(_get_checkpoint_file(workspace).read_bytes())
    except FileNotFoundError, pydantic.ValidationError:
        return Checkpoint()


def _get_checkpoint_file(workspace: Workspace) -> Path:
    return workspace.home / CHECKPOINT_PATH
