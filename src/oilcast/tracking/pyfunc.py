"""MLflow copies this script into each model, and may run it with a later oilcast. It imports one name."""

from mlflow.models import set_model

from oilcast.tracking.wrapper import OilcastModel

set_model(OilcastModel())
