"""The text of an exception that a user's code raised."""

from pathlib import Path

from oilcast.errors import OilcastError


def describe_error(error: BaseException) -> str:
    """`repr` would omit the file name of an OSError."""
    if isinstance(error, OilcastError):
        return str(error)
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, FileNotFoundError) and not Path(str(error.filename)).is_absolute():
        return f"{text} (the working directory is {Path.cwd()})"
    return text
