"""Fits, singly or with their networks trained as one batch."""

import warnings
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched
from math import ceil

import numpy as np

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.forecasting.specification import ModelSpec
from oilcast.models.base import Model
from oilcast.models.catalog import load_model_class
from oilcast.models.epochs import EpochCallback
from oilcast.models.learner import Learner
from oilcast.models.networks.base import get_training_device
from oilcast.models.networks.model import Network, train_together
from oilcast.models.state import dump_state
from oilcast.runtime.executors import Job
from oilcast.runtime.failures import describe_error

# Larger batches gain little on a CPU, and would leave fewer jobs for other cores or nodes.
MAX_BATCH_SIZES = {"cpu": 6, "cuda": 64}


@dataclass(frozen=True)
class FitRequest:
    model_spec: ModelSpec
    training: History
    steps: int
    on_epoch: EpochCallback | None = None
    rows: np.ndarray | None = None  # restricts a Learner to the examples with these origins

    def fit_model(self, model: Model) -> None:
        model.watch(self.on_epoch)
        if self.rows is not None and isinstance(model, Learner):
            model.fit_rows(self.training, self.rows, self.steps)
        else:
            model.fit(self.training, self.steps)

    @contextmanager
    def wrap_errors(self) -> Generator[None]:
        with wrap_model_errors(self.model_spec, f"fitting on data to {self.training.dates[-1]}"):
            yield


def is_batched(model_spec: ModelSpec) -> bool:
    """True for the built-in networks. A user's class may override `fit`, or draw global random numbers."""
    return load_model_class(model_spec.import_path).__module__ == Network.__module__


def try_fits(requests: Sequence[FitRequest]) -> list[bytes | FitError]:
    """Return each fit's serialized state, or its error. Every forecast is made from this form."""
    models = [request.model_spec.create_model() for request in requests]
    errors: dict[int, FitError] = {}
    networks: dict[int, Network] = {}
    for index, (request, model) in enumerate(zip(requests, models, strict=True)):
        try:
            with request.wrap_errors():
                if isinstance(model, Network) and is_batched(request.model_spec):
                    model.defer_training()
                    request.fit_model(model)
                    networks[index] = model
                else:
                    request.fit_model(model)
        except FitError as error:
            errors[index] = error
    training_errors = dict(zip(networks, train_together(list(networks.values())), strict=True))

    def serialize_model(index: int) -> bytes | FitError:
        try:
            with requests[index].wrap_errors():
                if error := training_errors.get(index):
                    raise error
                return dump_state(models[index])
        except FitError as error:
            return error

    return [errors.get(index) or serialize_model(index) for index in range(len(requests))]


def fit_states(requests: Sequence[FitRequest]) -> list[bytes]:
    states = []
    for result in try_fits(requests):
        if isinstance(result, FitError):
            raise result
        states.append(result)
    return states


def create_fit_jobs(requests: Sequence[FitRequest]) -> list[Job]:
    """Return jobs for one model's fits. Their results, concatenated, are the states in order."""
    size = 1
    if len(requests) > 1 and is_batched(requests[0].model_spec):
        size = ceil(len(requests) / ceil(len(requests) / MAX_BATCH_SIZES[get_training_device()]))
    return [partial(fit_states, batch) for batch in batched(requests, size, strict=False)]


@contextmanager
def wrap_model_errors(model_spec: ModelSpec, operation: str) -> Generator[None]:
    """Raise any exception or convergence warning from a model as a FitError that names the model."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)  # the base class of convergence warnings
            yield
        for warning in caught:
            if warning.category.__name__ == "ConvergenceWarning":  # each library has its own class
                raise FitError(f"The fit did not converge: {warning.message}")
            if issubclass(warning.category, DeprecationWarning | FutureWarning):
                warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
    except Exception as error:
        cause = describe_error(error)
        raise FitError(f"{model_spec.model} failed on {model_spec.market}, {operation}: {cause}") from error
