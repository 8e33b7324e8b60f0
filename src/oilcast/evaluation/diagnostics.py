"""The data's moments, correlations, stationarity, leads and lag order. No model reads these."""

import datetime as dt
import json
import warnings
from typing import TypedDict

import numpy as np
import pandas as pd

from oilcast.errors import ShortHistoryError
from oilcast.evaluation.significance import adjust_pvalues
from oilcast.features.history import History

MIN_ROWS = 60
TABLE_NAMES = ("statistics", "correlations", "stationarity", "granger", "lag_order")
GRANGER_LAGS = 5
MAX_LAG_ORDER = 10
GRANGER_COLUMNS = ["driver", "of", "leader", "lag", "rows", "f", "p", "p_robust"]


type Records = list[dict[str, str | float | None]]


class Diagnostics(TypedDict):
    """Plain values for JSON."""

    first: str
    last: str
    left_out: list[str]  # drivers that are too short or constant
    statistics: Records
    correlations: Records
    stationarity: Records
    granger: Records
    lag_order: Records


def diagnose_market(
    history: History, start: dt.date | None = None, end: dt.date | None = None
) -> Diagnostics:
    """The tests use the models' inputs: clipped returns, and drivers as published."""
    market, span = history.market, slice(*(date and pd.Timestamp(date) for date in (start, end)))
    frame = history.frame.iloc[1:].loc[span]
    if len(frame) < MIN_ROWS:
        raise ShortHistoryError(
            f"{market} has {len(frame)} returns from start={start} to end={end}; diagnostics need {MIN_ROWS}."
        )
    drivers = history.drivers.loc[frame.index]
    drivers = drivers.loc[:, (drivers.count() >= MIN_ROWS) & (drivers.std() > 0)]
    inputs = pd.concat([frame["clipped"].rename(market), drivers], axis=1)
    market_series = frame[["price", "return"]].add_prefix(f"{market} ")
    series = pd.concat([market_series, drivers], axis=1)
    # A driver that stopped would leave the others no common dates.
    active_inputs = inputs.loc[:, inputs.iloc[-MIN_ROWS:].notna().any()]
    return Diagnostics(
        first=str(frame.index[0].date()),
        last=str(frame.index[-1].date()),
        left_out=[name for name in history.drivers.columns if name not in drivers],
        statistics=_to_records(compute_moments(series)),
        correlations=_to_records(inputs.corr(min_periods=MIN_ROWS).rename_axis("series name").reset_index()),
        stationarity=_to_records(run_adf_tests(series)),
        granger=_to_records(run_granger_tests(inputs, market)),
        lag_order=_to_records(compute_lag_criteria(active_inputs)),
    )


def _to_records(table: pd.DataFrame) -> Records:
    return json.loads(table.to_json(orient="records", double_precision=8))


