"""Lightning's Trainer, set up for many short fits."""

import logging
import signal
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor, nn


def create_trainer(accelerator: str, /, **options: Any) -> pl.Trainer:
    defaults: dict[str, Any] = {
        "accelerator": accelerator,
        "devices": 1,
        # A fit is one process. Without this, Lightning treats a Slurm job's tasks as its own ranks.
        "plugins": [LightningEnvironment()],
        "num_sanity_val_steps": 0,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return pl.Trainer(**defaults | options)


@contextmanager
def isolate_lightning() -> Generator[None]:
    """Silence Lightning, and undo its handling of Ctrl-C, which exits and then ignores the signal."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    interrupt_handler = signal.getsignal(signal.SIGINT)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, interrupt_handler)
        raise KeyboardInterrupt from None


def copy_weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}
