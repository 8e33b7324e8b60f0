"""Values against producers' filings, and volatilities against WTI's six-month options.

Usage: python -m benchmarks.filings DIRECTORY
The directory holds books/, markets/, curves/, gas/, finance/ and wti_implied_6m.csv.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from oilcast import api
from oilcast.environment import create_context
from oilcast.markets.periods import to_days
from oilcast.reporting.terminal import format_table
from oilcast.services.book.request import load_state

SERIES = ("wti", "brent", "gas", "ovx", "usd_rate", "wti_curve", "brent_curve", "gas_curve")
# Each filing's name for a price. The differences and the liquids need quotes, which are not public.
MARKETS = {
    **dict.fromkeys(["NYMEX WTI", "WTI Cushing"], "wti"),
    **dict.fromkeys(
        ["Midland Sweet", "Argus WTI Midland", "Argus Midland less Cushing", "Midland less Cushing"],
        "midland-wti",
    ),
    **dict.fromkeys(["Waha Hub", "Waha less Henry Hub"], "waha-gas"),
    "Brent": "brent",
    "Henry Hub": "gas",
    "Argus WTI Houston": "houston",
    "Argus MEH": "houston-wti",
    "Argus LLS": "lls-wti",
    "Western Canadian Select": "wcs-wti",
    "unspecified": "unspecified-wti",
    "Panhandle Eastern": "panhandle-gas",
    "El Paso": "el_paso-gas",
    "Houston Ship Channel": "ship_channel-gas",
}
HEADERS = {
    "volume_per_day": "quantity",
    "volume_bbl": "quantity",
    "price": "strike",
    "sold_put": "sub_floor",
    "deferred_premium": "premium",
}
COPIED_COLUMNS = ["instrument", "start", "end", "unit", "floor", "ceiling", *HEADERS]
MILLION = 1e6


def collect_data(source: Path, directory: Path) -> Path:
    for name in SERIES:
        shutil.copyfile(next(source.glob(f"*/{name}.csv")), directory / f"{name}.csv")
    return directory


def convert_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Every number is copied as it was filed. A producer buys its puts, and is short everything else."""
    positions = rows.filter(COPIED_COLUMNS).rename(columns=HEADERS)
    return positions.assign(
        name=rows["index"] + " " + rows["instrument"] + " " + rows["start"],
        market=[MARKETS.get(index) or index.removeprefix("Mont Belvieu ") for index in rows["index"]],
        side=np.where(rows["instrument"] == "put", "long", "short"),
        quantity_per="day" if "volume_per_day" in rows else "total",
        premium_deferred=np.where(positions.get("premium", pd.Series(np.nan, rows.index)).notna(), "yes", ""),
    )


def compare_lines(books: Path, data: Path) -> pd.DataFrame:
    tables = []
    for (date, company), rows in pd.read_csv(books / "lines_with_fair_value.csv").groupby(
        ["as_of", "company"]
    ):
        table = api.value(convert_rows(rows), as_of=str(date), data=data).table.iloc[:-1]
        values, filed = table["value"].to_numpy() / MILLION, rows["fair_value_musd"].to_numpy()
        errors = (values - filed) * MILLION / rows["volume_bbl"].to_numpy()
        columns = {"company": company, "position": table["name"], "filed": filed, "oilcast": values}
        tables.append(pd.DataFrame(columns | {"error_per_barrel": errors}))
    return pd.concat(tables, ignore_index=True)


def compare_books(books: Path, data: Path) -> pd.DataFrame:
    records = []
    for report in pd.read_csv(books / "reported.csv").to_dict("records"):
        rows = pd.read_csv(next(books.glob(f"{report['company'].split()[0].lower()}*_{report['as_of']}.csv")))
        rows = rows if report["scope"] == "all" else rows[rows["commodity"] == report["scope"]]
        figures = {"value": "fair_value_musd", "+10%": "change_up10_musd", "-10%": "change_down10_musd"}
        for figure, column in figures.items():
            if np.isnan(report[column]):
                continue
            shifts = () if figure == "value" else figure
            result = api.value(convert_rows(rows), as_of=report["as_of"], shifts=shifts, data=data)
            total = result.table["value_change" if shifts else "value"].iloc[-1] / MILLION
            counts = (len(rows), len(rows) - len(result.not_valued))
            records.append((report["company"], report["scope"], *counts, figure, report[column], total))
    return pd.DataFrame(records, columns=["company", "scope", "rows", "valued", "figure", "filed", "oilcast"])


def compare_volatilities(source: Path, data: Path) -> pd.DataFrame:
    """The mean absolute error in points. The constants were chosen on the years before 2016."""
    implied = pd.read_csv(source / "wti_implied_6m.csv", index_col="date", parse_dates=True)["sd"] * np.sqrt(
        2
    )
    dates, half_year = to_days(implied.index), np.array(0.5)
    with_index = load_state(create_context(data), ["wti"]).get_term_structure("wti", dates)
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(data, directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("ovx.*"))
        without_index = load_state(create_context(directory), ["wti"]).get_term_structure("wti", dates)
    estimates = {
        "oilcast": with_index.compute_volatilities(half_year),
        "oilcast_without_ovx": without_index.compute_volatilities(half_year),
        "flat_ovx": with_index.level,
    }
    errors = 100 * pd.DataFrame(estimates).sub(implied.to_numpy(), axis=0).abs()
    periods = np.where(dates < np.datetime64("2016"), "before 2016", "from 2016")
    return errors.groupby(periods).mean().reset_index(names="period")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    source = parser.parse_args().directory
    with tempfile.TemporaryDirectory() as directory:
        data, books = collect_data(source, Path(directory)), source / "books"
        for table in (
            compare_lines(books, data),
            compare_books(books, data),
            compare_volatilities(source, data),
        ):
            print(format_table(table.round(2)), end="\n\n")


if __name__ == "__main__":
    main()
