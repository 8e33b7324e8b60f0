"""From a file's headers to the columns of a book. A header that is not understood is never skipped."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from oilcast.data.parsing.values.cells import format_cell, normalize_text, split_words
from oilcast.errors import OilcastError, suggest_name
from oilcast.risk.book.fields import CHOICES, find_choice, index_spellings, merge_terms, parse_price_unit
from oilcast.risk.book.position import RowError

type ColumnMap = Mapping[str, str] | Sequence[str] | str  # a text is HEADER=COLUMN

IGNORE = "ignore"
PRICE_COLUMNS = ("strike", "floor", "ceiling", "sub_floor", "cap", "premium")
# The fields of a Position.
COLUMNS = (
    *("name", "market", "instrument", "quantity", "unit", "quantity_per", "start", "end", *PRICE_COLUMNS),
    *(
        "premium_deferred",
        "volatility",
        "price_unit",
        "settlement",
        "id",
        "trade_date",
        "counterparty",
        "book",
    ),
)
# Each of these is resolved into one of COLUMNS, or decides whether a row counts.
INPUT_COLUMNS = (*COLUMNS, "side", "lots", "contract_size", "currency", "status")
# Spellings with one meaning. Anything less certain belongs in PROPOSALS.
ALIASES = index_spellings(**dict.fromkeys(INPUT_COLUMNS, "")) | index_spellings(
    quantity="qty, volume",
    unit="units, uom, unit of measure, volume unit, quantity unit",
    start="start date, start month, period start",
    end="end date, end month, period end",
    strike="strike price, fixed price",
    floor="floor price",
    ceiling="ceiling price",
    sub_floor="subfloor, sub floor price",
    premium="deferred premium",
    volatility="implied volatility, vol",
    id="trade id, deal id",
    side="direction, buy sell, buy or sell, b s, long short, long or short, l s",
    lots="contracts",
    contract_size="lot size, multiplier",
    currency="ccy",
    ignore="notes, note, comments, comment, remarks, trader",
)
# The first pattern that a header matches gives the proposal.
PROPOSALS = {
    "trade_date": r"(trade|deal|execution) date|traded",
    "sub_floor": r"(sold|short) put",
    "cap": r"(sold|short) call",
    "quantity": r"quantity|qty|volume|notional|size|amount|barrels",
    "end": r"matur|expir|terminat|\b(end|to|until|through|last)\b",
    "start": r"effective|deliver|month|period|tenor|\b(start|from|begin|first|contract)\b",
    "premium": r"premium",
    "strike": r"price|strike|fixed|entry",
    "market": r"index|product|underlying|commodity|benchmark|symbol|ticker",
    "instrument": r"type|structure",
    "counterparty": r"bank|cpty|broker|dealer",
    "book": r"portfolio|desk|strategy",
    "id": r"\b(deal|trade|ref|reference|ticket|id)\b",
    "name": r"description|label|position",
}
QUALIFIED_HEADER = re.compile(r"(?P<label>.*?)(?:[(\[](?P<qualifier>.*)[)\]])?[:* ]*")
MULTIPLE_WORDS = re.compile(r"0{3}s?|1000s?|k|mm?|thousands?|millions?|[km]+(bbls?|b|bd|bpd|gal)|kt|cents?")


@dataclass
class Header:
    column_indices: dict[str, int] = field(default_factory=dict)
    implied_terms: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, as in "volume (gal)"
    ignored: list[str] = field(default_factory=list)
    proposals: dict[str, str] = field(default_factory=dict)  # by unknown header
    errors: list[RowError] = field(default_factory=list)

    @property
    def missing_columns(self) -> list[str]:
        present = {*self.column_indices, *(["quantity"] if "lots" in self.column_indices else [])}
        return [column for column in ("market", "quantity") if column not in present]


def normalize_header(text: Any) -> str:
    return " ".join(split_words(format_cell(text)[:100])) or format_cell(text)[:100]


def parse_column_map(columns: ColumnMap | None) -> dict[str, str]:
    """By normalized header."""
    if isinstance(columns, Mapping):
        pairs = list(columns.items())
    else:
        texts = [columns] if isinstance(columns, str) else columns or ()
        pairs = [text.rpartition("=")[::2] for text in texts]
    mapping = {}
    for header, column in pairs:
        target = ALIASES.get(normalize_header(column)) if header else None
        if target is None:
            hint = (
                suggest_name(str(column), [*INPUT_COLUMNS, IGNORE]) if header else "Expected HEADER=COLUMN."
            )
            raise OilcastError(f"The mapping {f'{header}={column}'.lstrip('=')!r} is invalid. {hint}")
        mapping[normalize_header(header)] = target
    return mapping


def find_column(text: str, mapping: Mapping[str, str]) -> str | None:
    label = normalize_header(_split_header(text)[0])
    return mapping.get(normalize_header(text)) or mapping.get(label) or ALIASES.get(label)


def propose_column(text: str, cells: Sequence[Any] = (), used_columns: Iterable[str] = ()) -> str:
    """By the cells' values, and else by the header's words."""
    name = normalize_header(text)
    candidates = [
        column
        for column in ("side", "instrument", "unit", "status", "quantity_per")
        if cells and all(find_choice(column, cell) for cell in cells[:100])
    ]
    candidates += [ALIASES[match] for match in get_close_matches(name, ALIASES, 1, 0.8)]
    candidates += [column for column, pattern in PROPOSALS.items() if re.search(pattern, name)]
    return next((column for column in candidates if column not in used_columns), IGNORE)


def read_header(texts: Sequence[str], cells: Sequence[Sequence[Any]], mapping: Mapping[str, str]) -> Header:
    """`cells` holds each column's filled cells. An unknown header is read as proposed, and is an error."""
    header = Header()
    texts = [text or f"column {index + 1}" for index, text in enumerate(texts)]
    columns = [find_column(text, mapping) for text in texts]
    for index, text in enumerate(texts):
        if (column := columns[index]) is None:
            if _is_row_counter(text, cells[index]):
                column = IGNORE
            elif cells[index]:
                column = propose_column(text, cells[index], list(filter(None, columns)))
                columns[index] = header.proposals[text] = column
        if column is None or column == IGNORE:
            if cells[index]:
                header.ignored.append(text)
        elif column in header.column_indices:
            other = texts[header.column_indices[column]]
            message = f"The columns {other!r} and {text!r} both give {column}. Remove or ignore one."
            header.errors.append(RowError(None, text, message))
        else:
            header.column_indices[column] = index
            try:
                header.implied_terms[column] = _read_implied_terms(column, text)
            except OilcastError as error:
                header.errors.append(RowError(None, text, f"The header {text!r} {error}"))
    _reconcile_lots(header, texts)
    if header.proposals:
        header.errors.insert(0, RowError(None, "", _describe_proposals(header.proposals)))
    for column in header.missing_columns:
        message = f"The column {column!r} is missing. Add it, or give --map HEADER={column}."
        header.errors.append(RowError(None, column, message))
    return header


