"""A registered version as a portable MLflow model directory."""

import shutil
import tempfile
from pathlib import Path

from oilcast.forecasting.artifact import read_verified_files
from oilcast.runtime.files import require_empty_directory
from oilcast.tracking.packaging import ARTIFACT_PATH
from oilcast.tracking.registry import Registry
from oilcast.tracking.versions import Version


def export_version(registry: Registry, version: Version, destination: Path) -> None:
    """Copy atomically, after verifying the checksums. `destination` must be absent or an empty directory."""
    source = registry.get_model_directory(version, complete=True)
    read_verified_files(source / ARTIFACT_PATH)
    require_empty_directory(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as staging_directory:
        copy = Path(staging_directory, "model")
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
        copy.replace(destination)
