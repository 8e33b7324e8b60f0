"""The grid of cells that every format is read into, and the normalization of a cell's text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

type Row = list[Any]  # text, or a spreadsheet's native numbers and dates; an empty cell is ""
type Cells = Sequence[Any] | np.ndarray

UNCALCULATED_FORMULA = "=(uncalculated formula)"


@dataclass(frozen=True, eq=False)
class Sheet:
    rows: list[Row]  # of varying length
    name: str = ""
    separator: str = ""
    row_numbers: Sequence[int] | None = None  # in the source file, if the rows were split or reshaped
    # The typed columns of a clean file. `rows` then holds only the header and a sample.
    columns: list[np.ndarray] | None = None

    def get_row_number(self, row_index: int) -> int:
        return row_index + 1 if self.row_numbers is None else self.row_numbers[row_index]


def get_cell(row: Row, index: int) -> Any:
    return row[index] if index < len(row) else ""


def list_filled_indices(row: Row) -> list[int]:
    return [index for index, cell in enumerate(row) if cell != "" and str(cell).strip()]


def sample_rows[T](rows: Sequence[T], count: int = 30) -> list[T]:
    """The first and last rows and about `count` evenly spaced rows between them, in order."""
    if len(rows) <= 2 * count:
        return list(rows)
    edge = count // 3
    return [*rows[:edge], *rows[edge : -edge : len(rows) // count], *rows[-edge:]]


def format_cell(cell: Any) -> str:
    """A cell's text with single spaces. A spreadsheet's 2024.0 becomes 2024."""
    return " ".join(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).split())


def quote_cell(cell: Any) -> str:
    """A cell, truncated and escaped for an error message."""
    return repr(str(cell).strip()[:40])


def normalize_text(text: str) -> str:
    """Lower case, with single spaces and without accents or invisible characters."""
    if not text.isascii():
        characters = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in characters if unicodedata.category(c) not in ("Mn", "Cf"))
        text = unicodedata.normalize("NFC", text)  # recomposes Hangul
    return " ".join(text.lower().split())


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", normalize_text(text))


def strip_text_marker(text: str) -> str:
    """Remove the apostrophe or ="..." that makes a spreadsheet treat a value as text."""
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text.lstrip("'")
