"""Options that several commands share."""

import datetime as dt
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

SamplingName = Literal["daily", "weekly", "monthly"]
Market = Annotated[str | None, typer.Option(help="A market, such as wti or brent.")]
Sampling = Annotated[SamplingName | None, typer.Option(help="Daily prices, or weekly or monthly averages.")]
Data = Annotated[Path | None, typer.Option(help="A directory of series, in place of the workspace's data/.")]
Format = Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print the result.")]
Horizons = Annotated[list[int] | None, typer.Option("--horizon", help="Steps ahead. Repeatable.")]
RealTime = Annotated[
    bool,
    typer.Option("--real-time", help="Hide each spot price until its release, and nowcast it meanwhile."),
]
Host = Annotated[str, typer.Option(help="The address to listen on. The server has no login.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]


def create_date_option(text: str) -> Any:
    return typer.Option(parser=_parse_date, metavar="YYYY-MM-DD", help=text)


def _parse_date(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a date of the form YYYY-MM-DD.") from None
