"""Number inference. The whole column determines the decimal mark."""

import math
import re
from typing import Any

import numpy as np

from oilcast.data.parsing.values.cells import (
    UNCALCULATED_FORMULA,
    Cells,
    normalize_text,
    quote_cell,
    strip_text_marker,
)
from oilcast.errors import OilcastError

# W and (s) are EIA's markers for "withheld" and "too small to show".
MISSING = re.compile(
    r"[-.?*:\u2013\u2014]*|n[./]?[ad]\.?|<na>|nan|nat|null|none|nil|missing|no data|not available"
    r"|holiday|closed"
    r"|w|\(s\)|\(na\)|=na\(\)|#n/?[avd]\b.*|#[a-z/0]+[!?]"
)
CURRENCY = r"(?:(?:us|[acr])?\$|[€£¥₹]|usd|eur|gbp|jpy|cny|cad|chf)"
UNITS = re.compile(rf"^([-+(]?) ?{CURRENCY} ?| ?(?:{CURRENCY}(?:/[a-z]+)?|%)(?=\)?$)")
PLAIN_NUMBERS = {
    mark: re.compile(rf"-?\d{{1,20}}(?:{sign}\d+)?", re.ASCII)
    for mark, sign in (("point", r"\."), ("comma", ","))
}
GRAMMARS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+)(?:{point}\d*)?|{point}\d+)"
        r"(?:e[-+]?\d{1,2})?"
    )
    for mark, point, group in (("point", r"\.", "[, ']"), ("comma", ",", "[. ']"))
}
TRANSLATIONS = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
# 987 next to 1.023 indicates a thousands point, whatever the locale.
THOUSANDS_POINT_RATIO = 50


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell == "" or MISSING.fullmatch(normalize_text(str(cell))) is not None


def is_number(cell: Any) -> bool:
    return cell != "" and any(parse_number(cell, mark) is not None for mark in GRAMMARS)


def parse_number(cell: Any, mark: str) -> float | None:
    if not isinstance(cell, str):
        is_finite = hasattr(cell, "__float__") and not isinstance(cell, bool) and math.isfinite(cell)
        return float(cell) if is_finite else None
    if len(cell) > 60:
        return None
    if PLAIN_NUMBERS[mark].fullmatch(cell):
        return float(cell.replace(",", "."))
    if re.search(r"[¹²³⁰-⁹]", cell):
        return None  # normalization would turn a footnote marker into a digit
    text = strip_text_marker(re.sub("[\u2212\u2013]", "-", normalize_text(cell)).replace("\u2019", "'"))
    text = UNITS.sub(r"\1", text)
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        text = "-" + (negative[1] or negative[2])
    return float(text.translate(TRANSLATIONS[mark])) if GRAMMARS[mark].fullmatch(text) else None


def resolve_numbers(
    cells: Cells, row_numbers: Cells, mark: str | None, english_signs: str
) -> tuple[np.ndarray, str]:
    """The cells' values, NaN where marked as missing, and their decimal mark.

    `english_signs` holds the signs (".", ",") that keep their English meaning if no cell decides.
    """
    if all(type(cell) is float and math.isfinite(cell) for cell in cells):  # a workbook's own numbers
        return np.array(cells, dtype=float), mark or "point"
    candidates, mismatches = {}, []
    for candidate in [mark] if mark else GRAMMARS:
        values = []
        for index, cell in enumerate(cells):
            value = parse_number(cell, candidate)
            if value is None and not is_missing(cell):
                _require_number(cell, row_numbers[index])
                mismatches.append(f"row {row_numbers[index]}, {quote_cell(cell)}, has no decimal {candidate}")
                break
            values.append(value)
        else:
            candidates[candidate] = np.array(values, dtype=float)
    if not candidates:
        raise OilcastError(f"The numbers fit no single decimal mark: {'; '.join(mismatches)}. Correct them.")
    (mark, numbers), *alternatives = candidates.items()
    for _, other_numbers in alternatives:
        differs = np.isfinite(numbers) & (numbers != other_numbers)
        if not differs.any():
            continue
        index = int(differs.argmax())
        sign = "." if "." in cells[index] else ","
        if sign not in english_signs or (sign == "." and has_thousands_point(numbers, differs)):
            raise OilcastError(
                f"The decimal mark is ambiguous: row {row_numbers[index]}, {quote_cell(cells[index])}, could "
                f"be {numbers[index]:.10g} or {other_numbers[index]:.10g}. "
                "Give --decimal point or comma (decimal in params.yaml)."
            )
    return numbers, mark


def has_thousands_point(numbers: np.ndarray, has_point: np.ndarray) -> bool:
    """Whether the numbers written without a point are far larger than all those written with one."""
    limit = THOUSANDS_POINT_RATIO * np.abs(numbers[has_point]).max(initial=0)
    return bool(limit and (numbers[~has_point] > limit).any())


def _require_number(cell: Any, row_number: int) -> None:
    if cell == UNCALCULATED_FORMULA:
        raise OilcastError(
            f"Row {row_number} has a formula with no stored result. Recalculate the workbook and "
            "save it again."
        )
    if not is_number(cell):
        raise OilcastError(
            f"Row {row_number} has {quote_cell(cell)} where a number is expected. Correct it, or "
            "leave it empty."
        )
