"""The stages before any model: fingerprint, validate and features."""

import datetime as dt
import shutil
from functools import partial
from typing import TYPE_CHECKING

from oilcast.backtesting.outputs import Outputs
from oilcast.context import Context
from oilcast.errors import OilcastError
from oilcast.forecasting.cache import Cache
from oilcast.models.catalog import get_import_path, hash_model_libraries, hash_user_code
from oilcast.params import BENCHMARKS
from oilcast.runtime.console import print_note
from oilcast.runtime.files import hash_path, hash_values, write_atomic, write_json
from oilcast.runtime.fingerprint import hash_data_code, hash_forecasting_code, hash_package_code

if TYPE_CHECKING:
    import numpy as np

    from oilcast.data.validation.rules import RuleSet

FRIDAY = 4


def save_fingerprints(context: Context) -> None:
    """Write the inputs that DVC cannot track as paths: installed code, optional files and the date."""
    workspace, params, today = context.require_workspace(), context.params, context.today
    if missing := [name for name in BENCHMARKS if name not in params.models]:
        raise OilcastError(
            f"params.yaml: models must include the benchmark {missing[0]}. Add `{missing[0]}: {{}}`."
        )
    week_end = today + dt.timedelta((FRIDAY - today.weekday()) % 7)
    book_paths = [*workspace.root.glob("positions.*"), *workspace.home.glob("books")]
    fingerprints = {
        "package": hash_package_code(),
        "forecasting": hash_values(hash_forecasting_code(), hash_data_code()),
        # A weekly or monthly average is used once its period has ended, even if its file is unchanged.
        "period": f"{today:%Y-%m} {week_end}",
        "positions": hash_values(params.book.model_dump(), sorted(map(hash_path, book_paths))),
    }
    for name in params.models:
        path = get_import_path(name, params)
        fingerprints[f"models/{name}"] = hash_values(hash_user_code(path), hash_model_libraries(path))
    for name, fingerprint in fingerprints.items():
        write_atomic(Outputs(workspace).code / f"{name}.txt", f"{fingerprint}\n")


def save_validated_features(context: Context) -> None:
    """The stages validate and features, with the data parsed and the histories built once."""
    from oilcast.backtesting.walk_forward import get_cutoff, get_default_start
    from oilcast.data.expectations import validate_directory, validate_features
    from oilcast.features.builder import build_all_histories

    workspace, evaluator = context.require_workspace(), partial(_evaluate_rules, context.cache)
    outputs, tuning_data = Outputs(workspace), {}
    shutil.rmtree(outputs.features, ignore_errors=True)
    snapshot, summaries = validate_directory(workspace.data, context.params, context.today, evaluator)
    for history in build_all_histories(snapshot, context.params):
        validate_features(history.market, history.to_frame(), evaluator)
        history.write(outputs.features / f"{history.market}.parquet")
        # Searches use only the data before the backtest, so a new day does not invalidate them.
        year = (context.params.backtest.start or get_default_start(history)).year
        tuning_data[history.market] = [year, history.truncate_after(get_cutoff(year)).fingerprint]
    for note in snapshot.notes:
        print_note(note)
    write_json(outputs.validation, summaries)
    write_json(outputs.tuning_data, tuning_data)


def _evaluate_rules(cache: Cache, rule_set: RuleSet) -> list[np.ndarray]:
    """Great Expectations takes seconds, so a table that changed only in its last year goes to NumPy."""
    from oilcast.data.expectations import evaluate_expectations
    from oilcast.data.validation.evaluation import find_failing_rows

    key = hash_values("expectations", hash_data_code(), rule_set.hash_complete_years())
    if cache.get(key):
        return find_failing_rows(rule_set)
    failing_rows = evaluate_expectations(rule_set)
    cache.put(key, b"true")
    return failing_rows
