"""A user's model, which the test copies into a workspace. It logs the node of each of its fits."""

import json
import os
import sys
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

import oilcast
from oilcast.models.base import Model, Steps


class Ewma(Model):
    class Settings(Model.Settings):
        decay: float = 0.6

    space: ClassVar = {"decay": {"low": 0.5, "high": 0.999}}
    uses_features = False

    def fit(self, history, steps):
        if "FIT_LOG_DIRECTORY" not in os.environ:  # set only on the cluster's nodes
            return
        directory = Path(os.environ["FIT_LOG_DIRECTORY"])
        node_id, block_file = sys.modules["ray"].get_runtime_context().get_node_id(), directory / "block"
        is_blocked = block_file.exists() and block_file.read_text() == node_id
        record = {
            "decay": self.settings.decay,
            "steps": steps,
            "node_id": node_id,
            "is_blocked": is_blocked,
            "source_files": [__file__, oilcast.__file__],
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }
        with (directory / "fits.jsonl").open("a") as log:
            log.write(json.dumps(record) + "\n")
        time.sleep(600 if is_blocked else 0.2)

    def predict(self, history, origins, steps):
        squares = pd.Series(np.nan_to_num(history.returns) ** 2 + 1e-6)
        variance = squares.ewm(alpha=1 - self.settings.decay).mean().to_numpy()
        return Steps(np.zeros(len(origins)), np.sqrt(variance[origins]))
