"""Chronos-2, a pretrained model whose only input is recent prices. Its pretraining may overlap a backtest."""

from functools import cache
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.models.base import Model, Steps
from oilcast.models.levels import QUANTILE_WEIGHTS, interpolate_quantiles
from oilcast.models.networks.base import get_training_device

PREDICTION_LENGTH = 32  # two output patches
BATCH_SIZE = 32


class Chronos2(Model["Chronos2.Settings"]):
    class Settings(Model.Settings):
        checkpoint: str = "amazon/chronos-2"  # a Hugging Face repository or a directory
        context: PositiveInt = 512

    space: ClassVar[dict[str, Any]] = {"context": [128, 256, 512, 1024]}
    uses_features = False
    replays = False

    def fit(self, history: History, steps: int) -> None:
        _load_pipeline(self.settings.checkpoint)

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        import torch

        pipeline = _load_pipeline(self.settings.checkpoint)
        # Inputs are returns relative to the origin's price, so the forecast is invariant to the unit.
        contexts = [
            torch.tensor((history.prices[max(0, row + 1 - self.settings.context) : row + 1] - price) / base)
            for row, price, base in zip(origins, history.prices[origins], history.bases[origins], strict=True)
        ]
        outputs = pipeline.predict(
            [context.float() for context in contexts],
            prediction_length=PREDICTION_LENGTH,
            batch_size=BATCH_SIZE,
        )
        model_quantiles = np.sort(torch.cat(outputs).double().numpy().transpose(0, 2, 1), axis=2)
        quantiles = interpolate_quantiles(model_quantiles, np.array(pipeline.quantiles))
        mean = quantiles @ QUANTILE_WEIGHTS
        variance = np.maximum.accumulate((quantiles - mean[..., None]) ** 2 @ QUANTILE_WEIGHTS, axis=1)
        volatility = np.sqrt(np.maximum(np.diff(variance, axis=1, prepend=0), 1e-12))
        growth = np.maximum(np.pad(1 + mean, ((0, 0), (1, 0)), constant_values=1), 1e-3)
        # Later steps are extrapolated from the last column, so average it over the last patch.
        volatility[:, -1] = np.sqrt(np.mean(volatility[:, PREDICTION_LENGTH // 2 :] ** 2, axis=1))
        shape = (quantiles[:, 0] - mean[:, :1]) / volatility[:, :1]
        return Steps(growth[:, 1:] / growth[:, :-1] - 1, volatility, shape)


@cache
def _load_pipeline(checkpoint: str) -> Any:
    try:
        from chronos import Chronos2Pipeline  # ty: ignore[import-not-found]
        from transformers.utils import logging  # ty: ignore[import-not-found]
    except ImportError:
        raise FitError(
            "chronos2 requires the chronos extra. Run `pip install '.[chronos]'` in oilcast's checkout."
        ) from None
    logging.disable_progress_bar()
    return Chronos2Pipeline.from_pretrained(checkpoint, device_map=get_training_device())
