"""A book's value and Greeks."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pandas as pd

from oilcast.errors import OilcastError
from oilcast.notes import Note
from oilcast.results import Column, Result, Table
from oilcast.risk.book.description import describe_position
from oilcast.risk.book.position import TOTAL_NAME, Book
from oilcast.risk.notes import format_names
from oilcast.risk.valuation import Legs, Shifts, get_inputs, value_legs
from oilcast.risk.valuation.pricing import tabulate_legs
from oilcast.services.book.request import BookRequest

FIGURES = [
    Column("value", "value", "money"),
    Column("value_change", "change", "money"),
    Column("delta", "delta", "quantity"),
    Column("gamma", "gamma", "quantity"),
    Column("vega", "vega", "money"),
    Column("theta", "theta", "money"),
    Column("unit", "unit"),
]
FIGURE_NAMES = [column.name for column in FIGURES[:-1]]
LABELS = ("row", "name", "instrument", "id", "counterparty", "book")
SETTLEMENT_WORDS = {
    "spot": "spot",
    "contract": "the month's contract",
    "futures_average": "nearby futures",
    "spot_average": "spot",
    "roll": "the first three contracts",
    "quote": "quotes",
}
GREEKS_CAPTION = (
    "Delta is the equivalent quantity, and gamma its change for a rise of $1. Vega is for one point of "
    "volatility, and theta for one day."
)


@dataclass(frozen=True, kw_only=True)
class ValueResult(Result):
    """Under a shift, every figure is the shifted one, and `value_change` is the shift's effect."""

    table: pd.DataFrame  # a row for each position, empty if it is not valued, and the total
    deltas: pd.DataFrame  # by market and month
    kinds: pd.DataFrame  # derivatives apart from physical volumes; empty unless the book has both
    counterparties: pd.DataFrame  # empty if no position names one, as is `books`
    books: pd.DataFrame
    positions: pd.DataFrame  # as they were read
    not_valued: pd.DataFrame

    def describe_tables(self) -> list[Table]:
        figures = [column for column in FIGURES if column.name in self.table]
        omissions = describe_omissions(self.not_valued)
        caption = f"{omissions} {GREEKS_CAPTION}".strip()
        if self.deltas["unit"].nunique() > 1:
            caption += f" The total's delta and gamma count only {self.table['unit'].iloc[-1]}."
        name, month = Column("name", "position"), Column("month", "month")
        groups = {
            "kinds": ("By kind", self.kinds, [Column("kind", "kind")]),
            "deltas": ("By market and month", self.deltas, [Column("market", "market"), month]),
            "counterparties": (
                "By counterparty",
                self.counterparties,
                [Column("counterparty", "counterparty")],
            ),
            "books": ("By book", self.books, [Column("book", "book")]),
        }
        readings = [name, Column("description", "read as"), Column("settles_on", "settles on")]
        return [
            Table("value", "Value", self.table, [name, *figures], caption, rank_by="value"),
            *(
                Table(key, title, rows, [*labels, *figures], omissions, rank_by="delta")
                for key, (title, rows, labels) in groups.items()
                if len(rows)
            ),
            Table("positions", "Positions", self.positions, readings),
            *describe_unvalued_tables(self.not_valued),
        ]


