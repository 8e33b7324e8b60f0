"""Month and weekday names, from Babel. Other languages are loaded only if English has no match."""

from collections import defaultdict
from functools import cache
from typing import Literal

from oilcast.data.parsing.values.cells import normalize_text

type NameKind = Literal["months", "days"]

# Croatian is omitted: its names denote other months in Polish and Czech.
LANGUAGES = (
    *("de", "de_AT", "fr", "es", "pt", "it", "nl", "ca", "ro", "sv", "da", "nb", "fi", "et", "lv", "lt"),
    *("pl", "cs", "sk", "sl", "hu", "ru", "uk", "bg", "el", "tr", "az", "kk", "id", "ms", "ar", "he"),
    *("sr", "sr_Latn"),
)
# Abbreviations in Excel and on CME's pages that CLDR lacks.
EXTRA_MONTHS = {"mrz": 3, "jly": 7}
MIN_PREFIX_LENGTH = 3


def get_month_number(word: str) -> int | None:
    """1 to 12 for a normalized month name or a prefix of one."""
    if len(word) < MIN_PREFIX_LENGTH or not word.isalpha():
        return None
    return EXTRA_MONTHS.get(word) or _get_number("months", word)


def get_weekday_number(word: str) -> int | None:
    """0 for Monday to 6 for Sunday."""
    return _get_number("days", word)


def _get_number(kind: NameKind, word: str) -> int | None:
    number = _load_names(kind, ("en",)).get(word)
    return _load_names(kind, LANGUAGES).get(word) if number is None else number


@cache
def _load_names(kind: NameKind, languages: tuple[str, ...]) -> dict[str, int]:
    """Names and prefixes that denote one number only. A full name takes precedence over a prefix."""
    from babel import Locale

    names: defaultdict[str, set[int]] = defaultdict(set)
    prefixes: defaultdict[str, set[int]] = defaultdict(set)
    for language in languages:
        contexts = getattr(Locale.parse(language, resolve_likely_subtags=False), kind)
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, spelling in contexts[context][width].items():
                    name = normalize_text(spelling).removeprefix("de ").removesuffix("-feira").rstrip(".")
                    names[name].add(number)
                    for length in range(MIN_PREFIX_LENGTH, len(name)):
                        prefixes[name[:length]].add(number)
    return {name: min(numbers) for name, numbers in (prefixes | names).items() if len(numbers) == 1}
