import datetime as dt
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from oilcast.errors import OilcastError
from oilcast.forecasting.table import QUANTILE_COLUMNS
from oilcast.models.levels import LEVELS
from oilcast.production.monitoring.ledger import (
    FORMAT_1_TYPES,
    LEDGER_COLUMNS,
    append_to_ledger,
    migrate_ledger,
    read_ledger,
)
from oilcast.workspace.paths import Workspace

ISSUED = dt.datetime(2020, 1, 2, 23, 30, tzinfo=dt.timezone(dt.timedelta(hours=-5)))


def make_forecast(origin="2020-01-02", price=60.0, market="wti"):
    origin = pd.Timestamp(origin)
    rows = [
        {"market": market, "sampling": "daily", "model": "null", "origin": origin, "horizon": horizon}
        | {"target": origin + pd.offsets.BDay(horizon), "last": price, "mean": price, "version": 3}
        | dict(zip(QUANTILE_COLUMNS, price + horizon * (LEVELS - 0.5) / 3, strict=True))
        | {"drivers": "ovx vix", "stale_drivers": "", "unit": "usd/bbl", "calibrated": True, "var_long": 0.5}
        for horizon in (1, 5)
    ]
    return pd.DataFrame(rows)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, tmp_path / "params.yaml")


@pytest.fixture
def ledger_file(workspace):
    append_to_ledger(workspace, make_forecast(), ISSUED)
    return workspace.ledger / "wti-2020.csv"


def test_ledger_round_trip(workspace, ledger_file):
    ledger, expected = read_ledger(workspace), make_forecast()
    pd.testing.assert_frame_equal(ledger[expected.columns], expected, check_dtype=False, rtol=1e-9)
    assert set(ledger["issued"]) == {"2020-01-03T04:30:00+00:00"}
    assert list(pd.read_csv(ledger_file)) == LEDGER_COLUMNS


def test_only_a_changed_forecast_is_appended(workspace, ledger_file):
    original = ledger_file.read_bytes()
    line_counts = [append_to_ledger(workspace, make_forecast(price=p), ISSUED) for p in (60, 61, 61, 60)]
    assert line_counts == [0, 2, 0, 2]
    assert ledger_file.read_bytes().startswith(original)


def test_forecast_from_an_earlier_origin_is_not_recorded(workspace, ledger_file):
    assert append_to_ledger(workspace, make_forecast("2019-12-30"), ISSUED) == 0
    assert append_to_ledger(workspace, make_forecast("2019-12-30", market="brent"), ISSUED) == 2
    assert sorted(path.name for path in workspace.ledger.iterdir()) == ["brent-2019.csv", "wti-2020.csv"]


def test_concurrent_appends_lose_no_line(workspace):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda price: append_to_ledger(workspace, make_forecast(price=price), ISSUED), range(8))
        )
    assert sorted(read_ledger(workspace)["last"]) == list(np.repeat(range(8), 2))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("migrates_on_append", [False, True])
def test_migration_keeps_every_line(workspace, ledger_file, newline, migrates_on_append):
    pd.read_csv(ledger_file, keep_default_na=False)[list(FORMAT_1_TYPES)].to_csv(
        ledger_file, index=False, lineterminator=newline
    )
    original_lines, original_ledger = ledger_file.read_text().splitlines(), read_ledger(workspace)
    assert append_to_ledger(workspace, make_forecast(), ISSUED) == 0
    if migrates_on_append:
        append_to_ledger(workspace, make_forecast("2020-01-03"), ISSUED)
    else:
        assert migrate_ledger(workspace) == [ledger_file]
    assert migrate_ledger(workspace) == []
    lines = ledger_file.read_text().splitlines()[: len(original_lines)]
    assert all(map(str.startswith, lines, original_lines, strict=True))
    assert list(pd.read_csv(ledger_file)) == LEDGER_COLUMNS
    columns = list(FORMAT_1_TYPES)
    pd.testing.assert_frame_equal(read_ledger(workspace)[columns][:2], original_ledger[columns])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n").replace("True", "TRUE")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: (text + "\n\n").encode(),
    ],
    ids=["bom and crlf", "no final newline", "blank lines"],
)
def test_lossless_resave_is_accepted(workspace, ledger_file, resave):
    ledger_file.write_bytes(resave(ledger_file.read_text()))
    assert append_to_ledger(workspace, make_forecast(), ISSUED) == 0
    assert append_to_ledger(workspace, make_forecast("2020-01-03"), ISSUED) == 2
    assert read_ledger(workspace)["calibrated"].tolist() == [True] * 4


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-900].encode(), r"line 3 has \d+ fields instead of 131.*Deleting that line"),
        (lambda text: text[:100].encode(), "line 1 is not the ledger's header"),
        (lambda text: text.encode() + bytes(512), "line 4 has 1 fields"),
        (lambda text: re.sub(r",(\d{4})-0(\d)-0(\d)\b(?!T)", r",\2/\3/\1", text).encode(), "spreadsheet"),
        (lambda text: text.replace(",", ";").replace(".", ",").encode(), "spreadsheet"),
        (lambda text: text.replace(",", "\t").encode("utf-16"), "spreadsheet"),
        (lambda text: text.replace(",2020-01-02,", ",,").encode(), "column origin has empty cells"),
    ],
    ids=["partial line", "partial header", "zeros", "local dates", "semicolons", "utf-16", "empty cell"],
)
def test_damaged_file_is_diagnosed_and_nothing_is_written(workspace, ledger_file, damage, cause):
    ledger_file.write_bytes(content := damage(ledger_file.read_text()))
    table = pd.concat([make_forecast("2020-01-03", market="brent"), make_forecast("2020-01-03")])
    message = rf"wti-2020\.csv: .*{cause}.*git checkout -- ledger/wti-2020\.csv"
    with pytest.raises(OilcastError, match=message):
        append_to_ledger(workspace, table, ISSUED)
    with pytest.raises(OilcastError, match=message):
        read_ledger(workspace)
    assert {path: path.read_bytes() for path in workspace.ledger.iterdir()} == {ledger_file: content}
