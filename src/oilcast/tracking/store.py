"""A workspace's MLflow store: SQLite inside mlruns/, or the server that MLFLOW_TRACKING_URI names."""

import logging
import math
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.request import url2pathname

from oilcast.runtime.files import link_file, write_atomic
from oilcast.tracking.database import Database, get_sqlite_uri
from oilcast.workspace.paths import Workspace
from oilcast.workspace.versioning import collect_lineage_tags

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Run

MLFLOW_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
}
MAX_TAG_LENGTH, MAX_NAME_LENGTH = 5000, 200
DESCRIPTION_TAG = "mlflow.note.content"
# Without it, the UI opens an experiment on its empty tracing page.
EXPERIMENT_KIND_TAGS = {"mlflow.experimentKind": "custom_model_development"}

type RunStatus = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
type MetricValue = float | Sequence[float] | Mapping[int, float]


class Store:
    """MLflow is imported only when `client` is first used."""

    def __init__(self, workspace: Workspace) -> None:
        for name, value in MLFLOW_SETTINGS.items():
            os.environ.setdefault(name, value)
        self.workspace = workspace
        self.database = Database(workspace.mlruns)
        embedded_uri = get_sqlite_uri(self.database.path)
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri
        self.embedded = self.uri == embedded_uri
        self._experiment_ids: dict[str, str] = {}

    @property
    def prefix(self) -> str:
        return self.workspace.params.registry.prefix

    @cached_property
    def client(self) -> MlflowClient:
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # failures are also raised
        if self.embedded:
            with self.workspace.lock("store"):
                if not self.database.path.exists():
                    self.database.create_file()
                self.database.check_integrity()
                self.database.relocate_artifacts()
        return MlflowClient(self.uri, self.uri)

    @cached_property
    def lineage(self) -> dict[str, str]:
        """Tags that identify the commit and the data."""
        return {"mlflow.source.name": "oilcast", **collect_lineage_tags(self.workspace)}

    def get_experiment_id(self, name: str, description: str = "") -> str:
        """The id of the experiment `PREFIX/NAME`, which is created or restored if necessary."""
        if name in self._experiment_ids:
            return self._experiment_ids[name]
        client, full_name = self.client, f"{self.prefix}/{name}"
        tags = EXPERIMENT_KIND_TAGS | ({DESCRIPTION_TAG: description} if description else {})
        with self.workspace.lock("experiment"):
            if (experiment := client.get_experiment_by_name(full_name)) is None:
                location = (self.database.artifact_root / name).as_uri() if self.embedded else None
                experiment = client.get_experiment(client.create_experiment(full_name, location, tags))
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        for key in tags.keys() - experiment.tags.keys():
            client.set_experiment_tag(experiment.experiment_id, key, tags[key])
        self._experiment_ids[name] = experiment.experiment_id
        return experiment.experiment_id

    def find_run(self, experiment_id: str, key: str) -> Run | None:
        """The run whose `key` tag equals this hash. Keys make publishing idempotent."""
        return next(
            iter(self.client.search_runs([experiment_id], f"tags.key = '{key}'", max_results=1)), None
        )

    def find_completed_run_id(self, experiment_name: str, key: str) -> str | None:
        """The id of the finished or failed run with this key. The embedded store needs no MLflow import."""
        full_name = f"{self.prefix}/{experiment_name}"
        if self.embedded:
            return self.database.find_completed_run_id(full_name, key)
        experiment = self.client.get_experiment_by_name(full_name)
        run = self.find_run(experiment.experiment_id, key) if experiment else None
        return run.info.run_id if run and run.info.status in ("FINISHED", "FAILED") else None

    def get_or_create_run(
        self,
        experiment_id: str,
        key: str,
        name: str,
        tags: Mapping[str, str] | None = None,
        description: str = "",
    ) -> Run:
        """A new run has the status KILLED until `finish_run`, so that a crash leaves none RUNNING."""
        with self.workspace.lock("run"):
            if not (run := self.find_run(experiment_id, key)):
                run = self.create_run(
                    experiment_id, key, name, {**(tags or {}), DESCRIPTION_TAG: description}
                )
                self.client.set_terminated(run.info.run_id, "KILLED")
        return run

    def create_run(
        self,
        experiment_id: str,
        key: str,
        name: str,
        tags: Mapping[str, str],
        start_time: float | None = None,
    ) -> Run:
        """Its status is RUNNING. `start_time` is in Unix seconds."""
        tags = {name: value[:MAX_TAG_LENGTH] for name, value in tags.items() if value}
        milliseconds = round(1000 * (start_time or time.time()))
        return self.client.create_run(experiment_id, milliseconds, {**self.lineage, **tags, "key": key}, name)

    def finish_run(
        self, run: Run, status: RunStatus = "FINISHED", duration_seconds: float | None = None
    ) -> None:
        """`duration_seconds` is the time that the computation took; by default it ends now."""
        end_time = None if duration_seconds is None else run.info.start_time + round(1000 * duration_seconds)
        self.client.set_terminated(run.info.run_id, status, end_time)

    def log_batch(
        self,
        run_id: str,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, MetricValue] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> None:
        """A metric is a number, a sequence from step 0, or values by step."""
        from mlflow.entities import Param, RunTag

        self.client.log_batch(
            run_id,
            build_metrics(metrics or {}, time.time()),
            [Param(name, str(value)) for name, value in (params or {}).items()],
            [RunTag(name, str(value)[:MAX_TAG_LENGTH]) for name, value in (tags or {}).items()],
        )

    def log_files(self, run_id: str, files: Mapping[str, bytes | str | Path]) -> None:
        """Store contents under relative paths.

        The embedded store hard-links a `Path`, so its file must be replaced and never modified in place.
        """
        if self.embedded:
            artifact_uri = self.client.get_run(run_id).info.artifact_uri
            _write_files(Path(url2pathname(str(artifact_uri), require_scheme=True)), files)
            return
        with tempfile.TemporaryDirectory() as directory:
            _write_files(Path(directory), files)
            self.client.log_artifacts(run_id, directory)


def build_metrics(metrics: Mapping[str, MetricValue], timestamp: float) -> list[Metric]:
    """Non-finite values are omitted. What MLflow forbids in a name becomes an underscore."""
    import numpy as np
    from mlflow.entities import Metric

    points = []
    for name, values in metrics.items():
        segments = re.sub(r"[^\w.\- /]", "_", name[:MAX_NAME_LENGTH]).split("/")
        key = "/".join(segment.strip(".") or "_" for segment in segments)
        steps = values.items() if isinstance(values, Mapping) else enumerate(np.atleast_1d(values))
        points += [
            Metric(key, float(value), round(1000 * timestamp), int(step))
            for step, value in steps
            if math.isfinite(value)
        ]
    return points


def _write_files(directory: Path, files: Mapping[str, bytes | str | Path]) -> None:
    for name, content in files.items():
        destination = directory / name
        if not isinstance(content, Path):
            write_atomic(destination, content)
            continue
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        link_file(content.resolve(), destination)
