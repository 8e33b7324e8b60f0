"""Model names, and each model's class, libraries and GPU use."""

import ast
import importlib
import importlib.util
import inspect
import sys
import uuid
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from oilcast.errors import OilcastError, suggest_name
from oilcast.params import Params
from oilcast.runtime.failures import describe_error
from oilcast.runtime.fingerprint import hash_libraries
from oilcast.runtime.user_code import hash_user_files

if TYPE_CHECKING:
    from oilcast.models.base import Model


@dataclass(frozen=True)
class CatalogEntry:
    class_path: str  # below oilcast.models
    description: str
    requirements: tuple[str, ...] = ()  # needed to predict, beyond NumPy, pandas and SciPy
    fit_requirements: tuple[str, ...] = ()  # needed only to fit
    uses_gpu: bool = False

    @property
    def import_path(self) -> str:
        return f"oilcast.models.{self.class_path}"


def _describe_network(class_name: str, description: str) -> CatalogEntry:
    return CatalogEntry(f"networks.model.{class_name}", description, ("torch",), ("pytorch-lightning",), True)


def _describe_estimator(class_name: str, description: str) -> CatalogEntry:
    return CatalogEntry(f"tabular.{class_name}", description, (), ("scikit-learn",))


BUILT_IN = {
    "no_change": CatalogEntry(
        "naive.NoChange", "the last price, with the spread of all past changes (benchmark)"
    ),
    "hist_mean": CatalogEntry("naive.HistoricalMean", "the mean of all past returns"),
    "arima": CatalogEntry("arima.Arima", "ARMA on returns, its order chosen by an information criterion"),
    "var": CatalogEntry("var.Var", "vector autoregression of the return and the drivers"),
    "garch": CatalogEntry(
        "garch.Garch",
        "volatility from recent moves: GARCH(1,1) with Student-t errors (benchmark)",
        (),
        ("arch",),
    ),
    "gjr": CatalogEntry("garch.Gjr", "GJR-GARCH with skewed t errors", (), ("arch",)),
    "futures": CatalogEntry(
        "futures.Futures", "the futures curve as the median, with garch's spread (benchmark)", (), ("arch",)
    ),
    "har": CatalogEntry("har.Har", "heterogeneous autoregression of volatility, with implied volatility"),
    "linear": _describe_estimator("Linear", "least squares on the features"),
    "ridge": _describe_estimator(
        "Ridge", "regression on lagged returns and drivers, with shrunken coefficients"
    ),
    "svr": _describe_estimator("Svr", "support vector regression, on a capped window"),
    "random_forest": _describe_estimator(
        "RandomForest", "random forest: averaged regression trees on lagged returns and drivers"
    ),
    "gbm": _describe_estimator("Gbm", "gradient-boosted trees on lagged returns and drivers (scikit-learn)"),
    "xgboost": CatalogEntry(
        "tabular.Xgboost",
        "gradient-boosted trees on lagged returns and drivers (XGBoost)",
        ("xgboost", "xgboost-cpu"),
    ),
    "rnn": _describe_network("Rnn", "plain recurrent network"),
    "lstm": _describe_network("Lstm", "recurrent network (LSTM) on a window of returns and drivers"),
    "gru": _describe_network("Gru", "recurrent network (GRU) on a window of returns and drivers"),
    "cnn": _describe_network("Cnn", "convolutional network on a window of returns and drivers"),
    "student_lstm": _describe_network(
        "StudentLstm", "recurrent network (LSTM) that predicts a Student-t distribution"
    ),
    "quantile_lstm": _describe_network(
        "QuantileLstm", "recurrent network (LSTM) that predicts non-crossing quantiles"
    ),
    "transformer": _describe_network(
        "Transformer", "causal self-attention, with a learned bias for each lag"
    ),
    "ensemble": CatalogEntry(
        "ensemble.Ensemble",
        "averaged regressions of mean and scale on related prices, implied volatility and the futures curve",
    ),
    "chronos2": CatalogEntry(
        "chronos.Chronos2",
        "Chronos-2, zero-shot (needs the chronos extra)",
        ("torch", "chronos-forecasting", "transformers"),
        uses_gpu=True,
    ),
}
USER_MODEL_LIBRARIES = (
    *("arch", "pytorch-lightning", "scikit-learn", "skops", "statsmodels", "torch", "xgboost", "xgboost-cpu"),
)
_ENTRIES_BY_PATH = {entry.import_path: entry for entry in BUILT_IN.values()}
# Classes passed to the API, such as those of a notebook, which an import could not find.
_registered_classes: dict[str, type[Model]] = {}
# Such a class can depend on any state of the interpreter, so its cached fits are keyed by a random token.
_class_tokens: dict[type[Model], str] = {}
_imported_code_hashes: dict[str, str] = {}  # by package


