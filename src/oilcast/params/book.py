"""The section `book`."""

from typing import Annotated

from pydantic import Field, StringConstraints

from oilcast.params.base import Strict

Currency = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{3}$", to_lower=True)]


class BookParams(Strict):
    columns: dict[str, str] = Field(default_factory=dict)  # a file's header: its column, or "ignore"
    currency: Currency = "usd"
