"""What one command works on: a workspace, its parameters, a time and a snapshot of the data."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from oilcast.errors import OilcastError
from oilcast.forecasting.cache import Cache
from oilcast.params import Params
from oilcast.workspace.paths import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from oilcast.data.snapshot import Snapshot

type DataSource = Path | str | pd.Series | pd.DataFrame | Mapping[str, pd.Series | pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Context:
    workspace: Workspace | None
    params: Params
    now: dt.datetime  # in the local time zone
    data: DataSource | None = None  # replaces the workspace's data/

    @property
    def today(self) -> dt.date:
        return self.now.date()

    @property
    def cache(self) -> Cache:
        return Cache(self.workspace.cache if self.workspace else None)

    @cached_property
    def snapshot(self) -> Snapshot:
        from oilcast.data.snapshot import load_snapshot

        source = self.require_workspace().data if self.data is None else self.data
        return load_snapshot(source, self.params, self.today)

    def require_workspace(self) -> Workspace:
        if self.workspace is None:
            raise OilcastError(
                "This is not an oilcast workspace. Change to one, or create one with `oilcast init DIR`."
            )
        return self.workspace
