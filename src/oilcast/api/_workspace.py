"""Workspaces."""

from pathlib import Path

from oilcast.environment import create_context
from oilcast.params import TEMPLATE_DIRECTORY
from oilcast.workspace.paths import Workspace

__all__ = ["init", "upgrade"]


def init(folder: Path | str) -> Workspace:
    """Create a workspace with git, DVC, the pipeline and the starter data. Existing series are kept."""
    from oilcast.data.sources.starter import write_starter_data
    from oilcast.workspace.init import create_workspace

    return create_workspace(Path(folder).resolve(), write_starter_data)


def upgrade() -> list[str]:
    """Bring an older workspace's dvc.yaml and ledger up to date, and return a line for each change.

    The user's own stages and edits are kept, and the previous dvc.yaml is saved as a backup.
    """
    from oilcast.production.monitoring.ledger import migrate_ledger
    from oilcast.workspace.upgrade import add_missing_patterns, upgrade_pipeline

    workspace = create_context().require_workspace()
    lines = [f"Added the new columns to ledger/{path.name}." for path in migrate_ledger(workspace)]
    lines += [f"Added the new patterns to {name}." for name in add_missing_patterns(workspace.root)]
    result = upgrade_pipeline(workspace.root / "dvc.yaml")
    if result.backup:
        lines.append(
            f"Upgraded the stages of dvc.yaml; the previous file is {result.backup.name}. "
            "Run `dvc repro`, and commit dvc.yaml and dvc.lock."
        )
    if result.edited_stages:
        lines.append(
            f"Kept the stages {', '.join(result.edited_stages)}, because they have local edits. "
            f"The current definitions are in {TEMPLATE_DIRECTORY / 'stages.yaml'}."
        )
    return lines or ["The workspace is up to date."]
