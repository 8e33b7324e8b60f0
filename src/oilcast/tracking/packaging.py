"""A model artifact as an MLflow model directory, with its signature, example, requirements and code."""

import shutil
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from oilcast.forecasting.artifact import FORMAT, MANIFEST, ModelArtifact, read_verified_files
from oilcast.forecasting.request import build_request_rows
from oilcast.models.catalog import find_user_code, list_requirements
from oilcast.runtime.files import hash_values, link_file, write_atomic, write_json
from oilcast.runtime.fingerprint import PACKAGE_DIRECTORY, get_library_version
from oilcast.tracking.replies import build_signature

ARTIFACT_PATH = "artifacts/bundle"
EXAMPLE_ROW_COUNT = 10
# What every model imports in order to forecast, and MLflow in order to serve.
BASE_REQUIREMENTS = (
    *("babel", "holidays", "mlflow", "numpy", "pandas", "pyarrow", "pydantic", "python-dateutil"),
    *("ruamel.yaml", "scikit-learn", "scipy", "skops"),
)


def save_model(artifact: ModelArtifact, state: bytes, directory: Path, lineage: Mapping[str, str]) -> None:
    import mlflow.pyfunc

    model_spec = artifact.predictor.model_spec
    code_paths = filter(None, [PACKAGE_DIRECTORY, find_user_code(model_spec.import_path)])
    with tempfile.TemporaryDirectory() as temporary_directory:
        artifact_directory = Path(temporary_directory, "bundle")
        artifact.write(artifact_directory, state)
        mlflow.pyfunc.save_model(
            str(directory),
            python_model=str(PACKAGE_DIRECTORY / "tracking" / "pyfunc.py"),
            artifacts={"bundle": str(artifact_directory)},
            code_paths=list(map(str, code_paths)),
            signature=build_signature(model_spec.market, artifact.sampling),
            input_example=build_request_rows(artifact.series, EXAMPLE_ROW_COUNT),
            pip_requirements=_list_exact_requirements(
                {*BASE_REQUIREMENTS, *list_requirements(model_spec.import_path)}
            ),
            metadata={"format": FORMAT, "recipe": model_spec.id, **lineage},
        )


def copy_model(source: Path, directory: Path, artifact: ModelArtifact) -> None:
    """The saved model in `source` for `artifact.sampling`. The files that do not differ are hard-linked."""
    from mlflow.models import Model

    shutil.copytree(source, directory, copy_function=link_file)
    manifest = read_verified_files(source / ARTIFACT_PATH)[0] | {"sampling": artifact.sampling}
    write_json(directory / ARTIFACT_PATH / MANIFEST, manifest | {"checksum": hash_values(manifest)})
    model = Model.load(str(source))
    model.signature = build_signature(artifact.predictor.model_spec.market, artifact.sampling)
    model.model_uuid = uuid.uuid4().hex
    write_atomic(directory / "MLmodel", model.to_yaml())


def _list_exact_requirements(distributions: Iterable[str]) -> list[str]:
    """Requirements for those that are installed. A local version label such as +cpu cannot be installed."""
    versions = {name: get_library_version(name) for name in sorted(distributions)}
    return [f"{name}=={version.partition('+')[0]}" for name, version in versions.items() if version]