def _split_header(text: str) -> tuple[str, str]:
    match = QUALIFIED_HEADER.fullmatch(normalize_text(text[:100]))
    assert match is not None
    return match["label"], match["qualifier"] or ""


def _is_row_counter(text: str, cells: Sequence[Any]) -> bool:
    """The index that pandas writes."""
    is_unnamed = re.fullmatch(r"column 1|unnamed 0", normalize_header(text))
    return bool(is_unnamed) and list(map(format_cell, cells)) == list(map(str, range(len(cells))))


def _read_implied_terms(column: str, text: str) -> dict[str, str]:
    """The unit, period or currency that a header states, also one that the user has mapped."""
    label, qualifier = _split_header(text)
    words = split_words(re.sub(r"\bb[op]*d\b", "bbl day", normalize_header(text)))
    terms: dict[str, str] = {}
    if column in ("quantity", "lots", "contract_size", *PRICE_COLUMNS) and any(
        map(MULTIPLE_WORDS.fullmatch, words)
    ):
        raise OilcastError("states a multiple. Give the values in whole units, and rename it.")
    if column in PRICE_COLUMNS:
        if qualifier:
            return parse_price_unit(qualifier) | ({"premium_deferred": "yes"} if "deferred" in words else {})
        for word in re.findall(r"[^\W_]+|[€£]", label):
            if word in ("usd", "eur", "gbp", "cad", "€", "£") or find_choice("unit", word):
                merge_terms(terms, parse_price_unit(word))
        if "total" in words:
            raise OilcastError("states a total. Give it for each unit, and rename it.")
        return terms | ({"premium_deferred": "yes"} if column == "premium" and "deferred" in words else {})
    if column in ("quantity", "lots", "contract_size"):
        for word in words:
            stated = {
                name: choice for name in ("unit", "quantity_per") if (choice := find_choice(name, word))
            }
            merge_terms(terms, stated)
            is_period = word in ("year", "yearly", "annual", "quarter", "quarterly", "week", "weekly")
            if is_period or (not stated and word in split_words(qualifier) and word not in ("per", "metric")):
                units = ", ".join(dict.fromkeys(CHOICES["unit"].values()))
                raise OilcastError(f"has {word!r}; expected a unit ({units}) per month, per day or in total.")
    elif column == "volatility" and "%" in text:
        terms["volatility_unit"] = "%"
    return terms


def _reconcile_lots(header: Header, texts: Sequence[str]) -> None:
    """`quantity` beside only one of `lots` and `contract_size` could be the other one, or their product."""
    present = [column for column in ("lots", "contract_size") if column in header.column_indices]
    if len(present) != 1:
        return
    text = texts[header.column_indices[present[0]]]
    if "quantity" in header.column_indices:
        quantity_text = texts[header.column_indices["quantity"]]
        other = "contract_size" if present == ["lots"] else "lots"
        option = shlex.quote(f"{quantity_text}={other}")
        message = f"{text!r} is ambiguous beside {quantity_text!r}. Ignore it, or give --map {option}."
        header.proposals[text] = IGNORE
        del header.column_indices[present[0]]
    else:
        message = (
            f"{text!r} needs both of the columns lots and contract_size. Add the other, or give quantity."
        )
    header.errors.append(RowError(None, text, message))


def _describe_proposals(proposals: Mapping[str, str]) -> str:
    options = " ".join(f"--map {shlex.quote(f'{text}={column}')}" for text, column in proposals.items())
    return (
        f"These columns need a mapping: {', '.join(map(repr, proposals))}. Say what each one holds, with "
        f"--map or once under book.columns in params.yaml. If this proposal is right, add: {options}"
    )
