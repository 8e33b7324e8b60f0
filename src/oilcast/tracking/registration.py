"""Writes to the model registry: versions, their descriptions, aliases and promotion records."""

import datetime as dt
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.request import url2pathname

from oilcast.data.storage.directory import list_series_files
from oilcast.forecasting.artifact import ModelArtifact
from oilcast.runtime.files import link_file, write_json
from oilcast.tracking.model_card import CARD_FILE, CARD_HEADING, format_model_card
from oilcast.tracking.packaging import ARTIFACT_PATH
from oilcast.tracking.registry import Registry
from oilcast.tracking.replies import REGISTRATION_FILE
from oilcast.tracking.store import MAX_TAG_LENGTH
from oilcast.tracking.versions import EVENT_TAG_PREFIX, Alias, Decision, PromotionRecord, Version


def register_version(
    registry: Registry,
    artifact: ModelArtifact,
    model_directory: Path,
    run_id: str,
    tags: Mapping[str, str],
) -> Version:
    """Upload a saved model as a new version, without an alias."""
    client, name = registry.store.client, registry.get_name(tags["market"], artifact.sampling)
    if not client.search_registered_models(f"name = '{name}'"):
        description = (
            f"Forecasts the distribution of {tags['market']}'s {tags['sampling']} price. "
            "The alias `champion` issues the forecasts; `challenger` runs in shadow."
        )
        client.create_registered_model(name, registry.get_owner_tags(), description)
    experiment_id = registry.store.get_experiment_id(tags["market"])
    logged_model = client.create_logged_model(experiment_id, f"{tags['model']}-{tags['sampling']}", run_id)
    if registry.store.embedded:
        destination = Path(url2pathname(logged_model.artifact_location, require_scheme=True))
        _link_model(model_directory, destination, registry.store.database.artifact_root)
    else:
        client.log_model_artifacts(logged_model.model_id, str(model_directory))
    client.finalize_logged_model(logged_model.model_id, "READY")
    entity = client.create_model_version(
        name,
        logged_model.artifact_location,
        run_id,
        dict(tags),
        await_creation_for=0,
        model_id=logged_model.model_id,
    )
    version = registry.get_version(name, entity.version)
    card = format_model_card(version, artifact, client.get_run(run_id).data.metrics)
    client.update_model_version(name, entity.version, card[:MAX_TAG_LENGTH])
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, CARD_FILE).write_text(f"# {name} version {version.number}\n\n{card}", "utf-8")
        # The model reports these in its responses. A request can hold the workspace's other series.
        workspace = registry.store.workspace
        series_names = sorted(list_series_files(workspace.data, workspace.params.series))
        registration = {"version": version.number, "calibrated": version.calibrated, "series": series_names}
        write_json(Path(directory, ARTIFACT_PATH, REGISTRATION_FILE), registration)
        client.log_model_artifacts(logged_model.model_id, directory)
    return version


def _link_model(source: Path, destination: Path, artifact_root: Path) -> None:
    """Hard-links the files. Code that equals the previous version's is shared with it, which saves 2 MB."""
    other_directories = [path.parent for path in artifact_root.glob("*/models/*/artifacts/code")]
    previous_directory = max(other_directories, key=lambda path: path.stat().st_mtime_ns, default=source)

    def share_file(source_file: str, destination_file: str) -> None:
        name = os.path.relpath(source_file, source)
        previous_file = previous_directory / name
        is_shared = name.startswith("code") and previous_file.exists()
        is_shared = is_shared and previous_file.read_bytes() == Path(source_file).read_bytes()
        link_file(previous_file if is_shared else source_file, destination_file)

    shutil.copytree(source, destination, copy_function=share_file, dirs_exist_ok=True)


def record_decision(
    registry: Registry,
    version: Version,
    decision: Decision,
    date: dt.date,
    rollback_reason: str | None = None,
) -> None:
    """Append the decision to the version's events.

    It replaces the tags `decision`, `reason` and `figures` only if it is a new reason to be champion, or
    if the version has never been champion. `rollback_reason` is inherited by the refit of a restored version.
    """
    events, tags = version.events, {}
    if not events and "decision" in version.tags:  # registered before events were recorded
        events = [f"{version.decision}: {version.reason}"]
    events.append(f"{date} {decision.kind}: {decision.reason.removeprefix('forced: ')}")
    if decision.kind == "rollback":
        tags["rollback"] = decision.reason
    elif decision.kind in ("first", "promoted", "forced") or version.tags.get("decision") in (
        None,
        "rejected",
    ):
        tags = decision.to_tags() | {"rollback": rollback_reason or ""}
    tags |= {f"{EVENT_TAG_PREFIX}{number}": event for number, event in enumerate(events, 1)}
    client, number = registry.store.client, str(version.number)
    for key, value in tags.items():
        if value and value != version.tags.get(key):
            client.set_model_version_tag(version.name, number, key, value[:MAX_TAG_LENGTH])
        elif not value and key in version.tags:
            client.delete_model_version_tag(version.name, number, key)
    entity = client.get_model_version(version.name, number)
    card = "".join((entity.description or "").partition(CARD_HEADING)[1:])
    description = _format_description(replace(version, tags=dict(entity.tags)), card)
    client.update_model_version(version.name, number, description[:MAX_TAG_LENGTH])


def _format_description(version: Version, card: str) -> str:
    """Markdown for the UI, whose list of versions shows only the first words."""
    paragraphs = [
        f"{version.model}, {version.decision}: {version.reason.removeprefix('forced: ')}.",
        f"Settings: `{json.dumps(version.model_spec.settings)}`",
    ]
    if len(version.events) > 1:
        paragraphs.append("\n".join(f"- {event[:200]}" for event in reversed(version.events[-5:])))
    return "\n\n".join([*paragraphs, card or f"Fitted on data up to {version.fitted_until}."])


def set_alias(registry: Registry, alias: Alias, version: Version) -> None:
    registry.store.client.set_registered_model_alias(version.name, alias, str(version.number))


def delete_alias(registry: Registry, alias: Alias, name: str) -> None:
    registry.store.client.delete_registered_model_alias(name, alias)


def save_promotion_record(registry: Registry, name: str, record: PromotionRecord) -> None:
    client = registry.store.client
    stored_tags = client.get_registered_model(name).tags
    for key, value in (record.to_tags() | registry.get_owner_tags()).items():
        if value and value != stored_tags.get(key):
            client.set_registered_model_tag(name, key, value)
        elif not value and key in stored_tags:
            client.delete_registered_model_tag(name, key)
