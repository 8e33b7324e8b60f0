"""A command's result, and the description from which its tables are rendered in every format."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from oilcast.notes import Note

if TYPE_CHECKING:
    import pandas as pd

# Money is in the result's currency. A percent and a gain, which shows its sign, are stored as fractions.
type ColumnKind = Literal[
    "text", "date", "money", "price", "quantity", "integer", "number", "percent", "gain", "ratio", "pvalue"
]


class Column(NamedTuple):
    name: str
    label: str
    kind: ColumnKind | Callable[[Any], str] = "text"  # or a function that formats one value


@dataclass(frozen=True)
class Table:
    name: str  # the sheet, the suffix of a file, and the key in a response
    title: str
    rows: pd.DataFrame
    columns: Sequence[Column]  # those that are displayed; files hold all of `rows`
    caption: str = ""
    rank_by: str = ""  # a long table displays the rows with this column's largest magnitudes, not its first
    max_rows: int | None = 80  # to display, besides totals
    unit: str = ""
    # The rest applies to HTML only.
    styles: Mapping[tuple[int, str], str] = field(default_factory=dict)  # CSS class by row index and column
    collapsed: bool = False
    compact: bool = False  # smaller type, and a limited height on screen


@dataclass(frozen=True)
class Inputs:
    """What a result was computed from."""

    book: str = ""
    date: dt.date | None = None
    currency: str = "usd"
    scenarios: tuple[str, ...] = ()
    shifts: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = [
            f"book {self.book}" if self.book else "",
            f"on {self.date}" if self.date else "",
            f"in {self.currency.upper()}",
            *(f"scenario {text}" for text in self.scenarios),
            *(f"shift {text}" for text in self.shifts),
        ]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    inputs: Inputs = field(default_factory=Inputs)
    notes: tuple[Note, ...] = ()

    @abstractmethod
    def describe_tables(self) -> list[Table]:
        """The main table first."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.name: table.rows for table in self.describe_tables()}
