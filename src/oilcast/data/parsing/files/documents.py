"""JSON, XML and HTML documents, flattened into sheets."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oilcast.data.parsing.files import formats
from oilcast.data.parsing.files.delimited import decode_text
from oilcast.data.parsing.values.cells import Row, Sheet, sample_rows
from oilcast.data.parsing.values.dates import is_date, parse_unix_time
from oilcast.errors import OilcastError

type NodePath = tuple[str, ...]
type Record = dict[str, Any]

MAX_SPAN = 1000  # HTML's own limit for colspan


def read_json(content: bytes) -> list[Sheet]:
    """One JSON document, or one per line."""
    text, documents, offset = decode_text(content).strip(), [], 0
    formats.check_shape(max(text.count("{"), text.count("[")), 1)
    decoder = json.JSONDecoder(object_pairs_hook=_build_object)
    while offset < len(text):
        try:
            document, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            raise OilcastError(f"The JSON is invalid at line {error.lineno}: {error.msg}.") from None
        documents.append(document)
        while offset < len(text) and text[offset].isspace():
            offset += 1
    return _flatten_document(documents if len(documents) > 1 else documents[0])


def _build_object(pairs: list[tuple[str, Any]]) -> Record:
    record: Record = {}
    for key, value in pairs:
        if key in record and record[key] != value:
            raise OilcastError(f"The JSON key {key[:40]!r} has two values in one object. Keep one.")
        record[key] = value
    return record


def read_xml(content: bytes) -> list[Sheet]:
    from lxml import etree  # ty: ignore[missing-module-member]  # a compiled module without stubs

    formats.check_shape(content.count(b"<") // 10, 1)
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise OilcastError(f"The XML is invalid at line {error.lineno}. Download the file again.") from None
    if worksheets := root.findall("{*}Worksheet"):
        return [_read_xml_worksheet(worksheet) for worksheet in worksheets]
    return _flatten_document(_convert_element(root))


def _get_attributes(element: Any) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _convert_element(element: Any) -> Any:
    """The JSON equivalent of an element: repeated children become a list."""
    node: Record = dict(_get_attributes(element))
    children = defaultdict(list)
    for child in element.iterchildren("{*}*"):
        # <field name="Date">...</field> is named by its attribute.
        name = child.get("name") if len(child) == 0 and child.text else None
        if name and not is_date(name) and len(child.attrib) == 1:
            children[name].append(child.text.strip())
        else:
            children[child.tag.rpartition("}")[2]].append(_convert_element(child))
    node |= {tag: values if len(values) > 1 else values[0] for tag, values in children.items()}
    text = (element.text or "").strip()
    if len(node) == 1 and isinstance(cells := next(iter(node.values())), list) and isinstance(cells[0], str):
        return cells  # <row><c>2024-01-31</c><c>75.85</c></row>
    return node | ({"value": text} if text else {}) if node else text


def _read_xml_worksheet(worksheet: Any) -> Sheet:
    """A sheet of Excel's XML Spreadsheet 2003 format, in which `Index` skips empty cells."""
    rows: list[Row] = []
    for element in worksheet.iter("{*}Row"):
        row: Row = []
        for cell in element.iterchildren("{*}Cell"):
            attributes = _get_attributes(cell)
            index, span = int(attributes.get("Index", len(row) + 1)), int(attributes.get("MergeAcross", 0))
            formats.check_shape(len(rows), index + span)
            row += [""] * (index - 1 - len(row)) + [cell.findtext("{*}Data", "")] + [""] * span
        rows.append(row)
    return Sheet(rows, _get_attributes(worksheet).get("Name", ""))


def read_html(content: bytes) -> list[Sheet]:
    from lxml import html

    root = html.document_fromstring(decode_text(content).encode(), html.HTMLParser(encoding="utf-8"))
    tables = root.xpath("//table[not(.//table)]")
    if not tables:
        raise OilcastError("The file is a web page without a table. Download the data as CSV or xlsx.")
    return [
        Sheet(_read_html_rows(table), table.findtext("caption") or f"table {number}")
        for number, table in enumerate(tables, 1)
    ]


def _read_html_rows(table: Any) -> list[Row]:
    rows: list[Row] = []
    spans: dict[int, tuple[int, str]] = {}  # by column index: the last row index and the text of a rowspan
    for row_index, element in enumerate(table.iter("tr")):
        cells = {index: text for index, (last_index, text) in spans.items() if last_index >= row_index}
        index = 0
        for cell in element.iterchildren("td", "th"):
            while index in cells:
                index += 1
            cells[index] = "".join(cell.xpath(".//text()[not(ancestor::sup)]")).strip()
            spans[index] = (row_index + _get_span(cell, "rowspan") - 1, cells[index])
            index += _get_span(cell, "colspan")
        formats.check_shape(row_index, index)
        rows.append([cells.get(index, "") for index in range(max(cells, default=-1) + 1)])
    return rows