def value_book(request: BookRequest) -> ValueResult:
    if request.scenarios:
        raise OilcastError("A value takes no scenario. Give a shift, such as wti=-30%.")
    state, legs = request.state, request.legs.select_open(request.state.date)
    table = tabulate_legs(legs, state)
    if state.shifts:
        unshifted = value_legs(legs, get_inputs(legs, state.with_shifts(Shifts()))).value
        table.insert(list(table).index("value") + 1, "value_change", table["value"] - unshifted)
    positions, notes = _tabulate_positions(request.book, request.legs), request.list_notes()
    rows = _sum_figures(table, "position").merge(positions, on="position")  # of the open positions
    is_settled = (positions["position"] >= 0) & ~positions["position"].isin(rows["position"])
    if names := positions["name"][is_settled].tolist():
        text = f"Settled before {state.date}, and so worth nothing: {format_names(names)}."
        notes.append(Note("settled", "", "info", text))
    figures = [name for name in FIGURE_NAMES if name in table]
    main = positions[["position", "name"]].merge(rows[["position", *figures, "unit"]], how="left")
    main.loc[is_settled, figures] = 0.0
    total = _sum_figures(rows.assign(name=TOTAL_NAME), "name").set_index("name").reindex([TOTAL_NAME])
    main = pd.concat([main.drop(columns="position"), total.fillna(dict.fromkeys(figures, 0.0)).reset_index()])
    deltas = _sum_figures(table, "market", "month")
    rows["kind"] = np.where(rows["instrument"].isin(["spot", "physical"]), "physical", "derivatives")
    kinds, counterparties, books = (_sum_figures(rows, key) for key in ("kind", "counterparty", "book"))
    return ValueResult(
        inputs=request.describe_inputs(state.date.item()),
        notes=tuple(notes),
        table=main.astype({"unit": str}).fillna({"unit": ""}).reset_index(drop=True),
        deltas=deltas.assign(month=deltas["month"].dt.strftime("%Y-%m").fillna("spot")).astype(
            {"market": str}
        ),
        kinds=kinds if len(kinds) > 1 else kinds.iloc[:0],
        counterparties=_label_unnamed_group(counterparties, "counterparty"),
        books=_label_unnamed_group(books, "book"),
        positions=positions.drop(columns="position"),
        not_valued=tabulate_unvalued(legs),
    )


def tabulate_unvalued(legs: Legs) -> pd.DataFrame:
    rows = [(position.name, position.market, reason) for position, reason in legs.unvalued]
    return pd.DataFrame(rows, columns=["name", "market", "reason"])


def describe_unvalued_tables(rows: pd.DataFrame) -> list[Table]:
    """Not displayed: the notes and the main table's caption say the same."""
    return [Table("not_valued", "Not valued", rows, ())] if len(rows) else []


def describe_omissions(unvalued: pd.DataFrame) -> str:
    return f"Not valued, and in no total: {format_names(list(unvalued['name']))}." if len(unvalued) else ""


def _sum_figures(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Different units do not add up, so a group has the delta and gamma of its first one: bbl, if any."""
    figures = [name for name in FIGURE_NAMES if name in table]
    sums = table.groupby([*keys, "unit"], dropna=False)[figures].sum().reset_index()
    sums.loc[sums.duplicated(list(keys)), ["delta", "gamma"]] = 0.0
    groups = sums.groupby(list(keys), dropna=False)
    return (groups[figures].sum() + 0.0).assign(unit=groups["unit"].first().astype(str)).reset_index()


def _label_unnamed_group(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """No rows, unless a group has a name."""
    return table.replace({key: {"": "(none)"}}) if table[key].any() else table.iloc[:0]


def _tabulate_positions(book: Book, legs: Legs) -> pd.DataFrame:
    """`position` is the index in `legs.positions`, or -1."""
    sources = [
        SETTLEMENT_WORDS[item.kind] + (" and quotes" if item.basis else "") for item in legs.underlyings
    ]
    bounds = np.searchsorted(legs.position_indices, np.arange(len(legs.positions) + 1)).tolist()
    leg_sources, readings = [sources[index] for index in legs.underlying_indices.tolist()], {}
    for index, position in enumerate(legs.positions):
        # A difference's first leg is on its first market, and its last leg on its second.
        texts = dict.fromkeys([leg_sources[bounds[index]], leg_sources[bounds[index + 1] - 1]])
        readings[id(position)] = (index, " less ".join(texts))
    get_labels = attrgetter(*LABELS)
    records = [
        (*get_labels(position), describe_position(position), *readings.get(id(position), (-1, "")))
        for position in book.positions
    ]
    return pd.DataFrame(records, columns=[*LABELS, "description", "position", "settles_on"])
