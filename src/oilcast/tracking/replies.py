"""The interface of a registered model: its signature, and the registration that its replies report."""

from typing import TYPE_CHECKING

from oilcast.forecasting.live_forecast import LIVE_COLUMNS
from oilcast.forecasting.table import COLUMNS, QUANTILE_COLUMNS

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

# Written next to the manifest after registration, when the version number is known.
REGISTRATION_FILE = "registration.json"
DEFAULT_CONFIDENCE = 0.99
REPLY_COLUMN_TYPES = {
    **dict.fromkeys(COLUMNS, "string"),
    **dict.fromkeys(["last", "mean", *QUANTILE_COLUMNS, "actual"], "double"),
    "horizon": "long",
    **LIVE_COLUMNS,
    "version": "long",
    **dict.fromkeys(["calibrated", "past"], "boolean"),
    **dict.fromkeys(["confidence", "var_long", "es_long", "var_short", "es_short"], "double"),
}
NULLABLE_COLUMNS = ("actual", "curve", "version", "calibrated")


def build_signature(market: str, sampling: str) -> ModelSignature:
    """MLflow silently drops undeclared keys, so `market` and `sampling` are declared to be checked."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    optional_inputs = [
        ColSpec("string", name, False) for name in ("series", "contract", "market", "sampling")
    ]
    return ModelSignature(
        Schema([ColSpec("string", "date"), ColSpec("double", "value"), *optional_inputs]),
        Schema(
            [ColSpec(dtype, name, name not in NULLABLE_COLUMNS) for name, dtype in REPLY_COLUMN_TYPES.items()]
        ),
        ParamSchema(
            [
                ParamSpec("extend", "boolean", True),
                ParamSpec("confidence", "double", DEFAULT_CONFIDENCE),
                ParamSpec("market", "string", market),
                ParamSpec("sampling", "string", sampling),
            ]
        ),
    )
