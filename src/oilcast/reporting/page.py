"""A page of sections, as one HTML file that makes no request. All text is escaped."""

import base64
import functools
import gzip
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import jinja2
import pandas as pd
from markupsafe import Markup

from oilcast.forecasting.cache import Cache
from oilcast.reporting.charts import Chart
from oilcast.reporting.export import to_csv, to_file_stem
from oilcast.reporting.tables import FormattedColumn, drop_display_columns, format_cells
from oilcast.results import Table

MAX_UNWRAPPED_LENGTH = 32


@dataclass(frozen=True)
class Paragraphs:
    title: str
    lines: Sequence[str]
    warnings: Sequence[str] = ()
    headline: bool = True  # whether the first line is emphasised


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    unit: str = ""
    remark: str = ""
    before: str = ""  # the comparison with another result


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]
    title: str = ""
    target: str = ""  # an ISO date; the page warns once it has passed


@dataclass(frozen=True)
class Notes:
    warnings: Sequence[str]
    remarks: Sequence[str] = ()  # collapsed


@dataclass(frozen=True)
class Action:
    """A button on the desk, which calls the function `name` of desk.js."""

    label: str
    name: str
    value: str


type Block = Action | Chart | Table | Paragraphs | Tiles | Notes | Markup


@dataclass(frozen=True)
class Section:
    """Rows of blocks. With a market or a sampling, it is shown only under that tab."""

    title: str
    rows: Sequence[Sequence[Block]]
    introduction: str = ""
    market: str = ""
    sampling: str = ""
    inputs: str = ""  # the book, date and scenario, which also name its downloads


def render_sections(sections: Sequence[Section]) -> Markup:
    """HTML that can be cached, and passed to `render_page` in place of the sections."""
    return Markup(get_template("sections.html").render(stack=(), sections=sections))


def render_stack(blocks: Sequence[Block]) -> Markup:
    """Blocks above one another, as one block that several sections can share."""
    return Markup(get_template("sections.html").render(stack=blocks, sections=()))


def render_page(
    title: str,
    sections: Sequence[Section | Markup],
    *,
    data_ends: Mapping[str, str] | None = None,
    workbook: bytes | None = None,
    cache: Cache | None = None,
) -> str:
    """`data_ends` holds the ISO date of each market's newest price, whose age the browser computes."""
    return get_template("page.html").render(
        title=title,
        sections=[render_sections([item]) if isinstance(item, Section) else item for item in sections],
        data_ends=data_ends or {},
        workbook=workbook and base64.b64encode(workbook).decode(),
        plotly=Markup(base64.b64encode(compress_plotly(cache or Cache())).decode()),
    )


@functools.lru_cache(maxsize=2)
def compress_plotly(cache: Cache) -> bytes:
    """The installed plotly.js, compressed from 4.7 MB to 1.4 MB."""
    script = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    return cache.get_or_compute(["plotly.js", script], lambda: gzip.compress(script, compresslevel=6))


@functools.cache
def get_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("oilcast.reporting", "layout"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "type_name": lambda block: type(block).__name__,
        "file_stem": to_file_stem,
        "cells": functools.partial(format_cells, is_money_rounded=True),
        "alignment": _get_alignment,
        "csv": _format_csv,
    }
    return environment.get_template(name)


def _get_alignment(column: FormattedColumn) -> str:
    if column.is_numeric or set(column.cells) <= {"yes", "no"}:
        return ""
    return "text wrap" if max(map(len, column.cells)) > MAX_UNWRAPPED_LENGTH else "text"


def _format_csv(rows: pd.DataFrame, unit: str = "") -> str:
    """A table that has its own column `unit`, for its quantities, gets `unit` as the column `currency`."""
    rows, name = drop_display_columns(rows), "currency" if "unit" in rows else "unit"
    return to_csv(rows.assign(**{name: unit}) if unit else rows).decode()
