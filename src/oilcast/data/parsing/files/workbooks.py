"""Excel and OpenDocument workbooks.

Calamine returns a formula's stored result, empties error cells and allocates a sheet's whole extent, so these
are inspected here.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from oilcast.data.parsing.files import formats
from oilcast.data.parsing.values.cells import UNCALCULATED_FORMULA, Row, Sheet

# BIFF record types, and the tokens of =NA() with an optional "volatile" attribute.
FORMULA, END_OF_SHEET, BOUND_SHEET, DIMENSIONS, BOOLEAN_OR_ERROR = 0x0006, 0x000A, 0x0085, 0x0200, 0x0205
BIFF_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}
NOT_AVAILABLE = "#N/A"
BIFF_NA_TOKENS = re.compile(
    rb"(\x19\x01..)?([\x21\x41\x61]\x0a\x00|[\x22\x42\x62]\x00\x0a\x00|\x1c\x2a)", re.S
)
BIFF_ZERO_OR_ERROR_FORMULA = re.compile(rb"\x06\x00.\x00.{6}(\x00{8}|[\x02\x03].{5}\xff\xff)", re.S)
BIFF_ERROR_CELL = re.compile(rb"\x05\x02\x08\x00.{7}\x01", re.S)
XLSX_ERROR_CELL = re.compile(
    rb'<(?:\w+:)?c (?=[^<>]*\bt="e")[^<>]*?\br="([A-Z]+)(\d+)"[^<>/]*>(?:<(?!/(?:\w+:)?c>)|[^<])*?v>(#[^<]*)',
    re.S,
)
XLSX_FORMULA = re.compile(
    rb'\br="([A-Z]+)(\d+)"[^<>]*>\s*<(?:\w+:)?f\b[^<>]*?(?:/>|>([^<]*)</[^<>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?'
)


@dataclass(frozen=True)
class Formula:
    """A cell with a formula or an error value."""

    row_index: int
    column_index: int
    error: str  # such as #REF!, or #N/A for =NA() whatever its stored result; else empty
    has_result: bool  # its stored result is neither absent nor 0


def read_workbook(content: bytes) -> list[Sheet]:
    """The visible worksheets."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    formulas = _inspect_xlsx(content) if content.startswith(b"PK") else _inspect_xls(content)
    workbook, sheets = CalamineWorkbook.from_filelike(io.BytesIO(content)), []
    for index, metadata in enumerate(workbook.sheets_metadata):
        if metadata.visible == SheetVisibleEnum.Visible and metadata.typ == SheetTypeEnum.WorkSheet:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            formats.check_shape(*(last_index + 1 for last_index in sheet.end or (0, 0)))
            rows: list[Row] = sheet.to_python(skip_empty_area=False)
            _replace_placeholder_results(rows, formulas.get(index, []))
            sheets.append(Sheet(rows, metadata.name))
    return sheets


def _replace_placeholder_results(rows: list[Row], formulas: list[Formula]) -> None:
    """Libraries that write workbooks store 0, or nothing, as the result of every formula."""
    calculated_columns = {formula.column_index for formula in formulas if formula.has_result}
    for formula in formulas:
        is_placeholder = formula.error or formula.column_index not in calculated_columns
        if is_placeholder and formula.row_index < len(rows):
            row = rows[formula.row_index]
            row.extend([""] * (formula.column_index + 1 - len(row)))
            row[formula.column_index] = formula.error or UNCALCULATED_FORMULA


def _inspect_xlsx(content: bytes) -> dict[int, list[Formula]]:
    """Check the extent of each visible sheet, and return its formulas by sheet index."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    formats.check_unpacked_size(sum(member.file_size for member in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    formulas, workbook = {}, ElementTree.fromstring(archive.read("xl/workbook.xml"))
    for index, sheet in enumerate(workbook.iterfind("*/{*}sheet")):
        if sheet.get("state", "visible") != "visible":
            continue
        target = targets[next(value for key, value in sheet.items() if key.endswith("}id"))]
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        # A self-closing cell has a style but no value.
        if references := re.findall(rb' r="([A-Z]+)(\d+)"[^<>/]*>', xml):
            column_count = max(map(_to_column_index, {letters for letters, _ in references})) + 1
            formats.check_shape(int(references[-1][1]), column_count)
        formula_cells = XLSX_FORMULA.findall(xml) if re.search(rb"[<:]f\b", xml) else ()
        formulas[index] = [
            Formula(
                int(row) - 1,
                _to_column_index(letters),
                NOT_AVAILABLE if text.strip(b"=+ ").upper() in (b"NA()", b"#N/A") else "",
                result not in (b"", b"0") or b'""' in text,
            )
            for letters, row, text, result in formula_cells
        ]
        formulas[index] += [
            Formula(int(row) - 1, _to_column_index(letters), error.decode(), has_result=False)
            for letters, row, error in (XLSX_ERROR_CELL.findall(xml) if b' t="e"' in xml else ())
        ]
    return formulas


def _to_column_index(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _inspect_xls(content: bytes) -> dict[int, list[Formula]]:
    import olefile

    with olefile.OleFileIO(io.BytesIO(content)) as container:
        if not container.exists("Workbook"):  # Excel 95, or encrypted
            return {}
        stream = container.openstream("Workbook").read()
    offsets = [
        int.from_bytes(data[:4], "little") for kind, data in _iter_records(stream, 0) if kind == BOUND_SHEET
    ]
    needs_cells = BIFF_ZERO_OR_ERROR_FORMULA.search(stream) or BIFF_ERROR_CELL.search(stream)
    formulas: dict[int, list[Formula]] = {}
    for index, offset in enumerate(offsets):
        for kind, data in _iter_records(stream, offset):
            if kind == DIMENSIONS:
                _, row_count, _, column_count = struct.unpack_from("<IIHH", data)
                formats.check_shape(row_count, column_count)
                if not needs_cells:
                    break
            elif kind == FORMULA:
                row_index, column_index = struct.unpack_from("<HH", data)
                error = NOT_AVAILABLE if BIFF_NA_TOKENS.fullmatch(data[22:]) else ""
                if (data[6], data[12:14]) == (2, b"\xff\xff"):
                    error = BIFF_ERRORS.get(data[8], NOT_AVAILABLE)
                has_result = data[6:14] != bytes(8) and (data[6], data[12:14]) != (3, b"\xff\xff")
                formulas.setdefault(index, []).append(Formula(row_index, column_index, error, has_result))
            elif kind == BOOLEAN_OR_ERROR and data[7]:
                row_index, column_index = struct.unpack_from("<HH", data)
                error = BIFF_ERRORS.get(data[6], NOT_AVAILABLE)
                formulas.setdefault(index, []).append(Formula(row_index, column_index, error, False))
    return formulas


def _iter_records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    while offset + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, offset)
        if kind == END_OF_SHEET:
            return
        yield kind, stream[offset + 4 : offset + 4 + length]
        offset += 4 + length
