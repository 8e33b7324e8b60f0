import shutil

import pytest

from oilcast.runtime import fingerprint

HASH_FUNCTIONS = fingerprint.hash_forecasting_code, fingerprint.hash_data_code, fingerprint.hash_package_code


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    directory = shutil.copytree(fingerprint.PACKAGE_DIRECTORY, tmp_path / "oilcast")
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", directory)
    yield directory
    for function in HASH_FUNCTIONS:
        function.cache_clear()


def compute_hashes():
    for function in HASH_FUNCTIONS:
        function.cache_clear()
    return [function() for function in HASH_FUNCTIONS]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("models/garch.py", [True, False, True]),
        ("forecasting/marginals.py", [True, False, True]),
        ("data/parsing/values/dates.py", [False, True, True]),
        ("data/sources/download.py", [False, False, True]),
        ("reporting/layout/page.css", [False, False, True]),
        ("reporting/layout/page.js", [False, False, True]),
    ],
)
def test_a_change_invalidates_only_the_results_that_depend_on_it(package_directory, file, expected):
    before = compute_hashes()
    (package_directory / file).write_text((package_directory / file).read_text() + "\n")
    assert [old != new for old, new in zip(before, compute_hashes(), strict=True)] == expected


def test_a_missing_source_file_is_an_error(package_directory):
    (package_directory / "forecasting" / "marginals.py").unlink()
    with pytest.raises(FileNotFoundError):
        compute_hashes()