def get_import_path(name: str, params: Params) -> str:
    if name in params.models and (path := params.models[name].import_path):
        return path
    if name in BUILT_IN:
        return BUILT_IN[name].import_path
    names = [*BUILT_IN, *(user_name for user_name, entry in params.models.items() if entry.import_path)]
    raise OilcastError(
        f"model={name!r} is unknown. {suggest_name(name, names)} "
        "A model of your own needs `class: module.Class` in params.yaml."
    )


def register_model_class(model_class: type[Model]) -> str:
    """Its import path."""
    path = f"{model_class.__module__}.{model_class.__name__}"
    _registered_classes[path] = model_class
    return path


def load_model_class(path: str) -> type[Model]:
    from oilcast.models.base import Model

    module, _, name = path.rpartition(".")
    try:
        _unload_if_edited(path)
        model_class = _registered_classes.get(path) or getattr(importlib.import_module(module), name)
    except Exception as error:  # a user's module can raise anything
        raise OilcastError(f"Cannot import the model class '{path}': {describe_error(error)}") from error
    if not (isinstance(model_class, type) and issubclass(model_class, Model)):
        raise OilcastError(f"'{path}' must be a subclass of oilcast.api.Model.")
    return model_class


def load_carried_class(path: str, code_directory: Path) -> type[Model]:
    """A user's class from the copy that a registered version carries, leaving the present module loaded."""
    module, _, name = path.rpartition(".")
    package = path.partition(".")[0]
    present_modules = _unload_package(package)
    sys.path.insert(0, str(code_directory))
    try:
        return getattr(importlib.import_module(module), name)
    except Exception as error:  # a user's module can raise anything
        raise OilcastError(
            f"Cannot import the model class '{path}' from {code_directory}: {describe_error(error)}"
        ) from error
    finally:
        sys.path.remove(str(code_directory))
        _unload_package(package)
        sys.modules.update(present_modules)


def find_user_code(path: str) -> Path | None:
    """The file or package that holds a user's model; None for a built-in or an interactively defined one."""
    package = path.partition(".")[0]
    if package in ("oilcast", "__main__"):
        return None
    # The path comes first, because an imported module of this name may be another workspace's.
    module_spec = (PathFinder.find_spec(package) or importlib.util.find_spec(package)) if package else None
    if module_spec is None:
        raise OilcastError(
            f"Cannot find '{path}'. Put {package}.py in the workspace, or install its package."
        )
    return Path(next(iter(module_spec.submodule_search_locations or [str(module_spec.origin)])))


def hash_user_code(path: str) -> str:
    if path in _registered_classes and not path.startswith("oilcast."):
        return _class_tokens.setdefault(_registered_classes[path], uuid.uuid4().hex[:20])
    code = find_user_code(path)
    return hash_user_files(code) if code else ""


def hash_model_libraries(path: str) -> str:
    """The versions of the libraries that can change this model's fit."""
    entry = _ENTRIES_BY_PATH.get(path)
    return hash_libraries(*(entry.requirements + entry.fit_requirements if entry else USER_MODEL_LIBRARIES))


def can_use_gpu(path: str) -> bool:
    """True for any model of a user's."""
    return _ENTRIES_BY_PATH[path].uses_gpu if path in _ENTRIES_BY_PATH else True


def list_requirements(path: str) -> set[str]:
    """The distributions that predicting needs: those of the class's ancestors, and a user's imports."""
    ancestors = [f"{cls.__module__}.{cls.__name__}" for cls in inspect.getmro(load_model_class(path))]
    entries = [_ENTRIES_BY_PATH[ancestor] for ancestor in ancestors if ancestor in _ENTRIES_BY_PATH]
    requirements = {name for entry in entries for name in entry.requirements}
    if any(ancestor.startswith("oilcast.models.networks.") for ancestor in ancestors):
        requirements.add("torch")
    code = find_user_code(path)
    return requirements | _list_imported_distributions(code) if code else requirements


def _unload_if_edited(path: str) -> None:
    """A server or a notebook outlives edits to a user's model."""
    if path not in _registered_classes and (code_hash := hash_user_code(path)):
        package = path.partition(".")[0]
        if _imported_code_hashes.get(package, code_hash) != code_hash:
            _unload_package(package)
        _imported_code_hashes[package] = code_hash


def _unload_package(package: str) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == package}


def _list_imported_distributions(code: Path) -> set[str]:
    modules = set()
    for file in [code] if code.is_file() else code.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.add(node.module)
    distributions = packages_distributions()
    packages = {module.partition(".")[0] for module in modules} - {"oilcast", code.stem}
    return {name for package in packages for name in distributions.get(package, [])}