def _get_span(cell: Any, attribute: str) -> int:
    text = cell.get(attribute, "")
    return min(max(int(text), 1), MAX_SPAN) if text.isdecimal() else 1


@dataclass(frozen=True)
class _Collections:
    """The tabular parts of a document."""

    records: defaultdict[NodePath, list[Record]]
    arrays: defaultdict[int, list[tuple[NodePath, list[Any]]]]  # by length


def _flatten_document(document: Any) -> list[Sheet]:
    collections = _Collections(defaultdict(list), defaultdict(list))
    _collect_tables(document, (), {}, collections)
    sheets = []
    for path, records in collections.records.items():
        keys = list(dict.fromkeys(key for record in records for key in record))
        formats.check_shape(len(records), len(keys))
        rows = [[_convert_scalar(record.get(key)) for key in keys] for record in records]
        header = [key if key.strip() else "" for key in keys]
        sheets.append(Sheet([header, *rows] if any(header) else rows, " ".join(path)))
    # Arrays of one length are the columns of one table.
    for arrays in collections.arrays.values():
        columns = [
            [" ".join(path[:-1]), "".join(path[-1:]), *map(_convert_scalar, array)] for path, array in arrays
        ]
        sheets.append(Sheet(list(map(list, zip(*columns, strict=True)))))
    return sheets


def _convert_scalar(value: Any) -> Any:
    return "" if value is None else value


def _collect_tables(node: Any, path: NodePath, context: Record, collections: _Collections) -> None:
    """`context` holds the scalar fields of the enclosing records, which become columns."""
    if isinstance(node, dict) and _is_column_oriented(node):
        keys = dict.fromkeys(key for column in node.values() for key in column)
        rows = {key: {name: column.get(key) for name, column in node.items()} for key in keys}
        node = rows if _has_date_keys(rows) else list(rows.values())
    if isinstance(node, dict) and _has_date_keys(node):
        node = [
            {"date": key} | (item if isinstance(item, dict) else {"value": item})
            for key, item in node.items()
        ]
    if isinstance(node, dict):
        for key, child in _name_matrix_columns(node).items():
            _collect_tables(child, (*path, key), context, collections)
    elif isinstance(node, list) and node:
        if not any(isinstance(item, dict | list) for item in node):
            collections.arrays[len(node)].append(((*map(str, context.values()), *path), node))
            return
        for item in node:
            if isinstance(item, list) and item and all(isinstance(record, dict) for record in item):
                _collect_tables(item, path, context, collections)
                continue
            if isinstance(item, list):
                # Blank keys of distinct lengths stand for unnamed columns.
                item = {str(" " * (index + 1)): value for index, value in enumerate(item)}
            if isinstance(item, dict):
                scalars = dict(_iter_scalars(item))
                if _has_table(item):
                    _collect_tables(item, path, context | scalars if len(node) > 1 else context, collections)
                else:
                    collections.records[path].append(context | scalars)


def _is_column_oriented(node: Record) -> bool:
    """Whether each value maps dates or row numbers to scalars, as pandas writes by default."""
    has_columns = bool(node) and all(
        isinstance(column, dict)
        and ("0" in column or _has_date_keys(column))
        and not isinstance(next(iter(column.values())), dict | list)
        for column in node.values()
    )
    return has_columns and not _has_date_keys(node)


def _has_date_keys(node: Record) -> bool:
    keys = sample_rows(list(node), 3)
    return 2 * sum(is_date(key) or parse_unix_time(key) is not None for key in keys) > len(keys)


def _has_table(node: Any) -> bool:
    """Whether a record encloses observations, as opposed to tags or footnotes."""
    if isinstance(node, dict):
        return _has_date_keys(node) or any(map(_has_table, node.values()))
    return isinstance(node, list) and any(character.isdigit() for character in str(node[:1])[:2000])


def _iter_scalars(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            if not _has_date_keys(value):
                yield from _iter_scalars(value, f"{prefix}{key} ")
        elif not isinstance(value, list):
            yield prefix.strip() if prefix and key == "value" else prefix + key, value


def _name_matrix_columns(node: Record) -> Record:
    """Convert a list of rows into records if a sibling lists the column names (pandas' "split", Nasdaq)."""
    lists = {key: value for key, value in node.items() if isinstance(value, list) and value}
    names_key = next((key for key in lists if key.lower().startswith(("col", "field", "header"))), None)
    matrix_key = next((key for key in lists if key != names_key and isinstance(lists[key][0], list)), None)
    if names_key is None or matrix_key is None:
        return node
    names = [str(name.get("name", "") if isinstance(name, dict) else name) for name in lists[names_key]]
    records = [dict(zip(names, row, strict=True)) for row in lists[matrix_key]]
    if "index" in lists:
        records = [{"index": key} | record for key, record in zip(lists["index"], records, strict=True)]
    return {matrix_key: records}
