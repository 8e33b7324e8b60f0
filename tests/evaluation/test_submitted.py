import numpy as np
import pandas as pd
import pytest
from known_forecasts import make_forecasts

from oilcast.data.snapshot import Snapshot
from oilcast.errors import OilcastError
from oilcast.evaluation.submitted import attach_outcomes, read_submitted
from oilcast.features.builder import build_history
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.forecasting.targets import build_targets
from oilcast.params.forecasting import FeatureParams
from oilcast.params.series import SeriesParams
from oilcast.reporting.export import write_tables

TABLE = make_forecasts(rows=60)
KEY = ["market", "sampling", "origin", "target"]
PRICES = pd.concat([TABLE.set_index("origin")["last"][:1], TABLE.set_index("target")["actual"]]).rename("wti")


def make_history(prices):
    return build_history(
        "wti", Snapshot({"wti": prices}), {"wti": SeriesParams(role="market")}, FeatureParams()
    )


def read_and_attach(table, path, prices=PRICES):
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        write_tables(path, {"forecasts": table})
    return attach_outcomes(read_submitted(path), None if prices is None else make_history(prices))


def replace_cell(column, value):
    table = TABLE.astype({column: object})
    table.loc[6, column] = value
    return table


@pytest.mark.parametrize("name", ["vendor.csv", "vendor.parquet", "vendor.xlsx"])
def test_empty_outcomes_are_filled_from_the_data(tmp_path, name):
    result = read_and_attach(TABLE.assign(actual=np.nan, extra="kept out"), tmp_path / name)
    pd.testing.assert_frame_equal(result, TABLE, check_dtype=False)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (replace_cell("q0.3", 900), "row 7: its quantiles cross"),
        (replace_cell("q0.3", None), "row 7: q0.3 must be a finite"),
        (replace_cell("mean", np.inf), "row 7: mean must be a finite"),
        (replace_cell("actual", "12,5"), "row 7: actual must be a finite"),
        (replace_cell("actual", 400), "row 7: its actual is 400"),
        (replace_cell("last", 400), "row 7: its last is 400"),
        (replace_cell("horizon", 1.5), "row 7: the horizon"),
        (replace_cell("horizon", 2).assign(actual=None), "row 7: its target is 2018-01-10"),
        (replace_cell("origin", "09/01/2018"), "row 7: the origin must be a date"),
        (replace_cell("origin", "2018-01-07"), "row 7: wti has no price on its origin"),
        (replace_cell("target", "2018-01-09"), "row 7: the target must be after"),
        (replace_cell("sampling", "hourly"), "row 7: the sampling"),
        (replace_cell("sampling", "weekly"), "row 7: the target must be the Friday"),
        (replace_cell("model", "=cmd()"), "row 7: the model must be"),
        (replace_cell("model", "a\x1b[2J"), "row 7: the model must be"),
        (replace_cell("model", None), "row 7: the model must be"),
        (pd.concat([TABLE, TABLE[:1]]), "row 61: it repeats"),
        (TABLE.drop(columns=["mean", *QUANTILE_COLUMNS]), "no forecast column"),
        (TABLE.drop(columns="mean"), "row 1: a full set of quantiles needs a mean"),
        (TABLE.drop(columns="origin"), "lacks origin"),
        (TABLE.rename(columns={"q0.12": "q0.125"}), "q0.125 is not a supported level"),
        (TABLE.rename(columns={"q0.12": "q0.10"}), "q0.1 twice"),
        (TABLE[[*KEY, "q0.1"]].assign(**{"q0.9": TABLE["q0.05"]}), "row 1: its quantiles cross"),
        (TABLE[:0], "no rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_row(tmp_path, table, message):
    with pytest.raises(OilcastError, match=message):
        read_and_attach(table, tmp_path / "vendor.csv")


def test_outcomes_that_the_data_cannot_confirm_are_refused(tmp_path):
    with pytest.raises(OilcastError, match=r"row 60: .*data lacks"):
        read_and_attach(TABLE, tmp_path / "vendor.csv", PRICES[:-1])


def test_without_data_rows_must_agree_with_each_other(tmp_path):
    assert read_and_attach(TABLE, tmp_path / "vendor.csv", None)["actual"].tolist() == pytest.approx(
        TABLE["actual"]
    )
    with pytest.raises(OilcastError, match=r"row 7: its actual is 400.*another row"):
        read_and_attach(replace_cell("actual", 400), tmp_path / "vendor.csv", None)


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00\x01", b'a,b\n"1'])
@pytest.mark.parametrize("name", ["vendor.csv", "vendor.parquet", "vendor.xlsx"])
def test_unreadable_content_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(OilcastError, match="is not a"):
        read_submitted(tmp_path / name)


@pytest.mark.parametrize("every_origin", [False, True])
def test_averages_pass_from_any_origin_even_before_an_unplanned_closure(tmp_path, every_origin):
    prices = PRICES.drop(pd.Timestamp("2018-01-19"))
    rows = np.arange(len(prices)) if every_origin else None
    targets = build_targets(make_history(prices), "weekly", [1, 2], rows)
    table = TABLE.iloc[[0] * len(targets)].reset_index(drop=True)
    table = table.assign(**targets[["sampling", "origin", "target", "horizon", "last", "actual"]])
    result = read_and_attach(table.round({"actual": 2}), tmp_path / "vendor.csv", prices)
    assert result["actual"].tolist() == pytest.approx(targets["actual"].tolist(), nan_ok=True)


@pytest.mark.parametrize(
    ("sampling", "horizons"), [("daily", [1, 7]), ("weekly", [1, 3]), ("monthly", [1, 2])]
)
def test_points_need_no_horizon_last_or_model(tmp_path, sampling, horizons):
    targets = build_targets(make_history(PRICES), sampling, horizons, np.arange(len(PRICES)))
    result = read_and_attach(targets.assign(market="wti")[KEY].assign(mean=500), tmp_path / "desk.csv")
    names = ["horizon", "last", "actual"]
    np.testing.assert_allclose(result[names], targets[names])
    assert set(result["model"]) == {"desk"}
    assert result[QUANTILE_COLUMNS].isna().all(axis=None)


def test_a_month_is_a_target_and_a_weekend_origin_moves_back(tmp_path):
    table = pd.DataFrame([["wti", "monthly", "2018-01-14", "2018-02", 500]], columns=[*KEY, "q0.50"])
    (row,) = read_and_attach(table, tmp_path / "desk.csv").to_dict("records")
    assert (str(row["origin"].date()), str(row["target"].date()), row["horizon"]) == (
        "2018-01-12",
        "2018-02-28",
        2,
    )
    assert (row["last"], row["actual"]) == pytest.approx((PRICES["2018-01-12"], PRICES["2018-02"].mean()))
    with pytest.raises(OilcastError, match="needs `horizon` and `last`"):
        read_and_attach(table, tmp_path / "desk.csv", None)


@pytest.mark.parametrize(
    ("separator", "decimal", "date_format", "encoding"),
    [
        (";", ",", "%d.%m.%Y", "utf-8-sig"),
        (",", ".", "%m/%d/%Y", "cp1252"),
        ("\t", ".", "%d-%b-%y", "utf-16"),
    ],
)
def test_a_regional_spreadsheet_export_reads_like_the_clean_file(
    tmp_path, separator, decimal, date_format, encoding
):
    text = TABLE.to_csv(index=False, sep=separator, decimal=decimal, date_format=date_format)
    (tmp_path / "vendor.csv").write_text(f"Forecasts of a vendor\n\n{text}\n\n", encoding)
    table = attach_outcomes(read_submitted(tmp_path / "vendor.csv"), make_history(PRICES))
    pd.testing.assert_frame_equal(table, TABLE, check_dtype=False)


def test_ambiguous_dates_are_refused(tmp_path):
    (tmp_path / "vendor.csv").write_text(
        "market,sampling,origin,target,mean\nwti,daily,01/02/2018,01/03/2018,60\n"
    )
    with pytest.raises(OilcastError, match=r"order of day and month is ambiguous.*Use ISO dates"):
        read_submitted(tmp_path / "vendor.csv")
