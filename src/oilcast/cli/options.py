"""Options that several commands share."""

import datetime as dt
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

SamplingName = Literal["daily", "weekly", "monthly"]
Market = Annotated[str | None, typer.Option(description="A market, such as wti or brent.")]
Sampling = Annotated[
    SamplingName | None, typer.Option(description="Daily prices, or weekly or monthly averages.")
]
Data = Annotated[
    Path | None, typer.Option(description="A directory of series, in place of the workspace's data/.")
]
Format = Annotated[
    Literal["table", "csv", "json"], typer.Option("--format", description="How to print the result.")
]
Horizons = Annotated[list[int] | None, typer.Option("--horizon", description="Steps ahead. Repeatable.")]
RealTime = Annotated[
    bool,
    typer.Option(
        "--real-time", description="Hide each spot price until its release, and nowcast it meanwhile."
    ),
]
Host = Annotated[str, typer.Option(description="The address to listen on. The server has no login.")]
Port = Annotated[int, typer.Option(ge=1, le=65535, description="The port to listen on.")]
Model = Annotated[str | None, typer.Option(description="Fit this model here, in place of the champions.")]
Scenarios = Annotated[
    list[str] | None,
    typer.Option(
        "--scenario",
        metavar="MARKET=LEVEL",
        description="Such as brent=130, brent=+30% or brent=130@DATE. Repeatable.",
    ),
]


def create_date_option(text: str) -> Any:
    return typer.Option(parser=_parse_date, metavar="YYYY-MM-DD", description=text)


def _parse_date(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date of the form YYYY-MM-DD.") from None


def get_arguments(invocation: typer.Context, omit: Collection[str] = ()) -> dict[str, Any]:
    """A command's parameters, as the arguments of its API function, which names them alike.

    Those without a value are left to the function's defaults.
    """
    return {
        name: value
        for name, value in invocation.params.items()
        if name not in ("output_format", "out", *omit) and value not in (None, (), [])
    }
