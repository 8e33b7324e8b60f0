import re
import typing
from pathlib import Path

import pytest

from oilcast.errors import OilcastError
from oilcast.params import Params, load_params
from oilcast.params.base import Strict


@pytest.fixture
def parse_params(tmp_path):
    def parse_text(text):
        (tmp_path / "params.yaml").write_text(text)
        return load_params(tmp_path / "params.yaml")

    return parse_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("backtest: {start: 2016-13-01}", r"backtest\.start: .*month.*'2016-13-01'"),
        ("backtest: {end: 2016-02-30}", r"backtest\.end: .*day.*'2016-02-30'"),
        ("series: {wti: {accept: [2016-13-01]}}", r"series\.wti\.accept\.0: .*month"),
        (
            "backtest: {start: 2020-01-01, end: 2019-01-01}",
            "start=2020-01-01 must not be after end=2019-01-01",
        ),
        ("series: {wti: {lags: 1}}", "unknown key 'lags'. Did you mean 'lag'"),
        ("series: {wti: {lag: true}}", "lag=true is invalid"),
        ("series: {opec: {role: both, transform: event}}", "requires role=driver"),
        ("series: {jet: {unit: gallons}}", r"series\.jet\.unit: .*usd/gal.*'gallons'"),
        ("modles: {}", "Did you mean 'models'"),
        ("features: {drivers: [ovxx]}", "Did you mean 'ovx'"),
        ("seed: many", "seed: Input should be a valid integer"),
        ("models: {ridge: {space: {alpha: {low: 2, high: 1}}}}", "low must be below high"),
        ("seed: 1\nseed: 2", "not valid YAML, line 2: found duplicate key"),
        ("fetch: {addresses: [https://a:s3cr3t@b/", "not valid YAML, line"),
        ("fetch: {addresses: [https://a:s3cr3t@b/]}", "expected a URL"),
        ("- seed", "must contain a mapping"),
    ],
)
def test_error_names_key_and_value(parse_params, text, message):
    with pytest.raises(OilcastError, match=message) as error:
        parse_params(text)
    assert "s3cr3t" not in str(error.value)


def test_column_may_be_a_number(parse_params):
    assert parse_params("series: {wti: {column: 2}}").get_series("wti").column == "2"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wti", ("both", "usd/bbl", "eia", "eia_weekly", "wti", False)),
        ("brent", ("both", "usd/bbl", "uk", "eia_weekly", "brent", False)),
        ("jet", ("market", "usd/gal", "eia", "eia_weekly", "diesel", False)),
        ("wti_futures", ("driver", "usd/bbl", "none", "same_day", "wti", True)),
        ("heating_oil", ("market", "usd/gal", "us", "same_day", "diesel", True)),
        ("gasoline", ("market", None, "us", "same_day", "gasoline", False)),
        ("gasoil", ("market", None, "none", None, "gasoil", False)),
    ],
)
def test_known_markets_complete_their_entries(parse_params, name, expected):
    params = parse_params(
        "series:\n"
        "  wti: {role: both, calendar: us}\n"
        "  brent: {role: both, calendar: uk}\n"
        "  wti_futures: {}\n"
        "  gasoline: {role: market, unit: null, release: same_day}\n"
        "fetch: {addresses: {heating_oil: 'yahoo:HO=F'}}\n"
    )
    spec = params.get_series(name)
    assert (spec.role, spec.unit, spec.holidays, spec.release, spec.futures, spec.front_month) == expected


def list_keys(schema, prefix=""):
    for name, field in schema.model_fields.items():
        key, entry_schema = prefix + (field.alias or name), field.annotation
        if name in ("series", "models"):
            key, entry_schema = f"{key}.NAME", typing.get_args(entry_schema)[1]
        is_section = isinstance(entry_schema, type) and issubclass(entry_schema, Strict)
        yield from list_keys(entry_schema, f"{key}.") if is_section else [key]


def test_manual_lists_exactly_the_schemas_keys():
    page = (Path(__file__).parents[1] / "docs" / "parameters.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z][\w.]*)` \|", page, re.M)) == sorted(list_keys(Params))
