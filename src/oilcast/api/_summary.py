"""The workspace on one screen."""

from typing import TYPE_CHECKING

from oilcast.environment import create_context

if TYPE_CHECKING:
    from oilcast.services.summary import WorkspaceSummary

__all__ = ["summarize"]


def summarize() -> WorkspaceSummary:
    """The trained `.models`, each market's champion and why (`.champions`), and their `.forecasts`."""
    from oilcast.services.summary import summarize_workspace

    return summarize_workspace(create_context())
