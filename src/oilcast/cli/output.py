"""`--format` and `--out`, for every command whose result is a table."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oilcast.errors import OilcastError
from oilcast.runtime.console import print_note

if TYPE_CHECKING:
    import pandas as pd

    from oilcast.results import Result


def _validate_out_option(path: Path | None) -> Path | None:
    if path is not None:
        from oilcast.reporting.export import validate_output_path

        validate_output_path(path)
    return path


Out = Annotated[
    Path | None,
    typer.Option(
        "--out",
        callback=_validate_out_option,
        description="Write a .csv, .parquet, .xlsx or .json file, by its suffix.",
    ),
]


def emit_table(
    table: pd.DataFrame,
    output_format: str = "table",
    out: Path | None = None,
    *,
    text: str | None = None,
    notes: Iterable[str] = (),
    name: str = "table",
    extra_tables: Mapping[str, pd.DataFrame] | None = None,
) -> None:
    """Print `table` as `output_format`, or write it and `extra_tables` to `out`.

    `text` replaces the default layout of the format `table`, and is printed with `out` too. `notes` follow
    that layout on standard output; with other formats they go to standard error. `name` names the sheet.
    """
    from oilcast.reporting.export import to_csv, to_json, write_tables
    from oilcast.reporting.terminal import format_table

    paths = write_tables(out, {name: table, **(extra_tables or {})}) if out else []
    if output_format == "table" and (text is not None or not out):
        print(format_table(table) if text is None else text, *notes, sep="\n")
    else:
        if not out:
            sys.stdout.write((to_csv(table) if output_format == "csv" else to_json(table) + b"\n").decode())
        for note in notes:
            print_note(note)
    for path in paths:
        print_note(f"Wrote {path}")


def protect_inputs(out: Path | None, paths: Iterable[Path | None]) -> None:
    if out and out.exists() and any(path and path.exists() and out.samefile(path) for path in paths):
        raise OilcastError(f"--out {out} would overwrite the input. Give another file name.")


def emit_result(result: Result, output_format: str = "table", out: Path | None = None) -> None:
    import pandas as pd

    from oilcast.reporting.terminal import format_result

    (name, table), *others = result.tables.items()
    extra_tables = dict(others)
    if out and out.suffix.lower() == ".xlsx":
        extra_tables["notes"] = pd.DataFrame({"note": [str(result.inputs), *map(str, result.notes)]})
    text = format_result(result)
    emit_table(table, output_format, out, text=text, notes=result.notes, name=name, extra_tables=extra_tables)
