"""Exceptions with messages for users."""

from collections.abc import Iterable
from difflib import get_close_matches


class OilcastError(Exception):
    """An error that the user can correct. The message names the cause and the fix."""


class FitError(OilcastError):
    """A model could not be fitted, or gave a forecast that must not be scored."""


class ShortHistoryError(FitError):
    """The series is too short for the model."""


def suggest_name(word: str, known: Iterable[str]) -> str:
    """A sentence with the closest known name, or with all known names."""
    names = list(known)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names) or '(none)'}."
