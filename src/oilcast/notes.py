"""Remarks and warnings that are passed up with a result."""

from typing import Literal, Self

type Severity = Literal["info", "warning"]


class Note(str):
    """The string is the text for the user. Code reads `code`, `subject` and `severity`, never the text."""

    code: str
    subject: str  # a series, a market or a position; empty for the whole result
    severity: Severity

    def __new__(cls, code: str, subject: str, severity: Severity, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code, note.subject, note.severity = code, subject, severity
        return note

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, Severity, str]]:
        return type(self), (self.code, self.subject, self.severity, str(self))
