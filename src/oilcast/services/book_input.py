"""A user's positions, read with the workspace's column mapping."""

from pathlib import Path
from typing import TYPE_CHECKING

from oilcast.context import Context

if TYPE_CHECKING:
    from oilcast.risk.book.columns import ColumnMap
    from oilcast.risk.book.position import Book
    from oilcast.risk.book.reader import PositionsSource


def read_book(context: Context, positions: PositionsSource, columns: ColumnMap | None = None) -> Book:
    """A text or path that names no file is the name of a stored book, if the workspace has that book."""
    from oilcast.risk.book.reader import read_positions
    from oilcast.risk.book.store import BookStore

    if isinstance(positions, Path | str) and context.workspace and not columns:
        store, name = BookStore(context.workspace), str(positions)
        if store.list_revisions(name) and not Path(name).is_file():
            return store.read_book(name)
    return read_positions(positions, columns, context.params.book.columns)
