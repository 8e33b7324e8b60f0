"""A book's value and Greeks."""

from dataclasses import dataclass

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
from oilcast.services.book import BookRequest

FIGURES = [
    Column("value", "value", "money"),
    Column("value_change", "change", "money"),
    Column("delta", "delta", "quantity"),
    Column("gamma", "gamma", "quantity"),
    Column("vega", "vega", "money"),
    Column("theta", "theta", "money"),
    Column("unit", "unit"),
]
GREEKS_CAPTION = (
    "Delta is the equivalent quantity, and gamma its change for a rise of $1. Vega is for one point of "
    "volatility, and theta for one day."
)


@dataclass(frozen=True, kw_only=True)
class ValueResult(Result):
    """Under a shift, every figure is the shifted one, and `value_change` is the shift's effect."""

    table: pd.DataFrame  # a row for each position, empty if it is not valued, and the total
    deltas: pd.DataFrame  # by market and month
    counterparties: pd.DataFrame  # empty if no position names one, as is `books`
    books: pd.DataFrame
    positions: pd.DataFrame  # as they were read
    not_valued: pd.DataFrame

    def describe_tables(self) -> list[Table]:
        figures = [column for column in FIGURES if column.name in self.table]
        caption = f"{describe_omissions(self.not_valued)} {GREEKS_CAPTION}".strip()
        if self.deltas["unit"].nunique() > 1:
            caption += f" The total's delta and gamma count only {self.table['unit'].iloc[-1]}."
        name, month = Column("name", "position"), Column("month", "month")
        groups = {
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
                Table(key, title, rows, [*labels, *figures], rank_by="delta")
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
    positions = _tabulate_positions(request.book, request.legs)
    labels = positions[positions["index"] >= 0].set_index("index")
    by_position = _sum_figures(table, ["position"]).set_index("position").reindex(range(len(legs.positions)))
    by_position = by_position.fillna({name: "" if name == "unit" else 0.0 for name in by_position})
    rows = by_position.reindex(positions["index"]).reset_index(drop=True).fillna({"unit": ""})
    total = _sum_figures(table.assign(name=TOTAL_NAME), ["name"])
    if total.empty:
        total = pd.DataFrame([dict.fromkeys(rows, 0.0) | {"name": TOTAL_NAME, "unit": ""}])
    deltas = _sum_figures(table, ["market", "month"])
    groups = {}
    for name in ("counterparty", "book"):
        keys = labels[name].replace("", "(none)").astype("category").array[table["position"].to_numpy()]
        groups[name] = _sum_figures(table.assign(**{name: keys}), [name]).iloc[
            : None if labels[name].any() else 0
        ]
    notes = request.list_notes()
    if len(settled := np.setdiff1d(np.arange(len(legs.positions)), legs.position_indices)):
        names = format_names([legs.positions[index].name for index in settled])
        notes.append(
            Note("settled", "", "info", f"Settled before {state.date}, and so worth nothing: {names}.")
        )
    return ValueResult(
        inputs=request.describe_inputs(state.date.item()),
        notes=tuple(notes),
        table=pd.concat([pd.concat([positions["name"], rows], axis=1), total], ignore_index=True),
        deltas=deltas.assign(month=deltas["month"].dt.strftime("%Y-%m").fillna("spot")),
        counterparties=groups["counterparty"],
        books=groups["book"],
        positions=positions.drop(columns="index"),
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


def _sum_figures(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Different units do not add up, so a group has the delta and gamma of one: barrels, if it has any."""
    units = sorted(table["unit"].cat.categories, key=lambda unit: unit != "bbl")
    ranks = table["unit"].cat.reorder_categories(units).cat.codes
    table = table.assign(rank=ranks)
    is_counted = ranks == table.groupby(keys, dropna=False)["rank"].transform("min")
    groups = table.assign(delta=table["delta"] * is_counted, gamma=table["gamma"] * is_counted).groupby(
        keys, dropna=False
    )
    sums = groups[[column.name for column in FIGURES[:-1] if column.name in table]].sum() + 0.0
    sums["unit"] = np.array(units, object)[groups["rank"].min().to_numpy()]
    return sums.reset_index().astype({key: str for key in keys if key not in ("position", "month")})


def _tabulate_positions(book: Book, legs: Legs) -> pd.DataFrame:
    """`index` is the position's in `legs`, or -1."""
    indices = {id(position): index for index, position in enumerate(legs.positions)}
    words = {
        "spot": "spot",
        "contract": "the month's contract",
        "futures_average": "nearby futures",
        "spot_average": "spot",
        "roll": "the first three contracts",
        "quote": "quotes",
    }
    sources = [
        f"{words[item.kind]} and quotes" if item.basis else words[item.kind] for item in legs.underlyings
    ]
    bounds = np.searchsorted(legs.position_indices, np.arange(len(legs.positions) + 1))
    first, last = (legs.underlying_indices[rows].tolist() for rows in (bounds[:-1], bounds[1:] - 1))
    settlements = [
        " less ".join(dict.fromkeys([sources[a], sources[b]])) for a, b in zip(first, last, strict=True)
    ]
    records = [
        (
            index := indices.get(id(position), -1),
            *(
                position.row,
                position.name,
                describe_position(position),
                settlements[index] if index >= 0 else "",
            ),
            *(position.id, position.counterparty, position.book),
        )
        for position in book.positions
    ]
    columns = ["index", "row", "name", "description", "settles_on", "id", "counterparty", "book"]
    return pd.DataFrame(records, columns=columns)
