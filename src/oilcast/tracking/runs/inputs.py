"""Archives of data/ and the parameters, which outlive uncommitted changes and `dvc gc`."""

import io
import tempfile
import zipfile
from pathlib import Path

from ruamel.yaml import YAML

from oilcast.errors import OilcastError
from oilcast.params import read_yaml
from oilcast.runtime.files import hash_values, require_empty_directory
from oilcast.tracking.store import Store
from oilcast.tracking.versions import Version

EXPERIMENT_NAME = "inputs"
ARCHIVE_NAME = "inputs.zip"
# The other sections do not affect a result, and can contain credentials.
ARCHIVED_SECTIONS = ("seed", "series", "features", "backtest", "models", "tune", "gate")


def archive_inputs(store: Store) -> str:
    """Store the workspace's inputs unless an identical archive exists, and return the id of its run."""
    workspace = store.workspace
    values = read_yaml(workspace.root / "params.yaml") | read_yaml(workspace.params_file)
    params = {section: values[section] for section in ARCHIVED_SECTIONS if section in values}
    key = hash_values("inputs", store.lineage.get("data_hash"), str(params))
    if run_id := store.find_completed_run_id(EXPERIMENT_NAME, key):
        return run_id
    content, params_text = io.BytesIO(), io.StringIO()
    YAML(typ="safe").dump(params, params_text)
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr("params.yaml", params_text.getvalue())
        for file in sorted(workspace.data.rglob("*")):
            if file.is_file():
                archive.write(file, Path("data", file.relative_to(workspace.data)))
    description = (
        "data/ and params.yaml as runs and model versions used them. `oilcast restore` extracts them."
    )
    experiment_id = store.get_experiment_id(EXPERIMENT_NAME, description)
    run = store.get_or_create_run(experiment_id, key, f"inputs {key[:8]}", {"kind": "inputs"}, description)
    store.log_files(run.info.run_id, {ARCHIVE_NAME: content.getvalue()})
    store.finish_run(run)
    return run.info.run_id


def restore_inputs(store: Store, version: Version, output_directory: Path) -> None:
    """Extract the data/ and params.yaml from which a version was registered."""
    if version.inputs_run_id is None:
        raise OilcastError(
            f"{version.name} version {version.number} was registered without an archive of its inputs. "
            f"`oilcast export` writes the series that it carries; its commit and data hashes are in its tags."
        )
    require_empty_directory(output_directory)
    with tempfile.TemporaryDirectory() as directory:
        path = store.client.download_artifacts(version.inputs_run_id, ARCHIVE_NAME, directory)
        with zipfile.ZipFile(path) as archive:
            archive.extractall(output_directory)
