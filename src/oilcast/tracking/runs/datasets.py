"""A run's data as an MLflow dataset."""

import json

from oilcast.features.history import History
from oilcast.tracking.store import Store


def log_dataset(store: Store, run_id: str, history: History, inputs_run_id: str | None = None) -> None:
    """The market's prices and drivers as the model received them. The source is the inputs' archive."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    columns = [history.market, *history.published]
    schema = {"mlflow_colspec": [{"type": "double", "name": name, "required": True} for name in columns]}
    profile = {
        "num_rows": len(history),
        "first_date": str(history.dates[0]),
        "last_date": str(history.dates[-1]),
        "frequency": history.frequency,
        "curve": history.curve_market,
    }
    source_type, source = "code", {"tags": {}}
    if inputs_run_id:  # MLflow has no source type for a run's artifact, but "local" loads any artifact URI
        source_type, source = "local", {"uri": f"runs:/{inputs_run_id}/inputs.zip"}
    dataset = Dataset(
        history.market, history.fingerprint, source_type, *map(json.dumps, (source, schema, profile))
    )
    store.client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])
