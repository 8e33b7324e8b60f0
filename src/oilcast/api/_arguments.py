"""The forms in which the API accepts a date or a list."""

import datetime as dt
from collections.abc import Sequence

from oilcast.errors import OilcastError


def to_date(value: dt.date | str | None, name: str) -> dt.date | None:
    """From a date, a timestamp or ISO text. `name` is the parameter's, for the error message."""
    try:
        return None if value is None else dt.date.fromisoformat(str(value)[:10])
    except ValueError:
        raise OilcastError(f"{name}={value!r} is not a date of the form YYYY-MM-DD.") from None


def to_list(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
