"""Hashes of the code and libraries that results depend on."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from oilcast.runtime.files import hash_path, hash_values

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Parsing, validation and the markets' definitions are absent: a key hashes the values that they produced.
_FORECASTING_MODULES = {
    "backtesting": ("walk_forward",),
    "forecasting": ("fitting", "marginals", "moments", "predictor", "specification", "targets"),
    "markets": ("calendars", "contract_matrix", "curves", "expiries", "forward_curve", "periods"),
}
FORECASTING_CODE = (
    *("features", "models"),
    *(f"{package}/{name}.py" for package, names in _FORECASTING_MODULES.items() for name in names),
)


@cache
def hash_forecasting_code() -> str:
    """The code that turns series into fits and forecasts. A model spec adds its model's own libraries."""
    sources = [hash_path(PACKAGE_DIRECTORY / name, "*.py") for name in FORECASTING_CODE]
    return hash_values(sources, hash_libraries("holidays", "numpy", "pandas", "scipy"))


@cache
def hash_data_code() -> str:
    """The code that turns files into validated series."""
    directory = PACKAGE_DIRECTORY / "data"
    files = [PACKAGE_DIRECTORY / "params", PACKAGE_DIRECTORY / "markets", *sorted(directory.glob("*.py"))]
    files += [directory / name for name in ("parsing", "storage", "validation")]
    return hash_values([hash_path(path, "*.py") for path in files], hash_libraries("python-calamine"))


@cache
def hash_package_code() -> str:
    """All source files, the report's templates, styles and scripts, and the libraries behind any output."""
    sources = [hash_path(PACKAGE_DIRECTORY, f"*.{suffix}") for suffix in ("py", "html", "css", "js")]
    libraries = hash_libraries("optuna", "plotly", "scikit-learn", "statsmodels")
    return hash_values(hash_forecasting_code(), hash_data_code(), sources, libraries)


@cache
def hash_libraries(*names: str) -> str:
    return hash_values([get_library_version(name) for name in names])


@cache
def get_library_version(name: str) -> str | None:
    """None if the distribution is not installed."""
    try:
        return version(name)
    except PackageNotFoundError:
        return None
