import json

import numpy as np
import pandas as pd
import pytest
from sample_files import build_workbook, build_zip

from oilcast.data.parsing.curves import read_curve_table
from oilcast.errors import OilcastError
from oilcast.params.series import SeriesParams

DATES = pd.bdate_range("2024-09-12", periods=4, name="date")
SETTLEMENTS = 70.25 + np.arange(12).reshape(4, 3)
MONTHS = ["2024-11-01", "2024-12-01", "2025-01-01"]
SYMBOLS = ["CLX24", "CLZ24", "CLF25"]
EXPIRIES = ["2024-10-22", "2024-11-20", "2024-12-19"]
RANK_LABELS = [
    *(
        [pattern.format(rank) for rank in (1, 2, 3)]
        for pattern in ("CL{:02}", "BRN{:02}", "M{}", "F{}", "RCLC{}")
    ),
    *(
        [pattern.format(rank) for rank in (1, 2, 3)]
        for pattern in ("LCOc{}", "CO{} Comdty", "NYMEX:CL{}!", "{}M")
    ),
    *(
        [pattern.format(rank) for rank in (1, 2, 3)]
        for pattern in ("Contract {}", "month_{}", "NG{:02}", "{}")
    ),
    [f"Cushing, OK Crude Oil Future Contract {rank} (Dollars per Barrel)" for rank in (1, 2, 3)],
    *([pattern.format(rank) for rank in (1, 2, 3)] for pattern in ("WTI M{}", "px_m{}", "CHRIS/CME_CL{}")),
    ["Front month", "2nd month", "Third month"],
]
DELIVERY_LABELS = [
    *(SYMBOLS, MONTHS, [f"{symbol}.NYM" for symbol in SYMBOLS]),
    *(["CLX4", "CLZ4", "CLF5"], ["X24", "Z24", "F25"], ["BRNX2024", "BRNZ2024", "BRNF2025"]),
    *(["CLX4^2", "CLZ4^2", "CLF5^2"], ["CL2024X", "CL2024Z", "CL2025F"], ["SC2411", "SC2412", "SC2501"]),
    ["11/24", "12/24", "01/25"],
    *(["Nov-24", "Dec-24", "Jan-25"], ["NOV 24", "DEC 24", "JAN 25"], ["24-Nov", "24-Dec", "25-Jan"]),
    *(["2024-11", "2024-12", "2025-01"], ["202411", "202412", "202501"], ["11/2024", "12/2024", "01/2025"]),
    *(["WTI November 2024", "WTI December 2024", "WTI January 2025"], ["Nov24", "Dez24", "Jan25"]),
]


def build_wide(labels=SYMBOLS):
    return pd.DataFrame(SETTLEMENTS, DATES, pd.Index(labels, name="contract"))


def build_long(labels=SYMBOLS):
    return build_wide(labels).stack().rename("settlement").reset_index()


def read_table(source, **options):
    return read_curve_table(source.encode() if isinstance(source, str) else source, SeriesParams(**options))


def assert_curve(table, is_ranked=False):
    assert table["date"].tolist() == DATES.repeat(3).tolist()
    assert table["settlement"].tolist() == SETTLEMENTS.ravel().tolist()
    assert table["rank"].tolist() == ([1, 2, 3] if is_ranked else [0, 0, 0]) * 4
    assert (
        table["delivery"].isna().all() if is_ranked else table["delivery"].astype(str).tolist() == MONTHS * 4
    )


@pytest.mark.parametrize("labels", RANK_LABELS + DELIVERY_LABELS, ids=lambda labels: labels[0][:12])
def test_contract_labels_in_both_layouts(labels):
    for text in (build_wide(labels).to_csv(), build_long(labels).to_csv(index=False)):
        assert_curve(read_table(text), labels in RANK_LABELS)


