"""Read a table whose columns are identified by their headers, such as positions, quotes or forecasts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oilcast.data.parsing.files.formats import read_bytes
from oilcast.data.parsing.files.sheets import read_sheets
from oilcast.data.parsing.records import read_date_column
from oilcast.data.parsing.values.cells import Row, Sheet, format_cell, get_cell, list_filled_indices
from oilcast.data.parsing.values.numbers import resolve_numbers
from oilcast.errors import OilcastError

type TableSource = Path | str | bytes | pd.DataFrame | Sequence[Mapping[str, Any]]

MAX_HEADER_ROW, MAX_SCORED_COLUMNS = 50, 200


@dataclass(frozen=True)
class NamedTable:
    sheet: Sheet
    header_index: int
    names: list[str]  # the header's cells
    rows: dict[int, Row]  # the non-empty rows below the header, by row number
    ignored_sheets: list[str]

    def get_cells(self, *indices: int) -> list[Any]:
        """The cells of the columns at `indices`, row by row."""
        return [get_cell(row, index) for row in self.rows.values() for index in indices]

    def read_numbers(self, *indices: int) -> np.ndarray:
        """Rows by columns, NaN where missing. The columns share one decimal mark."""
        english_signs = "" if self.sheet.separator == ";" else "."
        row_numbers = np.repeat(list(self.rows), len(indices))
        numbers, _ = resolve_numbers(self.get_cells(*indices), row_numbers, None, english_signs)
        return numbers.reshape(-1, len(indices))

    def read_dates(self, *indices: int) -> np.ndarray:
        """Rows by columns, NaT where missing. The columns share one order of day and month."""
        row_numbers = np.repeat(list(self.rows), len(indices))
        return read_date_column(self.get_cells(*indices), row_numbers, None).reshape(-1, len(indices))


def read_named_table(
    source: TableSource, score_header: Callable[[str], float], min_score: float
) -> NamedTable:
    """The table below the row whose cells have the highest total `score_header`.

    Two sheets that both reach `min_score` are an error. The caller reports missing columns.
    """
    sheets, candidates = _load_sheets(source), []
    for sheet in sheets:
        scores = {
            index: sum(score_header(format_cell(cell)) for cell in row[:MAX_SCORED_COLUMNS] if cell != "")
            for index, row in enumerate(sheet.rows[:MAX_HEADER_ROW])
            if list_filled_indices(row[:MAX_SCORED_COLUMNS])
        }
        if scores:
            candidates.append((max(scores.values()), sheet, max(scores, key=scores.__getitem__)))
    if not candidates:
        raise OilcastError("There is no header row.")
    if len(names := [repr(sheet.name) for score, sheet, _ in candidates if score >= min_score]) > 1:
        raise OilcastError(f"The sheets {', '.join(names)} each hold a table. Keep one, or hide the others.")
    _, sheet, header_index = max(candidates, key=lambda candidate: candidate[0])
    rows = {
        sheet.get_row_number(index): row
        for index, row in enumerate(sheet.rows)
        if index > header_index and list_filled_indices(row)
    }
    ignored_sheets = [other.name for other in sheets if other is not sheet and other.rows]
    header = [format_cell(cell)[:100] for cell in sheet.rows[header_index]]
    return NamedTable(sheet, header_index, header, rows, ignored_sheets)


def _load_sheets(source: TableSource) -> list[Sheet]:
    if isinstance(source, Path | str | bytes):
        return read_sheets(source if isinstance(source, bytes) else read_bytes(Path(source)))
    if not isinstance(source, pd.DataFrame | Sequence):
        raise OilcastError(f"Expected a path, a DataFrame or a list of records, not {type(source).__name__}.")
    frame = pd.DataFrame(source)
    return read_sheets(frame.reset_index() if frame.index.name and frame.index.name not in frame else frame)
