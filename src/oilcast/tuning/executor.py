"""The executor for a model's fits."""

from contextlib import AbstractContextManager

from oilcast.models.catalog import can_use_gpu, find_user_code, get_import_path
from oilcast.params import Params
from oilcast.runtime.executors import Executor
from oilcast.tuning.cluster import open_executor


def open_model_executor(model: str, params: Params) -> AbstractContextManager[Executor]:
    code = find_user_code(path := get_import_path(model, params))
    return open_executor(params, [code] if code else [], can_use_gpu(path))
