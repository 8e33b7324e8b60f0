"""The model registry: a registered model for each market and sampling, with two aliases."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.request import url2pathname

from oilcast.data.storage.directory import list_series_files
from oilcast.errors import OilcastError
from oilcast.params.base import Sampling
from oilcast.runtime.files import hash_values
from oilcast.tracking.store import Store
from oilcast.tracking.versions import (
    OWNER_TAG,
    SAMPLING_ORDER,
    PromotionRecord,
    RegisteredModel,
    Version,
    sort_versions,
)
from oilcast.workspace.versioning import get_workspace_id

type _ModelEntry = tuple[str, Mapping[str, str], Mapping[str, Version]]  # name, tags, versions by alias


class Registry:
    """Methods that only list models do not import MLflow if the store is embedded."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def get_name(self, market: str, sampling: Sampling) -> str:
        return f"{self.store.prefix}-{market}-{sampling}"

    def list_models(self) -> dict[str, RegisteredModel]:
        """The registered models that have an alias on a version of their own market and sampling."""
        models = {}
        for name, tags, aliases in self._query_database() if self.store.embedded else self._query_server():
            # A copy under another name keeps its source's tags, and is not part of production.
            versions = {
                alias: version
                for alias, version in aliases.items()
                if name == f"{self.store.prefix}-{version.tags.get('market')}-{version.tags.get('sampling')}"
            }
            champion = versions.get("champion")
            record = PromotionRecord.from_tags(tags, champion)
            models[name] = RegisteredModel(
                name, champion, versions.get("challenger"), record, tags.get(OWNER_TAG)
            )
        return models

    def list_champions(self, samplings: tuple[Sampling, ...] = SAMPLING_ORDER) -> list[Version]:
        """This workspace's champions, in the order of `sort_versions`."""
        workspace_id = self._get_workspace_id()
        champions = [
            (model.champion, model.record.pinned)
            for model in self.list_models().values()
            if model.champion and model.champion.sampling in samplings
            if workspace_id is None or model.owner in (None, workspace_id)
        ]
        spec_ids = defaultdict(set)
        for version, _ in champions:
            spec_ids[version.market].add(version.spec_id)
        return sort_versions(
            replace(version, is_override=pinned and len(spec_ids[version.market]) > 1)
            for version, pinned in champions
        )

    def list_active_champions(self) -> list[Version]:
        """The champions of the markets in data/ and the samplings in params.yaml, which are kept fitted."""
        workspace = self.store.workspace
        params = workspace.params
        names = list_series_files(workspace.data, params.series)
        markets = {name for name in names if params.get_series(name).is_market}
        return [
            version for version in self.list_champions(params.backtest.samplings) if version.market in markets
        ]

    def get_version(self, name: str, number: int | str) -> Version:
        entity = self.store.client.get_model_version(name, str(number))
        location = self.store.client.get_model_version_download_uri(name, str(number))
        return Version(name, int(entity.version), location, str(entity.run_id), dict(entity.tags))

    def list_versions(self, name: str) -> list[Version]:
        """Oldest first."""
        entities = self.store.client.search_model_versions(f"name = '{name}'")
        return [
            self.get_version(name, number) for number in sorted(int(entity.version) for entity in entities)
        ]

    def find_version(self, name: str, fit_key: str) -> Version | None:
        """The newest version of this fit."""
        entities = self.store.client.search_model_versions(
            f"name = '{name}' AND tags.fit = '{fit_key}'", order_by=["version_number DESC"], max_results=1
        )
        return self.get_version(name, entities[0].version) if entities else None

    def get_model_directory(self, version: Version, complete: bool = False) -> Path:
        """The version's files on this machine, downloaded once from a remote store.

        Without `complete`, a download has only the fit and a user's own code: each file takes a request.
        """
        if self.store.embedded:
            return Path(url2pathname(version.location, require_scheme=True))
        directory = self.store.workspace.cache / "models" / hash_values(version.location, complete)
        with self.store.workspace.lock("download"):
            if not directory.exists():
                directory.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=directory.parent) as staging_directory:
                    (download_directory := Path(staging_directory, "model")).mkdir()
                    self._download_model(version, download_directory, complete)
                    download_directory.replace(directory)
        return directory

    def require_ownership(self, model: RegisteredModel) -> None:
        """Refuse to change a registered model that another workspace writes on a shared server."""
        if self.store.embedded or model.owner is None:
            return
        if (workspace_id := self._get_workspace_id()) is None:
            raise OilcastError(
                f"{model.name} belongs to the workspace whose first git commit is {model.owner}, and this "
                "workspace's first commit is unknown. In a shallow clone, run `git fetch --unshallow`."
            )
        if workspace_id != model.owner:
            raise OilcastError(
                f"{model.name} on this tracking server belongs to another workspace (first git commit "
                f"{model.owner}). Set registry.prefix in params.yaml to a value other than "
                f"'{self.store.prefix}', or delete the model's `{OWNER_TAG}` tag to take it over."
            )

    def get_owner_tags(self) -> dict[str, str]:
        return {OWNER_TAG: workspace_id} if (workspace_id := self._get_workspace_id()) else {}

    def _download_model(self, version: Version, output_directory: Path, complete: bool) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        repository, paths = get_artifact_repository(version.location, self.store.uri), [""]
        if not complete:
            code_paths = [entry.path for entry in repository.list_artifacts("code")]
            paths = ["artifacts", *(path for path in code_paths if path != "code/oilcast")]
        for path in paths:
            repository.download_artifacts(path, str(output_directory))

    def _get_workspace_id(self) -> str | None:
        """None for the embedded store, which belongs to the workspace that contains it."""
        return None if self.store.embedded else get_workspace_id(self.store.workspace.home)

    def _query_server(self) -> Iterator[_ModelEntry]:
        query = f"name LIKE '{self.store.prefix}-%'"
        for model in self.store.client.search_registered_models(query, max_results=1000):
            aliases = {alias: self.get_version(model.name, number) for alias, number in model.aliases.items()}
            yield model.name, model.tags, aliases

    def _query_database(self) -> list[_ModelEntry]:
        database = self.store.database
        if not database.path.exists():
            return []
        artifact_uri = database.artifact_root.as_uri()
        if database.recorded_artifact_uri != artifact_uri and os.access(database.directory, os.W_OK):
            with self.store.workspace.lock("store"):
                database.relocate_artifacts()
        recorded_uri = database.recorded_artifact_uri or artifact_uri  # differs in a read-only copy
        aliases: dict[str, dict[str, Version]] = defaultdict(dict)
        with database.open_connection() as connection:
            for name, alias, number, location, run_id in connection.execute(
                "SELECT name, alias, version, storage_location, run_id "
                "FROM registered_model_aliases JOIN model_versions USING (name, version)"
            ):
                query = "SELECT key, value FROM model_version_tags WHERE name = ? AND version = ?"
                tags = dict(connection.execute(query, (name, number)))
                location = (location or "").replace(recorded_uri, artifact_uri)
                aliases[name][alias] = Version(name, number, location, run_id, tags)
            query = "SELECT key, value FROM registered_model_tags WHERE name = ?"
            return [
                (name, dict(connection.execute(query, (name,))), versions)
                for name, versions in aliases.items()
            ]


def filter_champions(versions: list[Version], market: str | None, sampling: Sampling | None) -> list[Version]:
    """The champions that match the options, in the order of `sort_versions`."""
    if not versions:
        raise OilcastError("There is no champion yet. Run `dvc repro`.")
    matches = [
        version
        for version in versions
        if market in (None, version.market) and sampling in (None, version.sampling)
    ]
    if not matches:
        tasks = ", ".join(sorted(f"{version.market} {version.sampling}" for version in versions))
        raise OilcastError(
            f"There is no champion for {' '.join(filter(None, (market, sampling)))}, only for: {tasks}. "
            "A new market gets one from `dvc repro`."
        )
    return sort_versions(matches)
