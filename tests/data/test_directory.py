import datetime as dt
import hashlib
import subprocess
import sys

import pytest

from oilcast.data.snapshot import load_snapshot
from oilcast.data.sources.starter import write_starter_data
from oilcast.data.storage.directory import list_input_files, list_series_files
from oilcast.errors import OilcastError
from oilcast.params import load_params


def test_only_input_files_are_listed(tmp_path):
    for name in (
        "WTI.CSV",
        "gpr.xls",
        "ovx.csv.gz",
        "wti_curve.csv",
        ".hidden.csv",
        "~$gpr.xls",
        "README.md",
    ):
        (tmp_path / name).touch()
    names = {name: path.name for name, path in list_series_files(tmp_path).items()}
    assert names == {"wti": "WTI.CSV", "gpr": "gpr.xls", "ovx": "ovx.csv.gz"}
    assert list_input_files(tmp_path)["wti_curve"] == tmp_path / "wti_curve.csv"
    assert list_series_files(tmp_path / "absent") == {}


@pytest.mark.parametrize(("filename", "message"), [("wti.xls", "two files"), ("wti (1).csv", "Rename")])
def test_conflicting_file_is_rejected(tmp_path, filename, message):
    (tmp_path / "wti.csv").touch()
    (tmp_path / filename).touch()
    with pytest.raises(OilcastError, match=message):
        list_series_files(tmp_path)


def test_starter_imports_neither_pandas_nor_arch(tmp_path):
    code = "import sys, oilcast.data.sources.starter as s; s.write_starter_data(sys.argv[1])"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "oilcast.data.storage.directory" in modules and not {"pandas", "arch"} & set(modules)


def test_starter_equals_the_arch_data_sets(tmp_path):
    from arch.data import crude, wti

    write_starter_data(tmp_path)
    snapshot = load_snapshot(tmp_path, load_params(), dt.date(2026, 6, 1))
    assert snapshot["wti"].to_dict() == wti.load()["DCOILWTICO"].dropna().to_dict()
    assert snapshot["brent"].to_dict() == crude.load()["Brent"].to_dict()


def test_starter_bytes_are_stable(tmp_path):
    write_starter_data(tmp_path)
    (tmp_path / "vix.csv").unlink()
    assert write_starter_data(tmp_path)
    content = b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert hashlib.sha256(content).hexdigest()[:16] == "43c1899dd10e229f"


@pytest.mark.parametrize("name", ["wti.csv", "gasoil.csv"])
def test_starter_does_not_overwrite_user_data(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert not write_starter_data(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}