def build_curve_sources():
    wide, long = build_wide(), build_long()
    fields = pd.concat({"Open": wide - 1, "Close": wide, "Volume": wide * 10}, axis=1)
    blocks = pd.concat({label: wide[label].rename("PX_LAST").reset_index() for label in wide}, axis=1)
    yield from (wide, long, long.to_parquet(), wide.to_parquet(), wide.T.to_csv(), fields.to_csv())
    yield wide.iloc[::-1, ::-1].to_csv(sep=";", decimal=",", date_format="%d.%m.%Y")
    yield wide.assign(Spot=69.0, Volume=100, **{"CLX24-CLZ24": -1, "Cal25": 68.0, "CLG25": 0}).to_csv()
    yield wide.asfreq("D").ffill().to_csv()
    yield blocks.to_csv(index=False, date_format="%m/%d/%Y")
    yield long.sample(frac=1, random_state=0).to_csv()
    yield long.assign(open=1.5, last=2.5, volume=3, position=[1, 2, 3] * 4)[::-1].to_csv(index=False)
    yield long[["contract", "settlement", "date"]].to_csv(index=False, header=False)
    yield long.assign(contract="CL", month=["Nov 24", "Dec 24", "Jan 25"] * 4).to_csv(index=False)
    yield (
        long.drop(columns="contract")
        .assign(month=[11, 12, 1] * 4, year=[2024, 2024, 2025] * 4)
        .to_csv(index=False)
    )
    yield long.to_json(orient="records", date_format="iso")
    yield json.dumps({str(date.date()): row.to_dict() for date, row in wide.iterrows()})
    yield build_zip({f"{label}.csv": wide[label].rename("Close").to_csv() for label in wide})
    yield build_workbook(**{label: [["Date", "Settle"], *wide[label].items()] for label in wide})
    yield "".join(f"{label}\n{wide[label].rename('Settle').to_csv()}\n" for label in wide)


@pytest.mark.parametrize("source", list(build_curve_sources()), ids=lambda source: type(source).__name__)
def test_curve_shapes(source):
    assert_curve(read_table(source))


def test_expiry_column_and_expiry_labels():
    table = read_table(build_long().assign(expiry=EXPIRIES * 4).to_csv(index=False))
    assert_curve(table)
    assert table["expiry"].astype(str).tolist() == EXPIRIES * 4
    for source in (build_wide(EXPIRIES), build_long(EXPIRIES).rename(columns={"contract": "expiry"})):
        table = read_table(source)
        assert_curve(table, is_ranked=True)
        assert table["expiry"].astype(str).tolist() == EXPIRIES * 4


@pytest.mark.parametrize(
    "source",
    [
        build_wide().join(build_wide(["HOX24", "HOZ24", "HOF25"]) / 42),
        pd.concat([build_long(), build_long(["HOX24", "HOZ24", "HOF25"]).assign(settlement=2.5)]),
        pd.concat(
            [build_long(MONTHS).assign(product="CL"), build_long(MONTHS).assign(product="HO", settlement=2.5)]
        ),
    ],
)
def test_two_products_require_column(source):
    assert_curve(read_table(source, column="CL"))
    with pytest.raises(OilcastError, match=r"ambiguous.*--column"):
        read_table(source)


def test_one_digit_year_follows_the_date():
    table = read_table("date,contract,settlement\n2014-06-02,CLZ4,90.5\n2024-06-03,CLZ4,75.5\n")
    assert table["delivery"].dt.year.tolist() == [2014, 2024]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (build_wide(["WTI", "Brent", "Dubai"]), "'WTI' does not name a contract"),
        (build_wide(["M0", "M1", "M2"]), "does not name a contract"),
        (build_wide(["Q1", "Q2", "Q3"]), "does not name a contract"),
        (build_wide(["Nov", "Dec", "Jan"]), "does not name a contract"),
        (build_wide(["CL01", "CL02", "CLF25"]), "mixed"),
        (build_wide(["2024-11-15", "2025-01-15", "2025-04-15"]), "expiry dates or delivery months"),
        (build_wide(["CL01", "CL1", "CL02"]), "two values"),
        (build_long(["CLX24", "CLZ24", "later"]), "Row 3 has 'later'"),
        (build_long([10, 11, 12]).rename(columns={"contract": "month"}), "positions or calendar months"),
        (build_long().rename(columns={"settlement": "volume"}), "not a settlement"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_curves_are_rejected(source, message):
    with pytest.raises(OilcastError, match=message):
        read_table(source)


@pytest.mark.parametrize("market", ["wti", "brent", "diesel", "gasoline"])
def test_real_curves_match_pandas(real_data, market):
    path = real_data / "curves" / f"{market}_curve.csv"
    expected = pd.read_csv(path, index_col=0, parse_dates=True).to_numpy()
    table = read_curve_table(path)
    assert np.array_equal(table["settlement"], expected[~np.isnan(expected)])
    assert np.array_equal(table["rank"], np.nonzero(~np.isnan(expected))[1] + 1)
