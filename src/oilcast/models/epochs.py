"""The progress that a model reports while it trains."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Epoch:
    index: int  # from 0
    metrics: dict[str, float]  # the losses `train` and `validation`, and whatever the model logged
    time: float = field(default_factory=time.time)  # of its end, in Unix seconds


type EpochCallback = Callable[[Epoch], None]
