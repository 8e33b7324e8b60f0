"""One market's diagnostics as sentences and tables, for a terminal or a page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from oilcast.reporting.summaries import BRENT_CAUTION, SIGNIFICANCE
from oilcast.reporting.tables import format_number, join_names
from oilcast.results import Column, Table

MOMENTS = ("mean", "deviation", "minimum", "median", "maximum", "iqr")
STATISTICS_COLUMNS = [
    Column("series", "series"),
    Column("rows", "rows", "integer"),
    *(Column(name, name.replace("iqr", "IQR"), lambda value: format_number(value, 3)) for name in MOMENTS),
    *(Column(name, name, "{:z.2f}".format) for name in ("skewness", "kurtosis")),
    Column("statistic", "ADF", "{:z.2f}".format),
    Column("p", "p", "pvalue"),
]
GRANGER_COLUMNS = [
    Column("driver", "driver"),
    *(
        Column(f"{leader} {quantity}", f"{verb} {quantity}", "pvalue")
        for leader, verb in (("driver", "leads"), ("market", "follows"))
        for quantity in ("return", "magnitude")
    ),
]
LAG_ORDER_COLUMNS = [
    Column("lags", "lags", "integer"),
    Column("aic", "AIC", "ratio"),
    Column("bic", "BIC", "ratio"),
]


def list_findings(market: str, diagnostics: Mapping[str, Any]) -> list[str]:
    """`diagnostics` is one market's entry of diagnostics.json."""
    tests = [test for test in diagnostics["granger"] if test["leader"] == "driver" and test["p"] is not None]
    lines = list(_describe_leaders(market, tests)) if tests else []
    if orders := diagnostics["lag_order"]:
        aic, bic = (min(orders, key=lambda order: order[name])["lags"] for name in ("aic", "bic"))
        lines.append(
            f"The lag order is {aic} by AIC and {bic} by BIC, on {orders[0]['rows']:,} common dates."
        )
    if diagnostics["left_out"]:
        lines.append(f"Excluded for too few or constant values: {join_names(diagnostics['left_out'])}.")
    return lines


def _describe_leaders(market: str, tests: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    significant = [test for test in tests if test["p_robust_holm"] < SIGNIFICANCE]
    for quantity, label in (("return", "return"), ("magnitude", "return's magnitude")):
        leaders = sorted({test["driver"] for test in significant if test["of"] == quantity})
        if leaders:
            yield f"{join_names(leaders)} {'lead' if len(leaders) > 1 else 'leads'} the {label}."
        else:
            yield f"No driver is shown to lead the {label}."
        if market == "brent" and quantity == "return" and "wti" in leaders:
            yield BRENT_CAUTION


def build_diagnostic_tables(diagnostics: Mapping[str, Any]) -> list[Table]:
    statistics = pd.DataFrame(diagnostics["statistics"])
    if diagnostics["stationarity"]:
        statistics = statistics.merge(pd.DataFrame(diagnostics["stationarity"]), how="left")
    title = "Statistics and unit roots (drivers as transformed; excess kurtosis)"
    tables = [Table("statistics", title, statistics, STATISTICS_COLUMNS)]
    if diagnostics["granger"]:
        correlations, tests = pd.DataFrame(diagnostics["correlations"]), pd.DataFrame(diagnostics["granger"])
        columns = [Column(name, name, "{:z.2f}".format) for name in correlations.columns[1:]]
        tables.append(
            Table("correlations", "Correlations", correlations, [Column("series name", "series"), *columns])
        )
        lowest = tests.groupby(["driver", tests["leader"] + " " + tests["of"]])["p_robust_holm"].min()
        title = "Granger tests (lowest robust p of lags 1 to 5, Holm-corrected)"
        tables.append(Table("granger", title, lowest.unstack().reset_index(), GRANGER_COLUMNS))
    if orders := diagnostics["lag_order"]:
        title = "Lag order of a vector autoregression"
        tables.append(Table("lag_order", title, pd.DataFrame(orders), LAG_ORDER_COLUMNS))
    return tables
