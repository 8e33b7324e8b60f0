"""Runs a study from its directory under pipelines/, writes its outputs and logs them to MLflow."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from oilcast.context import Context
from oilcast.errors import OilcastError, suggest_name
from oilcast.params import parse_settings, read_yaml
from oilcast.params.base import Strict
from oilcast.reporting.page import render_page
from oilcast.runtime.files import hash_values, write_atomic
from oilcast.studies.bayesian_dl import reproduction as bayesian_dl
from oilcast.studies.ml_comparison import reproduction as ml_comparison
from oilcast.studies.protocol import StudyProtocol
from oilcast.studies.results import Claim, Publication, Results
from oilcast.studies.sections import build_claims_section
from oilcast.studies.student_lstm import reproduction as student_lstm
from oilcast.studies.study import Findings, Study
from oilcast.tracking.runs.sweeps import publish_sweep
from oilcast.tracking.store import Store

STUDIES: dict[str, tuple[type[StudyProtocol], Callable[[Study[Any]], Findings]]] = {
    "bayesian-dl": (bayesian_dl.BayesianDlProtocol, bayesian_dl.reproduce_study),
    "ml-comparison": (ml_comparison.MlComparisonProtocol, ml_comparison.reproduce_study),
    "student-lstm": (student_lstm.StudentLstmProtocol, student_lstm.reproduce_study),
}


@dataclass(frozen=True)
class StudyOutput:
    claims: list[Claim]
    table: pd.DataFrame  # the rows of results.csv
    output_directory: Path  # contains results.csv and report.html


def run_study(context: Context, name: str) -> StudyOutput:
    if name not in STUDIES:
        raise OilcastError(f"There is no study '{name}'. {suggest_name(name, STUDIES)}")
    protocol_class, reproduce_study = STUDIES[name]
    workspace, directory = context.require_workspace(), Path("pipelines", name)
    if not (workspace.root / directory).is_dir():
        raise OilcastError(
            f"This workspace has no {directory}. Copy the directory from oilcast's repository."
        )

    def read_file[Schema: Strict](schema: type[Schema], file_name: str) -> Schema:
        return parse_settings(
            schema, read_yaml(workspace.root / directory / file_name), str(directory / file_name)
        )

    protocol, publication = read_file(protocol_class, "params.yaml"), read_file(Publication, "published.yaml")
    study = Study(name, context, protocol, results := Results(publication))
    claims, sections = reproduce_study(study)

    table = results.to_long_table(name)
    claims_section = build_claims_section(publication, claims, protocol.quick)
    files = {
        "results.csv": table.to_csv(index=False, float_format="%.8g", lineterminator="\n"),
        "report.html": render_page(publication.title, [claims_section, *sections]),
    }
    output_directory = workspace.outputs / "studies" / name
    for file_name, content in files.items():
        write_atomic(output_directory / file_name, content)
    store = Store(workspace)
    for sweep in results.sweeps.values():
        publish_sweep(store, sweep)
    _publish_results(store, study, output_directory, hash_values(files))
    return StudyOutput(claims, table, output_directory)


def _publish_results(store: Store, study: Study, directory: Path, run_key: str) -> None:
    """Log a parent run, and a child run for each fit. Idempotent for one `run_key`."""
    results = study.results
    description = f"A reproduction of: {results.publication.title}"
    experiment_id = store.get_experiment_id(study.name, description)
    parent = store.get_or_create_run(experiment_id, run_key, study.name, {"kind": "study"}, description)
    if parent.info.status == "FINISHED":
        return
    parent_id = parent.info.run_id
    for key, fit in results.fits.items():
        tags = key._asdict() | {"kind": "cell", "mlflow.parentRunId": parent_id}
        child = store.get_or_create_run(experiment_id, hash_values(run_key, key), " ".join(key), tags)
        curves = {f"loss/{name}": losses for name, losses in fit.loss_curves.items()}
        figures = {f"published/{name}": value for name, value in results.publication.get_figures(key).items()}
        store.log_batch(
            child.info.run_id, fit.task.model_spec.settings, {**results.scores[key], **figures, **curves}
        )
        store.finish_run(child)
    store.client.log_dict(parent_id, study.protocol.model_dump(mode="json"), "protocol.json")
    store.client.log_artifacts(parent_id, str(directory))
    store.finish_run(parent)