def compute_moments(frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each column. Kurtosis is in excess of the normal distribution's 3."""
    columns = {
        "rows": frame.count(),
        "mean": frame.mean(),
        "deviation": frame.std(),
        "minimum": frame.min(),
        "median": frame.median(),
        "maximum": frame.max(),
        "iqr": frame.quantile(0.75) - frame.quantile(0.25),
        "skewness": frame.skew(),
        "kurtosis": frame.kurt(),
    }
    return pd.DataFrame(columns).rename_axis("series").reset_index()


def run_adf_tests(frame: pd.DataFrame) -> pd.DataFrame:
    """The augmented Dickey-Fuller test, with a constant and lags by AIC. A low p rejects a unit root."""
    from statsmodels.tsa.stattools import adfuller

    rows = []
    for name in frame.columns[frame.std() > 0]:
        with warnings.catch_warnings(action="ignore"):  # a series that moves in steps has collinear lags
            statistic, pvalue, lags = tuple(adfuller(frame[name].dropna().to_numpy(), maxlag=MAX_LAG_ORDER))[
                :3
            ]
        rows.append((name, statistic, pvalue, lags))
    return pd.DataFrame(rows, columns=["series", "statistic", "p", "lags"])


def run_granger_tests(frame: pd.DataFrame, market: str, lags: int = GRANGER_LAGS) -> pd.DataFrame:
    """Whether each other column leads the market's return or its magnitude, or is led by it.

    `p` is the usual F-test's, which rejects too often when volatility varies; `p_robust` allows for that.
    Holm's correction runs over all the rows.
    """
    returns, rows = frame[market].to_numpy(dtype=float), []
    for driver in frame.columns.drop(market):
        values = frame[driver].to_numpy(dtype=float)
        for quantity, target in (("return", returns), ("magnitude", np.abs(returns))):
            for leader, pair in (("driver", (target, values)), ("market", (values, target))):
                for lag in range(1, lags + 1):
                    rows.append(
                        (driver, quantity, leader, lag, *_run_granger_test(np.column_stack(pair), lag))
                    )
    table = pd.DataFrame(rows, columns=GRANGER_COLUMNS)
    return table.assign(p_holm=adjust_pvalues(table["p"]), p_robust_holm=adjust_pvalues(table["p_robust"]))


def _run_granger_test(pair: np.ndarray, lag: int) -> tuple[int, float, float, float]:
    """Whether lags of the second column improve an autoregression of the first."""
    from scipy.special import chdtrc, fdtrc

    current, lagged = _build_lag_matrix(pair, lag)
    row_count, degrees_of_freedom = len(current), len(current) - 2 * lag - 1
    if row_count < MIN_ROWS // 2:
        return row_count, np.nan, np.nan, np.nan
    own_lags, tested = lagged[:, 0::2], np.column_stack([current[:, 0], lagged[:, 1::2]])
    residuals = tested - own_lags @ np.linalg.pinv(own_lags.T @ own_lags) @ (own_lags.T @ tested)
    # A constant column, or a copy of the other, leaves no residual.
    if (np.einsum("ij,ij->j", residuals, residuals) <= 1e-10 * row_count).any():
        return row_count, np.nan, np.nan, np.nan
    errors, regressors = residuals[:, 0], residuals[:, 1:]
    moments, weighted = regressors.T @ errors, regressors * errors[:, None]
    explained = moments @ np.linalg.pinv(regressors.T @ regressors) @ moments
    f_statistic = explained / lag / max((errors @ errors - explained) / degrees_of_freedom, 1e-12)
    lm_statistic = moments @ np.linalg.pinv(weighted.T @ weighted) @ moments  # Wooldridge's robust LM test
    pvalues = float(fdtrc(lag, degrees_of_freedom, f_statistic)), float(chdtrc(lag, lm_statistic))
    return row_count, float(f_statistic), *pvalues


def compute_lag_criteria(frame: pd.DataFrame, max_lags: int = MAX_LAG_ORDER) -> pd.DataFrame:
    """AIC and BIC of a vector autoregression of all the columns, at each order, on their common dates."""
    from statsmodels.tsa.ar_model import AutoReg
    from statsmodels.tsa.vector_ar.var_model import VAR

    values, column_count = frame.dropna().to_numpy(dtype=float), frame.shape[1]
    max_lags = min(max_lags, len(values) // (3 * column_count + 1))
    row_count = len(values) - max_lags
    table = pd.DataFrame(columns=["lags", "rows", "aic", "bic"])
    if row_count <= column_count * (max_lags + 2):
        return table
    design = np.hstack(_build_lag_matrix(values, max_lags))
    # If a series is a linear combination of others, the residuals' determinant is only rounding error.
    if np.linalg.matrix_rank(design.T @ design) < design.shape[1]:
        return table
    if column_count > 1:
        criteria = VAR(values).select_order(max_lags).ics
    else:  # VAR refuses a single series; this is its criterion for one equation
        fits = [AutoReg(values[:, 0], lags, hold_back=max_lags).fit() for lags in range(max_lags + 1)]
        criteria = {
            name: [np.log(fit.sigma2) + penalty * len(fit.params) / row_count for fit in fits]
            for name, penalty in (("aic", 2), ("bic", np.log(row_count)))
        }
    return table.assign(lags=range(max_lags + 1), rows=row_count, aic=criteria["aic"], bic=criteria["bic"])


def _build_lag_matrix(values: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have all their lags, and those lags: scaled, and centred instead of an intercept."""
    values = values / np.maximum(np.nanstd(values, axis=0, ddof=1), 1e-300)
    rows = np.hstack([values[lags - lag : len(values) - lag] for lag in range(lags + 1)])
    rows = rows[~np.isnan(rows.sum(axis=1))]
    rows -= rows.sum(axis=0) / max(len(rows), 1)
    return rows[:, : values.shape[1]], rows[:, values.shape[1] :]
